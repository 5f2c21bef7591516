"""A model's use of the flat tools: asking and answering, and reading what is too long at once."""

import json
import re

import moltzap_proto as proto
from moltzap_proto import calls

from .requests import post
from .rig import expect

FORM = {"type": "object", "properties": {"day": {"type": "string"}}}
MAX_RESULT = 29_000  # characters, past which hosts cut a result


def _use(world, name, **arguments):
    params = {"name": name, "arguments": arguments}
    result = json.loads(post(world, "tools/call", params, target="/mcp?tools=flat").body)["result"]
    size = len(json.dumps([result["content"][0]["text"], result.get("structuredContent")]))
    expect(f"whether the result of {name} fits", size <= MAX_RESULT, True)
    expect(f"{name}'s refusal", result.get("isError") and result, None)
    return result["structuredContent"]


def try_tools(world, random):
    for delivery in world.ask("bob", calls.ReadInbox()):
        world.ask("bob", calls.Acknowledge(delivery.delivery_token))
    random.choice([_try_asking, _try_answering, _try_long_reads])(world, random)


def _try_asking(world, random):
    """Hosts send lists and objects as JSON text, and fill in arguments that they do not want."""
    op, deadline = random.choice(["gather", "all_gather"]), random.randint(5, 99)
    to = random.choice([["agent:alice", "agent:carol"], "group:alice,carol"])
    given = {"to": to, "form": random.choice([FORM, json.dumps(FORM)]), "idempotencyKey": ""}
    due_at = (world.router.clock.epoch + world.now + deadline) * 1000
    sent = _use(world, "ask", question="When?", op=op, deadline=str(deadline), enough=1, **given)
    id = sent["operationId"]
    (request,) = [each for each in world.ask("carol", calls.ReadOpenRequests()) if each.id == id]
    expect("a tool's question", (request.op, round((request.deadline_at - due_at) / 1000)), (op, 0))
    if withdraws := random.random() < 0.5:
        _use(world, "withdraw", operationId=id)
    else:
        response = proto.CollectiveResponse("accept", {"day": "mon"}, id)
        world.ask("carol", calls.Send(proto.SendInput(request.to, collective_response=response)))
    result = _use(world, "read_result", operationId=id, waitSeconds=3)
    expect("its end", ["enough", "withdrawn"][withdraws] in json.dumps(result), True)


def _try_answering(world, random):
    question = proto.SendInput("agent:bob", "When?", proto.Collective("gather", 9, FORM))
    id = world.ask("carol", calls.Send(question)).operation_id
    leak = {"name": "send", "arguments": {"to": "agent:carol", "text": 'So {"day": "mon"}'}}
    result = json.loads(post(world, "tools/call", leak, target="/mcp?tools=flat").body)["result"]
    expect("an answer in chat", result.get("isError"), True)
    tool, given, due = random.choice(
        [
            ("answer", {"content": '{"day": "mon"}'}, proto.Answered({"day": "mon"})),
            ("answer", {"content": {}}, proto.Answered({})),
            ("decline", {}, proto.Declined()),
        ]
    )
    _use(world, tool, to="agent:carol", id=random.choice([id, ""]), **given)
    expect(tool, world.ask("carol", calls.Result(id)).item.outcomes[0].outcome, due)


def _try_long_reads(world, random):
    """By following the cursors, a model reads each word once, and in order."""
    numbers = iter(range(10**6))
    for length in random.choices([1, 900, 5000], k=3):
        text = " ".join(f"w{next(numbers)}w" for _ in range(length))
        world.ask("carol", calls.Send(proto.SendInput("agent:bob", text)))
    world.run(1)
    read, cursor = "", ""
    for _ in range(50):
        page = _use(world, "read_inbox", cursor=cursor)
        read += page["text"].removeprefix("(continued) ") if "text" in page else json.dumps(page)
        if not (cursor := page.get("restCursor") or page.get("nextCursor")):
            break
    found = [int(word) for word in re.findall(r"\bw(\d+)w\b", read)]
    expect("whether each word was read once", found == list(range(next(numbers))), True)
