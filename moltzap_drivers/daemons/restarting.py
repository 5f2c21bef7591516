"""Starting a profile's daemon again when it dies under its clients.

The core's client says when, with a `daemon-lost` notice. A daemon that `moltzap stop` has ended is
left alone, since its owner meant that.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from moltzap_proto import MoltZapError, Notice

from ..profiles.profile import Home, Profile
from .control import Daemon, daemon_child, ensure_daemon, find_daemon
from .parts import is_served, saved_profile, starting_or_stopping, was_stopped

log = logging.getLogger("moltzap")


class Restarter:
    """Acts on a client's notices, by calling `start` on a thread of its own."""

    def __init__(self, folder: Path, start: Callable[[], object]) -> None:
        self._folder = folder
        self._start = start
        self._at_work = threading.Lock()

    def on_notice(self, notice: Notice) -> None:
        if notice.topic == "daemon-lost" and self._at_work.acquire(blocking=False):
            threading.Thread(target=self._restart, name="moltzap restart", daemon=True).start()

    def close(self) -> None:
        """Wait for a restart that is under way, and begin no other."""
        self._at_work.acquire()

    def _restart(self) -> None:
        name = self._folder.name
        try:
            with starting_or_stopping(self._folder):
                if was_stopped(self._folder):
                    log.warning("moltzap stop ended the daemon; run: moltzapd --profile %s", name)
                elif not is_served(self._folder):
                    log.warning("the daemon of %s has died; starting it again", name)
                    self._start()
        except (MoltZapError, OSError) as error:
            log.error("cannot start the daemon of %s again: %s", name, error)
        finally:
            self._at_work.release()


@contextmanager
def kept_running(
    profile: str | Profile | None, home: Home, *, as_child: bool = False
) -> Iterator[Daemon]:
    """The profile's daemon, which is started if need be, now and whenever its client loses it.

    One that is started here outlives this process, or with `as_child` ends with the block.
    """
    profile, folder = saved_profile(profile, home)
    with ExitStack() as children:

        def start_child() -> Daemon:
            children.close()
            return children.enter_context(daemon_child(profile, None))

        start = start_child if as_child else partial(ensure_daemon, profile, None)
        daemon = find_daemon(profile, None) or start()
        restarter = Restarter(folder, start)
        daemon.on_notice = restarter.on_notice
        try:
            yield daemon
        finally:
            restarter.close()
