"""`AgentApp`: an agent that is written as a few handlers, and is safe against crashes."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, TypeAlias, TypeVar, overload
from weakref import WeakSet

from moltzap_proto import (
    CollectiveRequest,
    CollectiveResult,
    Form,
    ListenError,
    Message,
    Multicast,
    OperationFailed,
    SendInput,
    parse_form,
)
from moltzap_proto.presentation.app_rules import AppRules

from ..handles import blocking_deliveries, blocking_endpoint
from ..handles.deliveries import InboundDelivery
from ..handles.endpoint import HarnessEndpoint
from ..handles.watching import watcher
from ..profiles.profile import Home, Profile
from .plain import blocking_call, call_plain, on_loop
from .serving import AppRun, Job

log = logging.getLogger("moltzap")

Reply: TypeAlias = str | SendInput | None
Handler: TypeAlias = Callable[[Any], Any]
AnyHandler = TypeVar("AnyHandler", bound=Handler)
OnMessage = TypeVar("OnMessage", bound=Callable[[Message], Reply | Awaitable[Reply]])
OnRequest = TypeVar("OnRequest", bound=Callable[[CollectiveRequest], object])
OnResult = TypeVar("OnResult", bound=Callable[[CollectiveResult], Reply | Awaitable[Reply]])
OnFailure = TypeVar("OnFailure", bound=Callable[[OperationFailed], Reply | Awaitable[Reply]])

_served: WeakSet[HarnessEndpoint] = WeakSet()  # by any app


class AgentApp:
    """An agent's handlers, and the loop that gives them its items.

    A handler is an async or a plain function, and what it returns is the reply. The item is
    acknowledged once that has been accepted, and no crash makes a second reply go out.

    Up to `concurrency` conversations are handled side by side, each in order. A handler that
    raises is tried `attempts` times in all, first after `backoff` seconds and then after twice as
    long each time. After that its item is parked.
    """

    def __init__(self, *, concurrency: int = 16, attempts: int = 5, backoff: float = 1.0) -> None:
        self._rules = AppRules(concurrency, attempts, backoff)
        self._handlers: dict[type, Handler] = {}  # by the class of item
        self._by_form: list[tuple[Form, Handler]] = []
        self._serving: list[AppRun] = []
        self._stops = 0  # how often `stop` has been called

    def on_message(self, handler: OnMessage) -> OnMessage:
        """Handle each `Message`. Text that it returns is the reply, and None stays silent."""
        return self._register(Multicast, "on_message", handler)

    @overload
    def on_request(  # type: ignore[overload-overlap]  # a class is a callable too
        self, form: type | Form | dict[str, Any] | None = None, /
    ) -> Callable[[OnRequest], OnRequest]: ...
    @overload
    def on_request(self, handler: OnRequest, /) -> OnRequest: ...
    def on_request(self, form: Any = None, /) -> Any:
        """Handle each `CollectiveRequest` with this form, or without one, all that are left.

        Titles and descriptions do not count, and the first handler that fits gets the request.
        What it returns is the answer. None declines, and so does having no handler.
        """
        bare = partial(self._register, CollectiveRequest, "bare on_request")
        if form is None:
            return bare
        if callable(form) and not isinstance(form, type):
            return bare(form)
        parsed = form if isinstance(form, Form) else parse_form(form)

        def register(handler: OnRequest) -> OnRequest:
            self._by_form.append((parsed, _checked(handler)))
            return handler

        return register

    def on_result(self, handler: OnResult) -> OnResult:
        """Handle each `CollectiveResult` that no `gather` or `all_gather` call has returned."""
        return self._register(CollectiveResult, "on_result", handler)

    def on_failure(self, handler: OnFailure) -> OnFailure:
        """Handle each `OperationFailed`. Without this handler they are logged."""
        return self._register(OperationFailed, "on_failure", handler)

    @property
    def endpoint(self) -> HarnessEndpoint:
        """The endpoint that is being served, on which to send and ask."""
        if blocking_call.get():
            raise TypeError("a plain function cannot await; use app.blocking_endpoint")
        if isinstance(job := watcher.get(), Job):
            return job.endpoint
        if len(self._serving) != 1:
            count = len(self._serving)
            raise RuntimeError(f"outside a handler the app must serve one endpoint, not {count}")
        return self._serving[0].endpoint

    @property
    def delivery(self) -> InboundDelivery:
        """In a handler: its item's delivery, with the `attempt` and the owner's `guidance`."""
        job = current_job()
        return job.endpoint._wrap(job.delivery)

    @property
    def blocking_endpoint(self) -> "blocking_endpoint.HarnessEndpoint":
        """In a handler that is a plain function: `endpoint`, with methods that block."""
        if not (call := blocking_call.get()):
            raise TypeError("only a plain function may block; await the methods of app.endpoint")
        name = current_job().endpoint.address.removeprefix("agent:")
        return blocking_endpoint.HarnessEndpoint(call, name)

    @property
    def blocking_delivery(self) -> blocking_deliveries.InboundDelivery:
        """In a handler that is a plain function: `delivery`, with methods that block."""
        return self.blocking_endpoint._wrap(current_job().delivery)

    def serve(self, endpoint: HarnessEndpoint) -> Coroutine[Any, Any, None]:
        """Handle an endpoint's items, until `stop` is called or the endpoint is closed.

        If this is cancelled then so are the running handlers, and their items are offered again.
        """
        if not isinstance(endpoint, HarnessEndpoint):
            raise TypeError(
                "an app serves an open async endpoint, such as: await aio.connect(profile)"
            )
        # Counted now, because a task that was made for this may not have begun when `stop` comes.
        return self._serve(endpoint, self._stops)

    async def _serve(self, endpoint: HarnessEndpoint, stops: int) -> None:
        if stops != self._stops:
            return
        if endpoint in _served:
            raise ListenError("already-listening", "an app is serving this handle already")
        serving = AppRun(endpoint, self._rules, self._handle)
        _served.add(endpoint)
        self._serving.append(serving)
        try:
            await serving.run()
        finally:
            self._serving.remove(serving)
            _served.discard(endpoint)

    def stop(self) -> None:
        """Start no further handler. `serve` returns when the running ones have finished.

        Call it on the event loop, or in a handler.
        """
        self._stops += 1
        for serving in list(self._serving):
            on_loop(serving.stop)

    def main(self, profile: str | Profile | None = None, *, home: Home = None) -> None:
        """Be a program: serve a profile's agent as one of its workers, until Ctrl-C or SIGTERM.

        Running handlers may then finish. A second signal ends the process at once.
        """
        from .program import run_as_program  # it needs the drivers, which a simulation does not

        run_as_program(self, profile, home)

    def _register(self, kind: type, name: str, handler: AnyHandler) -> AnyHandler:
        if kind in self._handlers:
            raise ValueError(f"this app has its {name} handler already, and takes only one")
        self._handlers[kind] = _checked(handler)
        return handler

    async def _handle(self, job: Job) -> Any:
        item = job.delivery.item
        handler = self._handlers.get(type(item))
        if isinstance(item, CollectiveRequest):
            fitting = (each for form, each in self._by_form if form.same_as(item.requested_schema))
            handler = next(fitting, handler)
        if handler is None:
            level = logging.WARNING if isinstance(item, OperationFailed) else logging.INFO
            log.log(level, "no handler takes %s", job)
            return None
        run = partial(handler, item.message if isinstance(item, Multicast) else item)
        value = run() if _is_async(handler) else await call_plain(run, job.endpoint._call)
        return await value if inspect.isawaitable(value) else value


def current_job() -> Job:
    if not isinstance(job := watcher.get(), Job):
        raise RuntimeError("there is a delivery only inside a handler")
    return job


def _checked(handler: Any) -> Handler:
    """A handler that cannot take one argument would fail on every item, so it is refused now."""
    if isinstance(handler, type):  # as in `@app.on_result(Quote)`
        raise TypeError("a handler is a function, not a class; only on_request takes a form")
    try:
        inspect.signature(handler).bind(None)
    except TypeError as error:
        raise TypeError(f"a handler is a function of one argument, the item: {error}") from None
    except ValueError:
        pass  # some built-in functions have no signature
    checked: Handler = handler
    return checked


def _is_async(handler: Handler) -> bool:
    return any(map(inspect.iscoroutinefunction, (handler, type(handler).__call__)))
