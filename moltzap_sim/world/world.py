"""The world: routers and agents on virtual computers, which a test or a fuzzer steps by hand."""

import itertools
import math
from collections.abc import Callable, Mapping
from functools import partial
from random import Random
from typing import Any, get_args

from moltzap_proto import Durability, EndpointMachine, Machine, Policy, RouterMachine
from moltzap_proto.link.dialect import FIRST_RELEASE
from moltzap_proto.posts.identity import Card, Identity

from .assessing import assess_in_place
from .happenings import FaultBegan, FaultEnded, Happening, Observer, Stored
from .host import Host, PendingCall
from .notifier import Notifier
from .plan import Fault, FaultPlan, parse_fault
from .registrar import URL, Registrar
from .schedule import Schedule
from .wire import Link

ROUTER = "router"
SECOND = "#2"  # ends the name of an agent's second computer
EPOCH = 1_767_225_600  # 2026-01-01T00:00:00Z
_PATIENCE = 30.0  # the longest that real heartbeats take to give up on a silent peer
_STEPS_WAIT = 1.0


class _FirstReleaseEndpoint(EndpointMachine):
    """Today's endpoint, speaking only the first release's link and stating no capability."""

    _dialect = FIRST_RELEASE


class World:
    """The real machines on a virtual network, disk and clock. All chance comes from `seed`.

    Without `heartbeat` (seconds), the machines send no pings and idle time costs nothing. The
    world then ends a connection itself once a fault has kept it silent for 30 s.

    Several `routers` share one store, and are called `router`, `router-2` and so on. They look at
    it every few seconds, so idle time is then not free. `router_options` go to each
    `RouterMachine`, as in `{"post_rate": 5}`.
    """

    def __init__(
        self,
        seed: int = 0,
        *,
        faults: FaultPlan = (),
        durability: Durability = "power",
        heartbeat: float | None = None,
        routers: int = 1,
        router_options: Mapping[str, Any] | None = None,
    ) -> None:
        if routers < 1:
            raise ValueError(f"a world needs at least 1 router, not {routers}")
        self.seed = seed
        self.schedule = Schedule()
        self.random = self.random_for("faults")
        self.steps = 0
        self.faults_due = 0  # how many planned beginnings and ends of faults are still to come
        self.in_force: dict[int, Fault] = {}  # the faults that have begun and not ended, by number
        self.router_options = dict(router_options or {})
        self.retention: dict[str, Any] = {}  # further options, while a `Deletion` lasts
        self.first_release: set[str] = set()  # who registers or starts as the first release did
        self.announces_refused_text = False  # whether endpoints give `refused` notices
        self.secrets: dict[str, bytes] = {}
        self.former_secrets: dict[str, list[bytes]] = {}  # those that each profile still has
        self.all_secrets: dict[str, list[bytes]] = {}  # every one that a name has had, in order
        self.running_keys: dict[str, Card] = {}  # that each computer's endpoint last started with
        self.key_errands: dict[str, list[Callable[[], None]]] = {}  # the changes that are in line
        self.policies: dict[str, Policy | None] = {}  # a change takes effect at a restart
        self.router_id = ""
        self._durability = durability
        self._heartbeat = heartbeat
        self._hosts: dict[str, Host] = {}
        self._observers: dict[type, list[Observer]] = {kind: [] for kind in get_args(Happening)}
        self._fault_numbers = itertools.count()
        self._at_step: dict[int, list[Callable[[], None]]] = {}
        self.plan(faults)

        def machine(**rest: Any) -> Machine:
            options = self.router_options | self.retention
            return RouterMachine(shared=routers > 1, **options, **rest)

        names = [ROUTER, *(f"{ROUTER}-{number + 1}" for number in range(1, routers))]
        self.routers = [self._add_host(name, machine) for name in names]
        self.router = self.routers[0]
        self.notifier = Notifier(self.schedule, self.random_for("notifier"), self.routers)
        if routers > 1:
            self._observe_only(self.notifier.observe, Stored)
        entropy = self.random_for("registrar").randbytes
        self._registrar = Registrar(self.router.disk.store, EPOCH, entropy)
        for router in self.routers:
            router.disk.store, router.disk.remote = self.router.disk.store, routers > 1
            router.start()

    @property
    def now(self) -> float:
        """Virtual seconds since the world began."""
        return self.schedule.now

    @property
    def agents(self) -> list[str]:
        """The agents' names, in the order in which they were added."""
        return list(self.secrets)

    def random_for(self, purpose: str) -> Random:
        """A stream of its own, so that drawing from one does not move the others."""
        return Random(f"{self.seed}/{purpose}")

    def observe(self, observer: Observer) -> None:
        """From now on call `observer(name, happening)` as each thing happens."""
        self._observe_only(observer, *self._observers)

    def add_agent(self, name: str, *, policy: Policy | None = None) -> Host:
        """Register an agent, which takes no virtual time, and start its endpoint."""
        if name in self._hosts:
            raise ValueError(f"the name {name!r} is taken in this world")
        secret = self.random_for(f"secret/{name}").randbytes(32)
        self.router_id = self._registrar.register(name, secret, name in self.first_release)
        self.secrets[name], self.policies[name] = secret, policy
        self.former_secrets[name], self.all_secrets[name] = [], [secret]
        host = self._add_endpoint(name, name)
        host.start()
        return host

    def host(self, name: str) -> Host:
        """The computer of an agent or of `"router"`."""
        host = self._hosts.get(name.removeprefix("agent:"))
        if host is None:
            known = ", ".join(itertools.islice(self._hosts, 20))
            raise ValueError(f"nobody in this world is called {name!r}; there are {known}")
        return host

    def agent_host(self, agent: str) -> Host:
        """The computer of an agent, for what cannot be done to a router."""
        host = self.host(agent)
        if host in self.routers:
            raise ValueError("a link or an endpoint is named by its agent, not by the router")
        return host

    def second_host(self, agent: str) -> Host:
        """Another computer that has an agent's secret. It is down until it is started."""
        name = self.agent_host(agent).name
        return self._hosts.get(name + SECOND) or self._add_endpoint(name + SECOND, name)

    def guest(self, label: str, machine: Callable[..., Machine]) -> Host:
        """A further computer with a link to the routers. It is down until it is started."""
        host = self._add_host(label, machine)
        patience = math.inf if self._heartbeat else _PATIENCE
        host.link = Link(self.schedule, self.random_for(f"link/{label}"), self.routers, patience)
        return host

    def fingerprint(self, agent: str) -> str:
        """The fingerprint of the key that an agent's owner has now."""
        name = self.agent_host(agent).name
        return Identity(name, self.secrets[name]).card.fingerprint

    def link(self, agent: str) -> Link:
        return self.agent_host(agent).link

    def call(self, name: str, request: object) -> PendingCall:
        """Begin one of `moltzap_proto.calls`. A crash ends it with `ClosedError`."""
        return self.host(name).call(request)

    def cancel(self, call: PendingCall) -> None:
        """Abandon the wait for a call."""
        self.host(call.name).cancel(call)

    def wait(self, call: PendingCall, timeout: float = math.inf) -> Any:
        """Step until a call ends, and give its value or raise its error."""
        if not self.run(timeout, until=lambda: call.done):
            raise TimeoutError(f"{call.name} got no reply to {call.request!r}")
        return call.outcome()

    def step(self) -> bool:
        """Do the next thing that is due, moving time on to it. False if nothing ever will be."""
        if not self.schedule.step():
            return False
        self.steps += 1
        for begin in self._at_step.pop(self.steps, ()):
            begin()
        return True

    def run(self, seconds: float = math.inf, *, until: Callable[[], object] = bool) -> bool:
        """Step until `until()` holds, which gives True, or `seconds` or all work have run out."""
        end = self.now + seconds
        while not until():
            if self.schedule.earliest() > end or not self.step():
                if end < math.inf:
                    self.schedule.now = end
                return False
        return True

    def restart(self, name: str) -> None:
        """Start a crashed or stopped process again, on what its disk holds."""
        host = self.host(name)
        host.outages.clear()
        host.start()

    def plan(self, faults: FaultPlan) -> None:
        """Inject each fault when its time comes."""
        for fault in [parse_fault(fault) for fault in faults]:
            self.faults_due += 1
            self.schedule.at(fault.at, partial(self._count_steps, fault))

    def inject(self, fault: Fault | Mapping[str, Any]) -> Callable[[], None]:
        """Begin a fault now, whatever its `at`. Gives a function that ends it early."""
        fault, number = parse_fault(fault), next(self._fault_numbers)
        for name in fault.targets:
            self.host(name)
        self._tell("", FaultBegan(fault, number))
        course = fault.inflict(self)
        lasting = next(course, True) is None
        if lasting:
            self.in_force[number] = fault

        def heal() -> None:
            if self.in_force.pop(number, None):
                self._tell("", FaultEnded(fault, number))
                next(course, None)

        def expire() -> None:
            self.faults_due -= 1
            heal()

        if lasting and fault.lasts is not None:
            self.faults_due += 1
            self.schedule.after(fault.lasts, expire)
        return heal

    def _count_steps(self, fault: Fault) -> None:
        def begin() -> None:
            if waiting:
                self.schedule.cancel(waiting.pop())
                self.faults_due -= 1
                self.inject(fault)

        waiting = [self.schedule.after(_STEPS_WAIT, begin)]
        self._at_step.setdefault(self.steps + 1 + fault.steps, []).append(begin)

    def _add_endpoint(self, label: str, name: str) -> Host:
        """Add a computer called `label`, on which the agent `name` runs."""

        def machine(**rest: Any) -> Machine:
            built = (_FirstReleaseEndpoint if name in self.first_release else EndpointMachine)(
                name=name,
                secret=self.secrets[name],
                former_secrets=self.former_secrets[name],
                server_url=URL,
                router_id=self.router_id,
                receipt=self._registrar.receipts.get(self.secrets[name]),
                policy=self.policies[name],
                **rest,
            )
            built._firewall.evaluator.announces_refused_text = self.announces_refused_text
            self.running_keys[label] = built._box.identity.card
            return built

        host = self.guest(label, machine)
        host.assess = lambda *asked: assess_in_place(self.schedule, self.policies[name], *asked)
        return host

    def _add_host(self, name: str, machine: Callable[..., Machine]) -> Host:
        entropy = self.random_for(f"entropy/{name}").randbytes

        def build(epoch: float) -> Machine:
            return machine(
                epoch=epoch, entropy=entropy, durability=self._durability, heartbeat=self._heartbeat
            )

        random = self.random_for(f"disk/{name}")
        host = Host(name, self.schedule, random, EPOCH, build, partial(self._tell, name))
        self._hosts[name] = host
        return host

    def _observe_only(self, observer: Observer, *kinds: type) -> None:
        """As `observe`, for an observer that would ignore every other kind of happening."""
        for kind in kinds:
            self._observers[kind].append(observer)

    def _tell(self, name: str, happening: Happening) -> None:
        for observer in self._observers[type(happening)]:
            observer(name, happening)
