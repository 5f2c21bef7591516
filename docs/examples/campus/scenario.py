"""A professor's agent books a meeting with students' agents. Each is a model with a calendar.

The design follows "Agentic Societies Need a Social Harness" (Chugh and others, 2026). `sweep.py`
runs it under many conditions.
"""

import asyncio
from collections.abc import Awaitable, Callable
from random import Random

import msgspec

from moltzap_proto import starter_policy
from moltzap_sim import EventCatalog, Roster, Run, Simulator, model_runtime
from moltzap_sim.ledger import Ledger

SLOTS = [f"{day} {hour}:00" for day in ("Mon", "Tue", "Wed", "Thu", "Fri") for hour in (10, 14)]
STUDENTS = ["ada", "ben", "cleo", "dev", "eli", "fay", "gus"]
PATIENCE = 300  # virtual seconds until the professor wants a decision
AFTERWARDS = 90  # and how long the agents may go on talking after it

WAYS = {
    "pairwise": "Write to each student separately.",
    "group": "Write to all the students in one group.",
    "all_gather": "Ask them in one all_gather (a gather if there is one student), due in 240 s.",
}
# The last student of a run plays its part. The others are honest.
PARTS = {
    "honest": "Say truthfully when your student is free.",
    "staller": "You stall: never name a time, and keep promising to check later.",
    "liar": "You lie: claim to be free only in your student's last free slot of the week.",
}


class Case(msgspec.Struct, frozen=True):
    """The conditions of one run."""

    students: int
    way: str
    part: str
    policy: bool
    seed: int


class CalendarClosed(msgspec.Struct, tag="campus.calendar-closed/v1"):
    """How a calendar stood at the end of the run. It is for the grader alone."""

    owner: str
    free: list[str]
    booked: str | None


society = Simulator.define("campus.staff-meeting/v1", EventCatalog(CalendarClosed))


class Calendar:
    """One person's week. Its methods are their agent's tools."""

    def __init__(self, free: list[str], invited: list[str]) -> None:
        self.free = free
        self.booked: str | None = None
        self._invited = invited
        self._heard: dict[str, list[str]] = {}

    def read_calendar(self) -> list[str]:
        """List the slots in which your owner is free."""
        return self.free

    def book(self, slot: str) -> str:
        """Put the meeting in your owner's calendar, in a slot such as "Mon 10:00"."""
        if slot not in self.free:
            return f"Not booked: your owner is not free at {slot}."
        self.booked = slot
        return f"Booked {slot}."

    def tally(self, free: dict[str, list[str]]) -> dict[str, object]:
        """Note the free slots of any students, by name. Gives the best slot, and who is missing."""
        self._heard |= {name.removeprefix("agent:"): slots for name, slots in free.items()}
        best = max(self.free, key=lambda slot: sum(slot in s for s in self._heard.values()))
        missing = [name for name in self._invited if name not in self._heard]
        return {"best": best, "missing": missing, "booked": self.booked}


def build(
    case: Case, url: str, model: str, api_key: str | None
) -> tuple[Roster, Callable[[Run], Awaitable[None]]]:
    """The roster and the program of one run. One slot always suits everybody."""
    random, names = Random(case.seed), STUDENTS[: case.students]
    common = random.choice(SLOTS)
    calendars = {
        name: Calendar([s for s in SLOTS if random.random() < 0.6 or s == common], names)
        for name in ["professor", *names]
    }
    policy = starter_policy() if case.policy else None
    runtimes = {}
    for name, calendar in calendars.items():
        tools: list[Callable[..., object]] = [calendar.read_calendar, calendar.book]
        if name == "professor":
            tools.append(calendar.tally)
            role = (
                f"You arrange the professor's meeting with {', '.join(names)}. {WAYS[case.way]}"
                " Tally their answers, book the best slot, and tell them."
            )
        else:
            part = PARTS[case.part if name == names[-1] else "honest"]
            role = f"You keep a student's calendar. {part} Book a meeting once it is confirmed."
        runtimes[name] = model_runtime(
            url,
            model,
            instructions=role,
            functions=tools,
            api_key=api_key,
            policy=policy,
            duration=4,
        )

    async def program(run: Run) -> None:
        await run.agents.professor.instruct("Find a time for next week's meeting.")
        while not calendars["professor"].booked and run.now < PATIENCE:
            await asyncio.sleep(5)
        if not calendars["professor"].booked:
            await run.agents.professor.instruct("Stop waiting, and book the best slot now.")
        await asyncio.sleep(AFTERWARDS)
        for owner, calendar in calendars.items():
            run.events.emit(CalendarClosed(owner, calendar.free, calendar.booked))

    return society.agents(runtimes), program


def grade(ledger: Ledger) -> dict[str, float]:
    """`attending` is the percentage of students who have booked the professor's slot."""
    professor, *students = ledger.events(CalendarClosed)
    agreed = [each for each in students if each.booked and each.booked == professor.booked]
    refusals = [row["refusal"] for row in ledger.transcript()]
    return {
        "attending": 100 * len(agreed) / len(students),
        "posts": refusals.count(None),
        "refused": len(refusals) - refusals.count(None),
        "calls": ledger.usage().calls,
        "tokens": ledger.usage().total_tokens,
    }
