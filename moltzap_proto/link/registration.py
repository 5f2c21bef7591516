"""The machine that claims a name at a router."""

from .. import calls
from ..calls import Register
from ..contract import Entropy
from ..errors import ServiceRpcError
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Kernel, Steps
from ..kernel.machine import Machine
from ..posts.identity import Identity
from ..posts.statement import Statement
from ..urls import parse_url
from .client import Client
from .dialect import AGENT, CapabilityList, Dialect
from .messages import Challenge, Envelope, RegisterParams
from .receipts import Registered
from .websocket import CloseInfo


class RegistrationMachine(Machine):
    """Serves `calls.Register`. It has no store, and dials once for each call.

    `receipt` is the router's receipt for the last registration, to be kept with the secret.
    """

    _dialect = AGENT  # tests and the simulator override it to stand in for other versions

    def __init__(self, *, entropy: Entropy, proxy: str | None = None) -> None:
        super().__init__(entropy)
        self._proxy = proxy
        self.receipt: bytes | None = None

    @serves(calls.Register)
    def _register(self, request: calls.Register, call: HostCall) -> Steps[str]:
        attempt = _RegisteringConnection(self._kernel, request, self._dialect, self._proxy)
        yield from self._kernel.until(lambda: attempt.outcome, attempt)
        if isinstance(attempt.outcome, ServiceRpcError):
            raise attempt.outcome
        assert attempt.outcome
        self.receipt = attempt.outcome.receipt
        return attempt.router_id


class _RegisteringConnection:
    """One connection that answers the challenge with a registration, and then hangs up."""

    def __init__(
        self, kernel: Kernel, request: Register, dialect: Dialect, proxy: str | None
    ) -> None:
        self.outcome: Registered | ServiceRpcError | None = None
        self.router_id = ""
        self._kernel = kernel
        self._invite, self._receipt = request.invite, request.receipt
        self._reissue = request.reissue
        self._identity = Identity(request.name, request.secret)
        self._capabilities = CapabilityList(dialect.capabilities)
        url = parse_url(request.server_url, proxy)
        self._client = Client(kernel, self, url, request.router_id, None, dialect.versions)

    def on_challenge(self, challenge: Challenge, version: int) -> None:
        self.router_id = challenge.router_id
        proof = self._identity.sign(challenge.statement(self._identity.name))
        statement = None
        if version >= 2:
            statement = Statement.sign(
                self._identity, self.router_id, "capabilities", 0, self._capabilities
            )
        params = RegisterParams(
            version,
            self._identity.card.encoded,
            proof,
            self._invite,
            statement,
            reissue=self._reissue,
            receipt=self._receipt,
        )
        self._client.call("register", params, Registered, self._settle)

    def on_notification(self, envelope: Envelope) -> None:
        pass  # none is meant for a connection that has not said hello

    def on_lost(self, error: ServiceRpcError, info: CloseInfo) -> None:
        self._settle(error)

    def _settle(self, outcome: Registered | ServiceRpcError) -> None:
        if self.outcome is None:
            self.outcome = outcome
            self._client.close()
            self._kernel.wake(self)
