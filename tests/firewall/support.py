"""Agents with policies in a simulated world."""

from moltzap_proto import (
    Collective,
    CollectiveResponse,
    Finding,
    Judgment,
    Scan,
    SendInput,
    calls,
    render_content,
)
from moltzap_sim import World

GROUP = "group:alice,bob,carol"
FORM = {"type": "object", "properties": {"note": {"type": "string"}}}


def no_poison(candidate):
    return Finding("block", "Stay away from it.") if "POISON" in candidate.text else None


def judging(choose):
    """A provider that judges the owner's rules by `choose(text)`, and finds no posing."""

    def provider(candidate, rules):
        ours = {rule.id: Judgment(*choose(candidate.text)) for rule in rules}
        return {**ours, "no-posing": Judgment("complies", 1)}

    return provider


class Society(World):
    def __init__(self, seed=0, **policies):
        super().__init__(seed)
        for name in ("alice", "bob", "carol"):
            self.add_agent(name, policy=policies.get(name))

    def do(self, name, request):
        return self.wait(self.call(name, request), timeout=600)

    def say(self, name, to, text, **options):
        return self.do(name, calls.Send(SendInput(to, text), **options))

    def ask(self, name, to, text, op="gather", form=FORM, deadline=600, **options):
        input = SendInput(to, text, Collective(op, deadline, form))
        return self.do(name, calls.Send(input, **options))

    def answer(self, name, to, note, id=None):
        response = CollectiveResponse("accept", {"note": note}, id)
        return self.do(name, calls.Send(SendInput(to, collective_response=response)))

    def inbox(self, name):
        """What is unread once every check has had time to settle."""
        self.run(20)
        return list(self.do(name, calls.ReadInbox()))

    def texts(self, name):
        return [render_content(d.item.message.content) for d in self.inbox(name)]

    def history(self, name, address):
        return [render_content(m.content) for m in self.do(name, calls.ReadHistory(address))]

    def withheld(self, name):
        self.run(20)
        return [d for d in self.do(name, calls.ReadDecisions()) if d.refusal]

    def text(self, name, decision):
        return self.do(name, calls.ReadWithheld(decision.check_id))

    def reopen(self, name, policy):
        """Crash an agent, and start it again with another policy."""
        self.host(name).crash()
        self.policies[name] = policy
        self.restart(name)

    def rows(self, name):
        """Every value in an agent's store."""
        everything = Scan(b"", b"\xff", 1 << 30, 1 << 30)
        return [value for _, value in self.host(name).disk.store.scan(everything)]
