"""What a policy adds to the CPU time of a message, in a conversation of over 256 messages.

Run from the project's root: python -m tests.benchmarks.firewall_cost [ROUNDS]

The time is that of the router and of both endpoints, which both have the policy. They run in the
simulator, so no socket or disk hides the firewall's share. Rounds of the policies take turns, so
that a change in the machine's load falls on all of them alike.
"""

import itertools
import os
import statistics
import sys
import time

from moltzap_proto import Policy, SendInput, calls, starter_policy
from moltzap_sim import World

EARLIER, IN_A_ROUND = 300, 30
NAMES = ("alice", "bob")


def nothing(candidate):
    return None


POLICIES = {
    "no policy": None,
    "a rule that does nothing": Policy(incoming=[nothing], outgoing=[nothing]),
    "the starter policy": starter_policy(),
}


def talk(world, numbers, count):
    """Gives the CPU milliseconds of a message. The pace is within the policy."""
    start = time.process_time()
    for n in itertools.islice(numbers, count):
        sender, reader = NAMES if n % 2 else NAMES[::-1]
        text = f"Order {n} is packed and leaves from gate {n % 7}. Please tell the driver to call."
        world.wait(world.call(sender, calls.Send(SendInput(f"agent:{reader}", text))))
        world.run(6)
    return (time.process_time() - start) * 1000 / count


def main(rounds):
    talks = {label: (World(0), itertools.count()) for label in POLICIES}
    for label, (world, numbers) in talks.items():
        for name in NAMES:
            world.add_agent(name, policy=POLICIES[label])
        talk(world, numbers, EARLIER)
    times = {label: [] for label in talks}
    for _, label in itertools.product(range(rounds), talks):
        times[label].append(talk(*talks[label], IN_A_ROUND))
    for label, measured in times.items():
        ratio = statistics.median(a / b for a, b in zip(measured, times["no policy"], strict=True))
        print(f"{label:26}{statistics.median(measured):5.2f} ms, {ratio:.2f} times")
    print(f"medians of {rounds} rounds; load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 21)
