"""Reads the options of `moltzap run` that set up a model, so that a mistake shows at the start."""

import codecs
import json
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from moltzap_proto import ChatProvider

from ..models.chat import ChatModel
from ..models.command import CommandModel
from .console import CommandError

_MAX_INSTRUCTIONS = 1 << 20


def chat_model(
    url: str, name: str | None, options: list[str], key_variable: str | None, timeout: float
) -> ChatModel:
    if not name:
        raise CommandError("--model-url needs --model NAME")
    if find_spec("httpx") is None:
        raise CommandError("a model needs MoltZap's model extra, or: pip install httpx")
    try:
        ChatProvider(url, name, key_variable)  # which checks them without repeating a misplaced key
    except ValueError as error:
        words = str(error).replace("baseUrl", "--model-url").replace("apiKeyEnv", "--api-key-env")
        raise CommandError(words) from None
    key = os.environ.get(key_variable or "OPENAI_API_KEY", "").strip()
    if key_variable and not key:
        raise CommandError(f"the variable {key_variable} holds no API key")
    return ChatModel(url, name, api_key=key, timeout=timeout, **dict(map(_option, options)))


def command_model(command: str, timeout: float) -> CommandModel:
    try:
        model = CommandModel(command, timeout=timeout)
    except ValueError as error:
        raise CommandError(f"--exec: {error}") from None
    model.check()
    return model


def read_instructions(path: Path) -> str:
    """The file's text, however an editor has saved it."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_INSTRUCTIONS + 1)
        if len(data) > _MAX_INSTRUCTIONS:
            raise CommandError(f"{path} is over the limit of 1 MiB")
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return "\n".join(data.decode("utf-16" if wide else "utf-8-sig").splitlines())
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise CommandError(f"cannot read {path}: save it as UTF-8") from None


def _option(written: str) -> tuple[str, Any]:
    """A value that is not JSON is text, as in `reasoning_effort=low`."""
    name, equals, value = written.partition("=")
    if not (name and equals) or name in ("base_url", "model", "messages", "api_key", "timeout"):
        raise CommandError("--option takes a request option and its value, like temperature=0.2")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
