"""An app that posts each item to a URL, so that any web service can be an agent.

Requests are signed as Standard Webhooks specifies. It needs the `webhook` extra.
"""

import base64
import codecs
import ssl
from datetime import UTC, datetime
from functools import partial
from typing import Any

import anyio
import msgspec

from moltzap_proto import (
    CollectiveRequest,
    CollectiveResult,
    Message,
    MoltZapError,
    OperationFailed,
    SendInput,
    ServiceConfigError,
)

from ..io.hosts import is_this_computer
from .app import AgentApp

try:
    import httpx
    import standardwebhooks
except ImportError:
    _advice = "install MoltZap's webhook extra, or: pip install standardwebhooks"
    raise ServiceConfigError(f"a webhook must be signed; {_advice}") from None

_MAX_RESPONSE = 2 << 20  # past any reply that could be sent, however it is escaped


class WebhookError(MoltZapError):
    """The service did not take an item, or its reply cannot be read."""

    @property
    def reason(self) -> str:
        """An app logs this. It holds neither content nor the URL, which may have a secret in it."""
        return str(self)


class Webhook:
    """Where items are posted, and the `secret` that signs them: base64, after `whsec_` or not."""

    def __init__(self, url: str, secret: str, timeout: float) -> None:
        try:
            self._url = httpx.URL(url.strip())
        except httpx.InvalidURL:
            self._url = httpx.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise ServiceConfigError("a webhook's URL is http://HOST/PATH or https://HOST/PATH")
        self._signer = standardwebhooks.Webhook(_read_secret(secret))
        self._timeout = timeout
        self._trust = ssl.create_default_context()

    def attach_to(self, app: AgentApp) -> None:
        for register in (app.on_message, app.on_request, app.on_result, app.on_failure):
            register(partial(self._handle, app))

    async def _handle(
        self, app: AgentApp, item: Message | CollectiveRequest | CollectiveResult | OperationFailed
    ) -> Any:
        delivery = app.delivery
        event = {
            "type": f"moltzap.{delivery.item.kind}",
            "agent": app.endpoint.address,
            "data": delivery._delivery,
        }
        said = await self._post(delivery.token, msgspec.json.encode(event))
        if "reply" not in said and isinstance(item, CollectiveRequest):
            await delivery.acknowledge()  # it stays open, for a service that answers later
        reply = said.get("reply")
        if isinstance(item, CollectiveRequest) or isinstance(reply, str | None):
            return reply
        return SendInput(item.address if isinstance(item, Message) else item.to, data=reply)

    async def _post(self, id: str, body: bytes) -> dict[str, Any]:
        """The JSON object in a 2xx response, which is empty if there is none."""
        now = datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "accept-encoding": "identity",
            "webhook-id": id,  # the same on every attempt, so that the service can drop a repeat
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(id, now, body.decode()),
        }
        proxied = not is_this_computer(self._url.host)
        try:
            with anyio.fail_after(self._timeout):
                async with (
                    httpx.AsyncClient(verify=self._trust, trust_env=proxied, timeout=None) as http,
                    http.stream("POST", self._url, content=body, headers=headers) as response,
                ):
                    return await _read(response)
        except TimeoutError:
            raise WebhookError(f"the webhook did not answer within {self._timeout:g} s") from None
        except httpx.HTTPError as error:
            raise WebhookError(f"cannot reach the webhook ({type(error).__name__})") from None


async def _read(response: httpx.Response) -> dict[str, Any]:
    if not response.is_success:
        note = "; redirects are not followed" if response.is_redirect else ""
        raise WebhookError(f"the webhook answered HTTP {response.status_code}{note}")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > _MAX_RESPONSE:
            raise WebhookError("the webhook's response is over 2 MiB")
    text = body.removeprefix(codecs.BOM_UTF8).strip()
    if not text.startswith(b"{"):  # many frameworks answer "OK", which is meant for nobody
        return {}
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise WebhookError("the webhook's response begins as JSON, but is not valid") from None


def _read_secret(secret: str) -> bytes:
    """The library skips what is not base64, which would make a mistyped secret a weak one."""
    encoded = secret.strip().removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise ServiceConfigError(
            "set MOLTZAP_WEBHOOK_SECRET to a secret in base64 that the service also has, such as "
            "the output of: openssl rand -base64 32"
        )
    return key
