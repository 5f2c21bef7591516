"""A small client for OpenAI-compatible chat endpoints. It needs the `model` extra."""

import ssl
import time
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import msgspec

from moltzap_proto import MoltZapError

_MAX_RESPONSE = 4 << 20


class ModelError(MoltZapError):
    """A model could not be reached, refused the request, or answered in an unknown shape."""


class _Message(msgspec.Struct):
    """What the model said."""

    content: str | None = None


class _Choice(msgspec.Struct):
    """One of the answers in a response."""

    message: _Message


class _Completion(msgspec.Struct):
    """As much of a chat response as we read."""

    choices: list[_Choice]


class ChatModel:
    """`base_url` is what comes before `/chat/completions`, such as `http://127.0.0.1:8080/v1`.

    `options`, such as `temperature`, go into every request. The methods block, and are safe to
    call from several threads. `timeout` bounds each wait for the server, and how long its reply
    may keep coming, in seconds.
    """

    def __init__(
        self,
        base_url: str,
        model: str,
        *,
        api_key: str | None = None,
        timeout: float = 120,
        **options: Any,
    ) -> None:
        self._url = base_url.strip().rstrip("/") + "/chat/completions"
        self._headers = {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {}
        self._timeout = timeout
        self._options = {"model": model, **options}

    def __repr__(self) -> str:
        return f"ChatModel(model={self._options['model']!r})"

    def request(self, messages: Sequence[Mapping[str, Any]], **options: Any) -> dict[str, Any]:
        """The JSON body that `chat` would send. It holds no secret."""
        return {**self._options, **options, "messages": [dict(message) for message in messages]}

    def chat(self, messages: Sequence[Mapping[str, Any]], **options: Any) -> str:
        """The text of the model's next message, which is empty if it wrote none."""
        response = self.complete(self.request(messages, **options))
        try:
            return msgspec.convert(response, _Completion).choices[0].message.content or ""
        except (msgspec.ValidationError, IndexError) as error:
            raise ModelError(f"the model's response holds no message: {error}") from None

    def complete(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """The whole JSON response to a request body, for log probabilities or tool calls."""
        status, body = self._post(request)
        if status != 200:
            said = body[:4096].decode(errors="replace")
            for header in self._headers.values():  # some servers repeat a key that they refuse
                said = said.replace(header.removeprefix("Bearer "), "…")
            raise ModelError(f"the model's server answered HTTP {status}: {said[:300]!r}")
        try:
            return msgspec.json.decode(body, type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise ModelError(f"the model's response is not a JSON object: {error}") from None

    def _post(self, request: Mapping[str, Any]) -> tuple[int, bytes]:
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
                headers=self._headers,
                timeout=self._timeout,
                verify=_trust(),
            ) as response:
                body = bytearray()
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > _MAX_RESPONSE:
                        raise ModelError("the model's response is over the limit of 4 MiB")
                    if time.monotonic() > deadline:
                        raise ModelError(f"the model's response took over {self._timeout:g} s")
                return response.status_code, bytes(body)
        except (httpx.LocalProtocolError, UnicodeError):  # their words would show the header
            raise ModelError("the API key holds a character that no header can carry") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = f"{type(error).__name__}: {error}"
            raise ModelError(f"cannot reach the model ({cause}); check its base URL") from None


_trust = cache(ssl.create_default_context)  # loading the certificates takes longer than a call
