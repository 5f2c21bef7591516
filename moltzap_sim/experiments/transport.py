"""An httpx transport that sends each request through `external`, so that any framework replays."""

import asyncio
import base64
import importlib
import json
import re
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Any, Self
from urllib.parse import parse_qsl

from moltzap_drivers.external import ExternalError, external

from ..errors import SimulatorError
from .threads import watcher

_SECRET = re.compile(
    r"(^|[-_]|api)(key|token|secret|password|sig|signature|authorization|cookie|credential)$", re.I
)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PASSING = (408, 429, 500, 502, 503, 504, 529)  # statuses that are worth another try
_LONGEST_PAUSE = 60.0
_HIDDEN = "[hidden]"


def external_transport(*, duration: float = 1.0, retries: int = 4, client: Any = None) -> Any:
    """A `transport=` for a client of httpx or httpx2, async or sync. It works live too.

    Each request is an `external` call with the key `http`, which takes `duration` virtual seconds.
    Headers and keys stay out of the ledger. A busy or unreachable server is tried `retries` more
    times, in real time. `client` is a sync client to make the real requests with.
    """
    return _Transport(duration, retries, client)


class _Transport:
    """Has the methods of both kinds of transport, and answers with the caller's own library."""

    def __init__(self, duration: float, retries: int, client: Any) -> None:
        self._duration = duration
        self._retries = retries
        self._given = client
        self._clients: dict[tuple[Any, bool], Any] = {}
        self._lock = threading.Lock()

    async def handle_async_request(self, request: Any) -> Any:
        await request.aread()
        send, recorded = partial(self._send, request), _describe(request)
        try:
            result = await external("http", send, request=recorded, duration=self._duration)
        except ExternalError as error:
            return _failure(request, error)
        return _response(request, result)

    def handle_request(self, request: Any) -> Any:
        request.read()
        if not (threads := watcher.get()):
            try:
                return _response(request, self._send(request))
            except ExternalError as error:
                return _failure(request, error)
        assert threads.loop
        if asyncio._get_running_loop() is threads.loop:
            refusal = SimulatorError("a sync HTTP client must run on a thread: asyncio.to_thread")
            threads.refuse(refusal)
            raise refusal
        call = self.handle_async_request(request)
        return asyncio.run_coroutine_threadsafe(call, threads.loop).result()

    def close(self) -> None:
        with self._lock:
            while self._clients:
                self._clients.popitem()[1].close()

    async def aclose(self) -> None:
        self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def _send(self, request: Any) -> dict[str, Any]:
        """Trouble with a server or a key raises, so that a resumed run makes the call again."""
        for attempt in range(self._retries + 1):
            pause = 0.5 * 2**attempt
            try:
                response = self._client(request).send(request)
            except _library(request).RequestError as error:
                trouble = f"HTTP 502 from {request.url.host}: {type(error).__name__}: {error}"
            else:
                status = response.status_code
                if status < 500 and status not in (401, 402, 403, *_PASSING):
                    return _result(request, response)
                trouble = f"HTTP {status} from {request.url.host}: {response.text}"
                if status not in _PASSING:
                    break
                with suppress(KeyError, ValueError):
                    pause = max(0.0, float(response.headers["retry-after"]))
            if attempt < self._retries:
                time.sleep(min(pause, _LONGEST_PAUSE))
        raise ExternalError(_without_keys(trouble, request)[:1000])

    def _client(self, request: Any) -> Any:
        library, remote = _library(request), request.url.host not in _LOOPBACK
        with self._lock:
            if not (self._given or (library, remote) in self._clients):
                # A proxy from the environment could not reach this computer's own servers.
                self._clients[library, remote] = library.Client(trust_env=remote)
            return self._given or self._clients[library, remote]


def _library(request: Any) -> Any:
    return importlib.import_module(type(request).__module__.partition(".")[0])


def _describe(request: Any) -> dict[str, Any]:
    """The request without what is secret or changes from run to run: headers, port and boundary."""
    url, kind, content = request.url, request.headers.get("content-type", ""), request.content
    if boundary := re.search(r'boundary="?([^";]+)', kind):
        content = content.replace(boundary[1].encode(), b"boundary")
    body = _body(content, kind, request)
    if "x-www-form-urlencoded" in kind and "text" in body:
        body = {"form": _masked(parse_qsl(body["text"], keep_blank_values=True))}
    elif isinstance(body.get("json"), dict):
        body = {"json": dict(_masked(body["json"].items()))}
    address = _without_keys(f"{url.scheme}://{url.host}{url.path}", request)
    query = _masked(url.params.multi_items())
    return {"method": request.method, "url": address, "query": query, **body}


def _masked(pairs: Any) -> list[Any]:
    return [(name, _HIDDEN if _SECRET.search(name) else value) for name, value in pairs]


def _without_keys(text: str, request: Any) -> str:
    """Servers quote a key that they refuse. A very short one is a dummy, and may be a word."""
    for name, value in [*request.headers.items(), *request.url.params.multi_items()]:
        if _SECRET.search(name) and len(key := value.rpartition(" ")[2]) >= 12:
            text = text.replace(key, _HIDDEN)
    return text


def _body(content: bytes, kind: str, request: Any) -> dict[str, Any]:
    try:
        text = _without_keys(content.decode(), request)
    except UnicodeError:
        return {"base64": base64.b64encode(content).decode()}
    if "json" in kind:
        with suppress(ValueError):
            value = json.loads(text)
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()  # fit for a ledger
            return {"json": value}
    return {"text": text}


def _result(request: Any, response: Any) -> dict[str, Any]:
    kept = [name for name in ("content-type", "location") if name in response.headers]
    headers = {name: _without_keys(response.headers[name], request) for name in kept}
    body = _body(response.content, headers.get("content-type", ""), request)
    return {"status": response.status_code, "headers": headers, **body}


def _response(request: Any, result: dict[str, Any]) -> Any:
    if "base64" in result:
        content = base64.b64decode(result["base64"])
    else:
        content = (result["text"] if "text" in result else json.dumps(result["json"])).encode()
    return _library(request).Response(result["status"], headers=result["headers"], content=content)


def _failure(request: Any, error: ExternalError) -> Any:
    """A response, and not an exception, since only that can tell an SDK not to try again.

    Its own retries would wait for a random time, which no replay could repeat.
    """
    status = re.search(r"HTTP (\d{3}) from", str(error))
    return _library(request).Response(
        int(status[1]) if status else 502,
        headers={"x-should-retry": "false"},
        json={"error": {"message": str(error)}},
    )
