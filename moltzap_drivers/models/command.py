"""An outside program in the place of a model, such as a coding assistant's command line."""

import hashlib
import os
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from tempfile import TemporaryFile
from typing import IO, Any

from moltzap_proto import ModelError
from moltzap_proto.models.text_tools import as_one_prompt, without_tools
from moltzap_proto.visible import visible_text

_MAX_OUTPUT = 4 << 20
_POLL = 0.05  # seconds between looks at the limits
_LAST_WORDS = 300  # bytes of standard error that an error shows


class CommandModel:
    """Runs `command` for each call, with the prompt on standard input and no shell.

    Its standard output is the reply. A `command` that is text is split as a shell would split it.
    After `timeout` seconds the program is killed, with all that it has started.
    """

    def __init__(self, command: str | Sequence[str | os.PathLike[str]], *, timeout: float = 120):
        words = shlex.split(command) if isinstance(command, str) else command
        self._command = [os.fspath(word) for word in words]
        self._timeout = timeout
        if not self._command:
            raise ValueError("the command is empty")

    def __repr__(self) -> str:
        return f"CommandModel({os.path.basename(self._command[0])!r})"

    def check(self) -> None:
        """Raise `ModelError` if there is no such program."""
        if not shutil.which(self._command[0]):
            raise ModelError(f"there is no program {self._command[0]!r} that can be run", 404)

    def request(self, messages: Sequence[Mapping[str, Any]], **options: Any) -> dict[str, Any]:
        """What a call gives the program, with a digest of its arguments, which may hold a key.

        The digest keeps a simulation from reusing one script's replies for another. It leaves out
        the folder of an absolute path, so that a ledger replays on another computer.
        """
        name, *rest = (os.path.basename(w) if os.path.isabs(w) else w for w in self._command)
        digest = hashlib.sha256(ascii(rest).encode()).hexdigest()[:16]
        chat = without_tools({**options, "messages": messages})["messages"]
        return {"model": os.path.basename(name), "arguments": digest, "prompt": as_one_prompt(chat)}

    def complete(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """The program's reply, in the shape of a chat completion. Raises `ModelError`."""
        self.check()
        # Files, unlike pipes, never leave us waiting for a child that the program left behind.
        with TemporaryFile() as prompt, TemporaryFile() as output, TemporaryFile() as errors:
            prompt.write(request["prompt"].encode())
            prompt.seek(0)
            if status := self._run(prompt, output, errors):
                errors.seek(max(0, _size(errors) - _LAST_WORDS))
                words = visible_text(" ".join(errors.read().decode(errors="replace").split()))
                raise ModelError(f"the command ended with status {status}: {words}")
            output.seek(0)
            text = output.read(_MAX_OUTPUT).decode("utf-8-sig", "replace").replace("\r\n", "\n")
        return {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}

    def _run(self, prompt: IO[bytes], output: IO[bytes], errors: IO[bytes]) -> int:
        try:
            # In a session of its own, so that it can be killed together with its children.
            process = subprocess.Popen(
                self._command, stdin=prompt, stdout=output, stderr=errors, start_new_session=True
            )
        except OSError as error:
            raise ModelError(f"cannot run {self._command[0]!r}: {error.strerror}", 404) from None
        deadline = time.monotonic() + self._timeout
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL)
                if max(_size(output), _size(errors)) > _MAX_OUTPUT:
                    raise ModelError("the command's output is over the limit of 4 MiB")
                if process.returncode is not None:
                    return process.returncode
                if time.monotonic() > deadline:
                    raise ModelError(f"the command took over {self._timeout:g} s, and was killed")
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
                process.wait()


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size
