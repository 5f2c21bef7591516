"""What a program can do to the network and to the processes on it."""

import math
from collections.abc import Callable
from typing import Literal, Self, TypeAlias

from msgspec import Struct

from moltzap_proto import Delivery, InboundItem

from ..ledger.events import ItemShaped, PostArrived
from ..world import faults
from ..world.plan import Direction
from .chronicle import SIMULATOR, address, origin
from .endpoints import NetworkEndpoint, Party, name_of
from .state import RunState


class Verdict(Struct, frozen=True):
    """What becomes of one item. A held item is delivered when its policy's block ends."""

    action: Literal["deliver", "drop", "delay", "hold"]
    seconds: float = 0

    def __post_init__(self) -> None:
        if self.action not in ("deliver", "drop", "delay", "hold"):
            raise ValueError(f"a verdict is deliver, drop, delay or hold, not {self.action!r}")
        if not 0 <= self.seconds < math.inf:
            raise ValueError(f"seconds must be 0 or more, not {self.seconds}")


LinkPolicy: TypeAlias = Verdict | Callable[[InboundItem], Verdict]


class Effect:
    """Something that is in force from now until its `with` block ends, or until `end()`."""

    def __init__(self, end: Callable[[], None]) -> None:
        self.end = end

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()


class Network:
    """Gives the program endpoints of its own, as `run.network`."""

    def __init__(self, state: RunState) -> None:
        self._state = state
        self._endpoints: dict[str, NetworkEndpoint] = {}

    async def endpoint(self, name: str) -> NetworkEndpoint:
        """The program's endpoint of this name, which is registered at first use."""
        endpoint = self._endpoints.get(name)
        if not endpoint:
            endpoint = NetworkEndpoint(self._state.add_endpoint(name))
        elif endpoint._closed:
            await endpoint._proxy.stop()
            self._state.world.restart(name)
            endpoint = NetworkEndpoint(endpoint._proxy)
        self._endpoints[name] = endpoint
        return endpoint


class _Shape(Struct, eq=False):
    """A link policy that is in force, with the functions that release the items it holds."""

    policy: LinkPolicy
    held: list[Callable[[], None]]


class LinkController:
    """Acts on an agent's link to the router, or on the items that one agent gets from another."""

    def __init__(self, state: RunState) -> None:
        self._state = state
        self._shapes: dict[tuple[str, str], list[_Shape]] = {}

    def disable(self, *agents: Party) -> Effect:
        """Break these agents' connections, and refuse their dials."""
        return self._inject(faults.Partition([name_of(agent) for agent in agents]))

    def delay(self, agent: Party, seconds: float, direction: Direction = "both") -> Effect:
        """Add `seconds` to every byte's way. Up is towards the router."""
        return self._inject(faults.Delay(name_of(agent), seconds, direction))

    def hold(self, agent: Party, direction: Direction = "both") -> Effect:
        """Let nothing through, and tell nobody."""
        return self._inject(faults.Stall(name_of(agent), direction))

    def shape(self, sender: Party, receiver: Party, policy: LinkPolicy) -> Effect:
        """Judge each message and request from `sender` as it enters the inbox of `receiver`.

        Where several policies cover one pair, the newest decides.
        """
        if not (isinstance(policy, Verdict) or callable(policy)):
            raise TypeError(f"a policy is a Verdict or a function that gives one, not {policy!r}")
        source, target = (self._state.world.host(name_of(p)).name for p in (sender, receiver))
        shapes = self._shapes.setdefault((address(source), target), [])
        shapes.append(shape := _Shape(policy, []))

        def end() -> None:
            if shape in shapes:
                shapes.remove(shape)
                for release in shape.held:
                    release()

        return Effect(end)

    def _inject(self, fault: faults.Fault) -> Effect:
        return Effect(self._state.world.inject(fault))

    def _judge(self, name: str, delivery: Delivery) -> None:
        post = origin(delivery.item) if self._shapes else None
        if not (post and (shapes := self._shapes.get((post[0], name)))):
            return
        state, shape, token = self._state, shapes[-1], delivery.delivery_token
        try:
            verdict = shape.policy(delivery.item) if callable(shape.policy) else shape.policy
            if not isinstance(verdict, Verdict):
                raise TypeError(f"a link policy must return a Verdict, not {verdict!r}")
        except Exception as error:
            state.fail(error)
            return
        match verdict.action:
            case "deliver":
                return
            case "drop":
                state.proxies[name].drop(token)
            case "delay":
                state.loop.call_later(verdict.seconds, self._withhold(name, token, post[1]))
            case "hold":
                shape.held.append(self._withhold(name, token, post[1]))
        shaped = ItemShaped(address(name), post[1], verdict.action, verdict.seconds)
        state.recorder.record(SIMULATOR, shaped, None, post[1])

    def _withhold(self, name: str, token: str, post_id: str) -> Callable[[], None]:
        """Gives the function that lets the item go."""
        let_go = self._state.proxies[name].withhold(token)

        def release() -> None:
            arrived = PostArrived(address(name), post_id)
            self._state.recorder.record(arrived.agent, arrived, None, post_id)
            let_go()

        return release


class Faults:
    """Lets the program strike an agent, one of its own endpoints or the router: `run.faults`."""

    def __init__(self, state: RunState) -> None:
        self._world = state.world
        self._crashes: dict[str, list[Effect]] = {}

    def inject(self, fault: faults.Fault) -> Effect:
        """Begin any fault now."""
        return Effect(self._world.inject(fault))

    def crash(self, party: Party) -> Effect:
        """Kill the process and its runtime, whose cleanup can send nothing."""
        crash = self.inject(faults.Crash(name_of(party)))
        self._crashes.setdefault(name_of(party), []).append(crash)
        return crash

    def restart(self, party: Party) -> None:
        """Run the process and its runtime again on its disk, after a crash if it is still up."""
        name = name_of(party)
        if self._world.host(name).up:
            self.crash(name)
        for crash in self._crashes.pop(name, ()):
            crash.end()
        self._world.restart(name)
