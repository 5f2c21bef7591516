"""Running an app as a whole program, for `app.main()` and `moltzap run`."""

import importlib.util
import logging
import signal
import sys
import threading
from contextlib import suppress
from contextvars import ContextVar
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any, TypeAlias

import anyio
import anyio.lowlevel

from moltzap_proto import MoltZapError, ServiceConfigError

from .. import aio
from ..io.logs import log_to_stderr
from ..profiles.profile import Home, Profile
from .app import AgentApp

log = logging.getLogger("moltzap")

Program: TypeAlias = tuple[AgentApp, str | Profile | None, Home]

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# While a file is being loaded, its `app.main(…)` only leaves its arguments here.
_loading: ContextVar[list[Program] | None] = ContextVar("moltzap.loading", default=None)


def run_as_program(app: AgentApp, profile: str | Profile | None, home: Home) -> None:
    """An expected failure is one line on standard error and exit status 1."""
    if (found := _loading.get()) is not None:
        found.append((app, profile, home))
        return
    try:
        if not logging.getLogger().handlers:  # else the program has set up its own logging
            log_to_stderr()
        with suppress(KeyboardInterrupt):  # before any handler could start
            anyio.run(serve_until_signal, app, profile, home)
    except MoltZapError as error:
        sys.exit(f"moltzap: {error}")


async def serve_until_signal(app: AgentApp, profile: str | Profile | None, home: Home) -> None:
    """Serve as a worker. The first SIGINT or SIGTERM stops the app, and a second the process."""
    before = {number: signal.getsignal(number) for number in _SIGNALS}
    in_main_thread = threading.current_thread() is threading.main_thread()

    async def stop_on_signal() -> None:
        with suppress(NotImplementedError):  # asyncio on Windows, where Ctrl-C cancels instead
            with anyio.open_signal_receiver(*_SIGNALS) as signals:
                await anext(signals)
            for number in _SIGNALS:
                signal.signal(number, signal.SIG_DFL)
            log.info("stopping when the running handlers have finished; signal again to end now")
            app.stop()

    raised: BaseException | None = None
    async with (
        aio.connect(profile, home=home, worker=True) as endpoint,
        anyio.create_task_group() as tasks,
    ):
        if in_main_thread:
            tasks.start_soon(stop_on_signal)
            await anyio.lowlevel.checkpoint()
        log.info("serving %s", endpoint.address)
        try:
            await app.serve(endpoint)
        except (Exception, SystemExit) as error:  # kept from the task group, which would wrap it
            raised = error
        tasks.cancel_scope.cancel()
    for number, handler in before.items() if in_main_thread else ():
        signal.signal(number, handler)
    if raised:
        raise raised


def load_program(path: Path) -> Program:
    """Run a Python file, and find its app: the one whose `main` it calls, or else its only one."""
    if not path.is_file():
        raise ServiceConfigError(f"there is no file {path}")
    sys.path.insert(0, str(path.resolve().parent))  # as Python does for a script
    found: list[Program] = []
    token = _loading.set(found)
    try:
        names = _import(path)
    except SyntaxError as error:
        if error.filename not in (None, str(path)):
            raise  # it is in a module that the file imports
        where = f"line {error.lineno}" if error.lineno else "save it as UTF-8"
        raise ServiceConfigError(f"{path} is not valid Python: {error.msg} ({where})") from None
    finally:
        _loading.reset(token)
    if found:
        return found[0]
    apps = {value: name for name, value in names.items() if isinstance(value, AgentApp)}
    if isinstance(names.get("app"), AgentApp):
        return names["app"], None, None
    if len(apps) != 1:
        has = f"several ({', '.join(apps.values())})" if apps else "none"
        raise ServiceConfigError(f"{path} needs one AgentApp, or one called app, and has {has}")
    return next(iter(apps)), None, None


def _import(path: Path) -> dict[str, Any]:
    """The module stays in `sys.modules`, where the annotations of its classes are looked up."""
    name = path.stem if path.stem not in sys.modules else "__agent__"
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return vars(module)
