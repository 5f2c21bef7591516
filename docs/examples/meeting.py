"""A professor books a meeting with students whose calendars are private.

moltzap-sim run docs/examples/meeting.py     one run: seven students, of whom one stalls
python docs/examples/meeting.py [SEEDS]      a sweep that compares two ways of asking
"""

import asyncio
import itertools
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from statistics import mean

import msgspec

from moltzap_drivers import Answered, CollectiveRequest, HarnessEndpoint, InboundItem, Multicast
from moltzap_sim import EventCatalog, Partition, PostSent, Roster, Run, RuntimeContext, Simulator
from moltzap_sim.ledger import Ledger
from moltzap_sim.network import NetworkEndpoint

SLOTS = [f"{day} {hour}:00" for day in ("Mon", "Tue", "Wed", "Thu", "Fri") for hour in (10, 14)]
STUDENTS = ["ada", "ben", "cleo", "dev", "eli", "fay", "gus"]
FREE = 0.75  # the chance that someone is free in a slot
PATIENCE = 3600  # seconds that the professor waits for an answer

Booking = tuple[str | None, list[str]]  # a slot, if one was found, and who attends
Method = Callable[[NetworkEndpoint, list[str], list[str]], Awaitable[Booking]]
Grade = tuple[int, bool, float]


class CalendarDrawn(msgspec.Struct, tag="campus.calendar-drawn/v1"):
    """For the grader alone: no other agent sees it."""

    agent: str
    free: list[str]


class MeetingBooked(msgspec.Struct, tag="campus.meeting-booked/v1"):
    slot: str
    attendees: list[str]


society = Simulator.define("campus.meeting/v1", EventCatalog(CalendarDrawn, MeetingBooked))


def draw_calendar(context: Run | RuntimeContext, address: str) -> list[str]:
    free = [slot for slot in SLOTS if context.random.random() < FREE]
    context.events.emit(CalendarDrawn(address, free))
    return free


class Student:
    """A `Runtime`. It takes up to ten minutes over each reply, or never replies if it stalls."""

    def __init__(self, stalls: bool = False) -> None:
        self.stalls = stalls

    async def run(self, context: RuntimeContext) -> None:
        endpoint = context.endpoint
        free = draw_calendar(context, endpoint.address)
        context.ready()
        async for delivery in endpoint.messages:
            if not self.stalls:
                await asyncio.sleep(context.random.uniform(30, 600))
                await self.respond(endpoint, delivery.item, free)
            await delivery.acknowledge()

    async def respond(self, endpoint: HarnessEndpoint, item: InboundItem, free: list[str]) -> None:
        if isinstance(item, CollectiveRequest):
            offered = item.requested_schema["properties"]["free"]["items"]["enum"]
            await endpoint.answer(item, {"free": [slot for slot in offered if slot in free]})
        elif isinstance(item, Multicast) and (text := item.message.text).endswith("?"):
            slot = text.removeprefix("Can you make ").removesuffix("?")
            await endpoint.multicast(item.message.address, "Yes" if slot in free else "No")


async def pairwise(professor: NetworkEndpoint, students: list[str], slots: list[str]) -> Booking:
    """Propose one slot at a time to one student at a time, and go on without the silent."""
    students = list(students)
    for slot in slots:
        for student in list(students):
            conversation = await professor.open(student)
            await conversation.send(f"Can you make {slot}?")
            try:
                reply = await conversation.receive(timeout=PATIENCE)
            except TimeoutError:
                students.remove(student)
                continue
            if reply.text == "No":
                break
        else:
            return slot, students
    return None, students


async def all_gather(professor: NetworkEndpoint, students: list[str], slots: list[str]) -> Booking:
    """Ask everyone about every slot at once. With one student there is no group, so gather."""
    ask = professor.all_gather if len(students) > 1 else professor.gather
    choices = {"type": "array", "items": {"type": "string", "enum": slots}}
    form = {"type": "object", "properties": {"free": choices}, "required": ["free"]}
    to = (await professor.open(*students)).address
    result = await ask(to, "When are you free?", form, deadline=PATIENCE)
    free = {
        entry.member: entry.outcome.content["free"]
        for entry in result.outcomes
        if isinstance(entry.outcome, Answered)
    }
    common = [slot for slot in slots if all(slot in theirs for theirs in free.values())]
    return common[0] if common else None, list(free)


def program(ask: Method) -> Callable[[Run], Awaitable[str | None]]:
    async def schedule(run: Run) -> str | None:
        professor = await run.network.endpoint("professor")
        slots = draw_calendar(run, professor.address)
        students = [agent.address for agent in run.agents]
        slot, attendees = await ask(professor, students, slots)
        if slot and attendees:
            run.events.emit(MeetingBooked(slot, attendees))
            await (await professor.open(*attendees)).send(f"Booked: {slot}.")
            await asyncio.sleep(1)  # the run ends with the program, so let the news arrive
            return slot
        return None

    return schedule


def students(count: int, stalling: bool) -> Roster:
    names = STUDENTS[:count]
    return society.agents({name: Student(stalls=stalling and name == names[-1]) for name in names})


def grade(ledger: Ledger) -> Grade:
    """Messages sent, whether a meeting was booked that all of its attendees can make, minutes."""
    free = {calendar.agent: calendar.free for calendar in ledger.events(CalendarDrawn)}
    booked = any(
        all(meeting.slot in free[agent] for agent in ["agent:professor", *meeting.attendees])
        for meeting in ledger.events(MeetingBooked)
    )
    minutes = max(record.elapsed_nanos for record in ledger.records) / 60e9
    return sum(1 for _ in ledger.events(PostSent)), booked, minutes


def run_case(case: tuple[int, bool, Method, int]) -> Grade:
    count, stalling, ask, seed = case
    result = society.run(students(count, stalling), program(ask), seed=seed)
    result.raise_for_failure()
    return grade(society.open_ledger(result.ledger))


def sweep(seeds: int) -> None:
    settings = list(itertools.product(range(1, 8), (False, True), (pairwise, all_gather)))
    cases = [(*setting, seed) for setting in settings for seed in range(seeds)]
    print(f"students  stalling  method      messages  booked of {seeds}  minutes")
    with ProcessPoolExecutor() as pool:
        grades = pool.map(run_case, cases, chunksize=seeds)
        for count, stalling, ask in settings:
            messages, booked, minutes = zip(*itertools.islice(grades, seeds), strict=True)
            print(
                f"{count:8}  {'yes' if stalling else 'no':8}  {ask.__name__:10}"
                f"{mean(messages):10.1f}{sum(booked):14}{mean(minutes):9.0f}"
            )


roster = students(7, stalling=True)
experiment = program(all_gather)
faults = [Partition(["cleo"], at=0, lasts=900)]

if __name__ == "__main__":
    sweep(seeds=int(sys.argv[1]) if sys.argv[1:] else 20)
