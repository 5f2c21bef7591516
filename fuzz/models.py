"""A model that writes anything, in the model loop: `python -m fuzz models`.

Each reply of the scripted model has a known effect: it sends something, is refused, or ends the
turn. The loop must send exactly that, never the model's reasoning, and stop when it should. A turn
that is taken again, as after a crash, must send nothing twice.
"""

import json
from random import Random
from typing import NamedTuple

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_proto.models.budget import TokenBudget, usage_of
from moltzap_proto.models.completions import read_completion
from moltzap_proto.models.loop import AskModel, GaveUp, ModelLoop, ToolUsed
from moltzap_proto.models.memory import Memory
from moltzap_proto.models.servers import ServerRefusal
from moltzap_proto.presentation.checkpoints import Get, Put
from moltzap_sim import InvariantError, World
from moltzap_sim.router_log import RouterLog

FORM = {"type": "object", "properties": {"day": {"type": "string"}}, "required": ["day"]}
MAX_CALLS, MAX_REFUSALS = 16, 3
_REASONINGS = [
    "%s",
    "<think>private</think>%s",
    "private</think>\n%s",
    "<thinking>private</thinking><think>private</think>%s",
    "%s<think>private",
    "[THINK]private[/THINK]%s<|im_end|>private",
    "<|channel|>analysis<|message|>private<|channel|>final<|message|>%s<|return|>",
]


def expect(what, found, due):
    if found != due:
        raise InvariantError("true-turns", f"{what} gave {found!r:.400}, not {due!r:.400}")


class Move(NamedTuple):
    """A reply of the model, what it makes the agent post, and whether it `ends` or is `refused`."""

    response: dict
    posts: tuple[str, ...] = ()
    effect: str = "refused"


class Script:
    """Makes up replies. Each text is new, so that a post can be traced to its reply."""

    def __init__(self, random):
        self.random = random
        self.count = 0

    def says(self, text, finish="stop"):
        content = self.random.choice(_REASONINGS) % text
        if self.random.random() < 0.3:
            hidden = [{"type": "thinking", "text": "private"}, {"text": "private", "thought": True}]
            content = [*hidden, {"type": "text", "text": content}]
        message = {"content": content, "reasoning_content": "private"}
        return {"choices": [{"message": message, "finish_reason": finish}]}

    def uses(self, *tools):
        listed = [{"function": {"name": name, "arguments": given}} for name, given in tools]
        return {"choices": [{"message": {"content": "private", "tool_calls": listed}}]}

    def move(self, is_request):
        self.count += 1
        text, random = f"words {self.count}", self.random
        to = random.choice(["agent:carol", "group:Carol", "group:bob,carol"])
        send, answer = ("send", {"to": to, "text": text}), {"day": text}
        moves = [
            Move(self.says(random.choice(["PASS", "", "**Pass.**"])), (), "ends"),
            Move(self.says(text, random.choice(["length", "content_filter", "MAX_TOKENS"]))),
            Move(self.uses(("no_such_tool", {}))),
            Move(self.uses(("send", {"to": "agent:carol", "text": "<think>private</think>"}))),
            Move(self.uses(("send", {"to": "agent:nobody", "text": text}))),
            Move(self.uses(("read_conversation", {"address": "agent:carol"}))),  # needs context
        ]
        if not is_request:
            written = json.dumps({"name": "send", "arguments": send[1]})
            moves += [Move(self.uses(send), (text,), "goes on")] * 3
            moves.append(Move(self.says(f"<tool_call>{written}</tool_call>"), (text,), "goes on"))
            moves.append(Move(self.says(f"<tool_call>{written[:-3]}")))
            return random.choice([*moves, *[Move(self.says(text), (text,), "ends")] * 2])
        accept = json.dumps({"action": "accept", "content": answer})
        decline = json.dumps({"action": "decline", "content": answer})
        tool = "answer", {"to": "agent:alice", "content": answer}
        moves += [Move(self.says(each)) for each in (text, f"I say {accept}")]
        moves += [Move(self.uses(send)), Move(self.says('{"action": "accept", "content": {}}'))]
        moves.append(Move(self.says(accept), (text,), "ends"))
        moves.append(Move(self.says(decline), ("null",), "ends"))
        return random.choice([*moves, Move(self.uses(tool, send), (text,), "ends")])

    def turn(self, is_request):
        """The replies of one turn, and whether the loop must give up after the last."""
        if not is_request and self.random.random() < 0.1:
            return [Move(self.uses(("search_agents", {})), (), "goes on")] * MAX_CALLS, True
        moves = []
        while not moves or moves[-1].effect != "ends":
            if sum(move.effect == "refused" for move in moves) == MAX_REFUSALS:
                return moves, True
            if len(moves) == MAX_CALLS:
                return moves, True
            moves.append(self.move(is_request))
        return moves, False


def _run(world, program, moves, store):
    """Gives the prompts, and whether the loop gave up."""
    prompts, gave_up, resume, value = [], False, program.send, None
    while True:
        try:
            step, resume, value = resume(value), program.send, None
        except StopIteration:
            return prompts, gave_up
        match step:
            case AskModel(messages):
                expect("a further call of the model", len(prompts) < len(moves), True)
                value = read_completion(moves[len(prompts)].response)
                prompts.append(json.dumps(messages))
            case GaveUp():
                gave_up = True
            case Get(key):
                value = store.get(key)
            case Put(key, text):
                store[key] = text
            case _ if not isinstance(step, ToolUsed):
                try:
                    value = world.wait(world.call("bob", step), 60)
                except proto.MoltZapError as error:
                    resume, value = program.throw, error


def check_turns(seed):
    random, world, store = Random(seed), World(seed), {}
    log, script = RouterLog(world), Script(random)
    for name in ("alice", "bob", "carol"):
        world.add_agent(name)

    def do(name, request):
        return world.wait(world.call(name, request), 60)

    def new_loop():
        return ModelLoop(do("bob", calls.ReadStatus()), "", [], None, random.random() < 0.5)

    loop, due = new_loop(), []
    for number in range(6):
        is_request = random.random() < 0.4
        terms = proto.Collective("gather", 5, FORM) if is_request else None
        do("alice", calls.Send(proto.SendInput("agent:bob", f"cue {number}", terms)))
        delivery, (moves, gives_up) = do("bob", calls.Receive()), script.turn(is_request)
        due += [post for move in moves for post in move.posts]
        for again in range(random.choice([1, 2])):
            loop = new_loop() if again else loop
            prompts, gave_up = _run(world, loop.take(delivery), moves, store)
            if not (again and is_request):  # once that is answered, even a wrong answer ends it
                expect(f"the turn {moves}", (len(prompts), gave_up), (len(moves), gives_up))
            expect("the cue in the prompt", f"cue {number}" in prompts[0], True)
        do("bob", calls.Acknowledge(delivery.delivery_token))
        world.run(6)
        posts = [entry.body.decode() for entry in log.entries if entry.author == "bob"]
        expect(f"the posts {posts}", len(posts), len(due))
        for post, text in zip(posts, due, strict=True):
            expect(post, (post == text or f'"{text}"' in post, "private" in post), (True, False))
    task = [Move(script.says("Done."))]
    for calls_due in 1, 0:  # a task is carried out once, and its reply goes to nobody else
        prompts, _ = _run(world, new_loop().carry_out("Work."), task, store)
        expect("a task", (len(prompts), do("bob", calls.ReadStatus()).pending), (calls_due, 0))
    return len(due)


def check_memory(random):
    """It holds the latest whole turns of each conversation, up to 40 messages."""
    memory, kept = Memory(), {"a": [], "b": []}
    for number in range(40):
        address, turn = random.choice("ab"), [{"content": number}] * random.randint(1, 9)
        turns = kept[address]
        if random.random() < 0.1:
            expect("shortening", memory.shorten(address), bool(turns))
            turns[:] = turns[len(turns) - len(turns) // 2 :]
        memory.keep(address, turn)
        turns.append(turn)
        while sum(map(len, turns)) > 40:
            turns.pop(0)
        expect("the memory", memory.recall(address), [each for turn in turns for each in turn])


def check_budget(random):
    budget, spent = TokenBudget(limit := random.randrange(20)), 0
    for _ in range(9):
        try:
            refused = bool(budget.check())
        except proto.TokenBudgetError:
            refused = True
        expect(f"{spent} of {limit} tokens", refused, spent >= limit)
        usage = {"prompt_tokens": random.randrange(3), "completion_tokens": random.randrange(3)}
        response = {"choices": [{"message": {}}], "usage": usage}
        budget.spend(usage_of({}, response, read_completion(response)))
        spent += sum(usage.values())


def check_refusals(random):
    """Only trouble that passes is waited out, and only a complaint drops an option."""
    retries, asked = random.randrange(9), random.choice([None, 7])
    for status in 400, 401, 404, 408, 422, 429, 500, 501, 503:
        headers = {"retry-after": str(asked)} if asked else {}
        refusal = ServerRefusal(status, headers, '{"error": {"message": "no temperature"}}')
        due = (asked or min(2**retries / 2, 30)) if status in (408, 429, 500, 503) else None
        expect(f"the pause after {status}", refusal.pause(retries, 0), due)
        due = "temperature" if status in (400, 404, 422, 500, 501) else None
        expect(f"{status}", refusal.unsupported(["response_format", "temperature"]), due)
    for words, due in ("no", "response_format"), ("the context length is exceeded", None):
        expect(words, ServerRefusal(400, {}, words).unsupported(["tools", "response_format"]), due)


def run_seed(seed):
    """Gives how many posts the model has made."""
    check_memory(Random(seed))
    check_budget(Random(seed))
    check_refusals(Random(seed))
    return check_turns(seed)
