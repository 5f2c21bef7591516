"""What the trials against the release share."""

from pathlib import Path
from urllib.parse import urlsplit

from moltzap_proto import Collective, SendInput, render_content

FORM = {"type": "object", "properties": {"day": {"type": "string"}}, "required": ["day"]}
PROGRAMS = Path(__file__).with_name("programs")  # what the versions' processes load and run
WAIT = 60


def port_of(router):
    return urlsplit(router.url).port


def ask(agent, op, to, question="Which day?", deadline=600, enough=None, **options):
    """Put a question without waiting for its result, and give the operation's id."""
    input = SendInput(to, question, Collective(op, deadline, FORM, enough))
    return agent.send(input, **options).operation_id


def take(agent):
    """The next item, acknowledged."""
    delivery = agent.receive(timeout=WAIT)
    delivery.acknowledge()
    return delivery.item


def result(agent, id):
    """An operation's result, acknowledged."""
    delivery = agent.result(id, timeout=WAIT)
    delivery.acknowledge()
    return delivery.item


def text(item):
    return render_content(item.message.content)


def outcomes(result):
    return {each.member.removeprefix("agent:"): each.outcome for each in result.outcomes}


def assert_sound(*agents):
    """Each agent has sent everything, dropped nothing, and holds a history that verifies."""
    for agent in agents:
        agent.flush(timeout=WAIT)
        assert agent.catch_up(timeout=WAIT)
        assert (agent.status().problems, agent.verify().problems) == ([], [])
