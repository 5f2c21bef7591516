"""Taking an agent's key back, and giving it a new one, as its operator and its owner would.

All of it goes through the real calls, which are repeated for as long as the router is away.
"""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any, TypeAlias

from moltzap_proto import RegistrationMachine, calls
from moltzap_proto.admin import keys as admin

from ..host import PendingCall
from ..plan import Fault
from ..registrar import URL
from ..world import SECOND, World

# Yields seconds to sleep, or a call to wait for.
Errand: TypeAlias = Generator[float | PendingCall, None, Any]

_RETRY = 7.0  # seconds
_TRIES = 200  # more than any fault of a router needs, unless it lasts for good


class Revoke(Fault, frozen=True, tag="revoke"):
    """The operator revokes an agent's key. When the fault ends, the name is reissued.

    An owner that `keeps_profile` still has the agent's store and its former secrets then.
    """

    agent: str
    keeps_profile: bool = True

    def inflict(self, world: World) -> Iterator[None]:
        name = world.agent_host(self.agent).name
        _in_turn(world, name, _operate(world, admin.Revoke(name)))
        yield
        _in_turn(world, name, _reissue(world, name, self.keeps_profile))


class Reissue(Fault, frozen=True, tag="reissue"):
    """An agent's owner claims its name for a new key, which ends the old one, and restarts it.

    Its peers hold its posts until they are given `calls.Trust` with `world.fingerprint(agent)`.
    """

    agent: str
    keeps_profile: bool = True

    def inflict(self, world: World) -> Iterator[None]:
        name = world.agent_host(self.agent).name
        _in_turn(world, name, _reissue(world, name, self.keeps_profile))
        yield from ()


def run_errand(world: World, errand: Errand, then: Callable[[], object] = bool) -> None:
    """Carry out an errand. The world has not settled until it is over."""

    def go_on() -> None:
        match next(errand, None):
            case None:
                world.faults_due -= 1
                then()
            case PendingCall(done=False) as call:
                call.wake = partial(world.schedule.after, 0, go_on)
            case PendingCall():
                world.schedule.after(0, go_on)
            case seconds:
                world.schedule.after(seconds, go_on)

    world.faults_due += 1
    go_on()


def _in_turn(world: World, name: str, errand: Errand) -> None:
    """One name's keys are changed one after another."""
    waiting = world.key_errands.setdefault(name, [])

    def next_one() -> None:
        del waiting[0]
        if waiting:
            waiting[0]()

    waiting.append(partial(run_errand, world, errand, next_one))
    if len(waiting) == 1:
        waiting[0]()


def _operate(world: World, request: object) -> Errand:
    for attempt in range(_TRIES):
        call = world.routers[-1 - attempt % len(world.routers)].call(request)
        yield call
        if not call.error:
            return call.value
        yield _RETRY
    return None


def _reissue(world: World, name: str, keeps_profile: bool) -> Errand:
    secret = world.random_for(f"secret/{name}/{len(world.all_secrets[name])}").randbytes(32)
    world.all_secrets[name].append(secret)
    owner = world.guest(
        f"{name}'s owner {len(world.all_secrets[name])}{SECOND}",
        lambda entropy, **_: RegistrationMachine(entropy=entropy),
    )
    owner.start()
    for _ in range(_TRIES):
        if not (issued := (yield from _operate(world, admin.Reissue(name)))):
            return
        call = owner.call(calls.Register(name, secret, URL, world.router_id, reissue=issued.code))
        yield call
        if not call.error:
            break
        yield _RETRY
    else:
        return
    owner.crash()
    host = world.host(name)
    host.crash()
    world.former_secrets[name] = [*world.former_secrets[name], world.secrets[name]] * keeps_profile
    world.secrets[name] = secret
    if not keeps_profile:
        host.disk.replace({})
    if not host.outages:
        host.start()
