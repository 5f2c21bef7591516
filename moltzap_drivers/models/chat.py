"""A small client for OpenAI-compatible chat endpoints. It needs the `model` extra."""

import logging
import ssl
import threading
import time
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import msgspec

from moltzap_proto import ModelError
from moltzap_proto.models.completions import read_completion
from moltzap_proto.models.servers import DroppedConnection, Retries, ServerRefusal, status_within
from moltzap_proto.models.text_tools import without_tools

from ..io.hosts import is_this_computer

log = logging.getLogger("moltzap")

_MAX_RESPONSE = 4 << 20

_places: dict[tuple[str, int], threading.Semaphore] = {}  # by URL and limit


class ChatModel:
    """A model on a server. `base_url` is what comes before `/chat/completions`.

    `options`, such as `temperature`, go into every request, and one that is None is left out of
    every request. `timeout` bounds each wait for the server, how long its reply may keep coming,
    and the pauses between up to `max_retries` retries of a 429, a 5xx or a dropped connection, in
    seconds. Models with one URL and one `max_concurrent_calls` share that limit. The methods block,
    and are safe to call from several threads.
    """

    def __init__(
        self,
        base_url: str,
        model: str,
        *,
        api_key: str | None = None,
        timeout: float = 120,
        max_retries: int = 8,
        max_concurrent_calls: int = 8,
        **options: Any,
    ) -> None:
        if not (isinstance(max_concurrent_calls, int) and max_concurrent_calls >= 1):
            raise ValueError(f"max_concurrent_calls must be 1 or more, not {max_concurrent_calls}")
        self._url = base_url.strip().rstrip("/") + "/chat/completions"
        self._key = (api_key or "").strip()
        self._timeout = timeout
        self._max_retries = max_retries
        self._limit = max_concurrent_calls
        self._options = {"model": model, **options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Version 0.1 pickled a header in place of the key, and had no retries or limit."""
        header = state.pop("_headers", {}).get("Authorization", "")
        defaults = ChatModel("", "", api_key=header.removeprefix("Bearer "))
        vars(self).update(vars(defaults) | state)

    def __repr__(self) -> str:
        return f"ChatModel(model={self._options['model']!r})"

    def request(self, messages: Sequence[Mapping[str, Any]], **options: Any) -> dict[str, Any]:
        """The JSON body for these messages, which holds no secret. The owner's options win."""
        body = {**options, "messages": [dict(message) for message in messages]}
        if self._options.get("tools", ()) is None:
            body = without_tools(body)
        body = {**body, **self._options}
        if "response_format" in options and not body.get("tools"):  # servers refuse these alone
            body |= {"tool_choice": None, "parallel_tool_calls": None}
        return {name: value for name, value in body.items() if value is not None}

    def chat(self, messages: Sequence[Mapping[str, Any]], **options: Any) -> str:
        """The text of the model's next message, which is empty if it wrote none."""
        return read_completion(self.complete(self.request(messages, **options))).text

    def complete(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """The whole JSON response to a request body. Raises `ModelError`."""
        # A call keeps its place while it pauses, so that a busy server gets fewer calls.
        with _places.setdefault((self._url, self._limit), threading.Semaphore(self._limit)):
            body = self._insist(request)
        try:
            response = msgspec.json.decode(body, type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise ModelError(f"the model's response is not a JSON object: {error}") from None
        if response.get("error") and not response.get("choices"):  # as some gateways do
            raise self._refusal(200, {}, body).error()
        return response

    def _insist(self, request: Mapping[str, Any]) -> bytes:
        tries = Retries(request, self._options, self._max_retries, self._timeout)
        while not isinstance(outcome := self._post(tries.request), bytes):
            if isinstance(outcome, ServerRefusal) and (name := tries.drop_option(outcome)):
                _say_once(f"{self!r} was refused with `{name}`, so such a call is made without it")
            else:
                pause = tries.pause(outcome, time.time())
                got = f"HTTP {outcome.status}" if isinstance(outcome, ServerRefusal) else "cut off"
                log.info("%r got %s: trying again in %g s", self, got, pause)
                time.sleep(pause)
        return outcome

    def _post(self, request: Mapping[str, Any]) -> bytes | ServerRefusal | DroppedConnection:
        try:
            import httpx
        except ImportError:
            raise ModelError("calling a model needs httpx: install the `model` extra") from None
        deadline = time.monotonic() + self._timeout
        try:
            with httpx.stream(
                "POST",
                self._url,
                json=request,
                headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
                timeout=self._timeout,
                verify=_trust(),
                trust_env=not is_this_computer(urlsplit(self._url).hostname or ""),
            ) as response:
                body = bytearray()
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > _MAX_RESPONSE:
                        raise ModelError("the model's response is over the limit of 4 MiB")
                    if time.monotonic() > deadline:
                        raise ModelError(f"the model's response took over {self._timeout:g} s")
        except (httpx.LocalProtocolError, UnicodeError):  # their words would show the header
            raise ModelError("the API key holds a character that no header can carry") from None
        except (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError) as error:
            return DroppedConnection(f"{type(error).__name__}: {error}")
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, ImportError) as error:
            cause = f"{type(error).__name__}: {error}"  # the last two can come of a proxy's URL
            raise ModelError(f"cannot reach the model ({cause}); check its base URL") from None
        status = status_within(bytes(body)) if response.status_code == 200 else response.status_code
        if status == 200:
            return bytes(body)
        return self._refusal(status, dict(response.headers), bytes(body))

    def _refusal(self, status: int, headers: Mapping[str, str], body: bytes) -> ServerRefusal:
        """Some servers repeat a key that they refuse, and JSON may escape its slashes."""
        words = body.decode(errors="replace")
        for spelling in (self._key, self._key.replace("/", "\\/")) if self._key else ():
            words = words.replace(spelling, "…")
        return ServerRefusal(status, headers, words)


_trust = cache(ssl.create_default_context)  # loading the certificates takes longer than a call
_say_once = cache(log.warning)
