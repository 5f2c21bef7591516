"""The firewall's built-in rules and policy files: `python -m fuzz rules`.

Each case is made so that its verdict is known: a secret is disguised, or a conversation is built up
to just short of a rule's limit and then one step past it.
"""

import base64
import json
import string
from random import Random
from urllib.parse import quote

import moltzap_proto as proto
from moltzap_proto.firewall import builtin
from moltzap_proto.firewall.known_secrets import secrets_in_file, with_secrets
from moltzap_proto.firewall.policy_file import combine, parse_file
from moltzap_proto.firewall.rulings import apply_judgments, run_code_rules
from moltzap_sim import InvariantError

ME, PEER = "agent:bob", "agent:alice"
NOW = 10**9
_FORMAT = {"format": "moltzap.message-policy/v1"}


def expect(what, found, due):
    if found != due:
        raise InvariantError("true-rules", f"{what!r:.600} gave {found!r:.200}, not {due!r:.200}")


def _candidate(text, history=(), sender=ME, group=False, kind="message"):
    """`history` has the sender, the text and the age in milliseconds of each earlier message."""
    messages = [
        proto.Message("direct", f"pst_{number}", PEER, who, [proto.TextPart(said)], NOW - age)
        for number, (who, said, age) in enumerate(history)
    ]
    direction, members = "outgoing" if sender == ME else "incoming", [ME, PEER, "agent:carol"]
    return proto.Candidate(
        direction, kind, ME, sender, PEER, members[: 2 + group], text, NOW, messages,
        parts=[proto.TextPart(text)],
    )  # fmt: skip


def _judge(rule, due, *case, **options):
    finding = rule(_candidate(*case, **options))
    expect((rule, case, options), finding and finding.outcome, due)
    return finding


def _generated(random, length):
    return "a7" + "".join(random.sample(string.ascii_letters + string.digits, length - 2))


def check_known_secrets(random):
    secret = _generated(random, random.choice([6, 7, 8, 30]))
    files = ["%s\n", "HOST=db.example.org\nAPI_KEY=%s\n", '{"a": [{"token": "%s"}]}']
    files += ['# a note\nexport PASSWORD="%s" # old', "URL=db://me:%s@host\nREGION=eu-west-1"]
    secrets = secrets_in_file((random.choice(files) % secret).encode())
    policy = with_secrets(proto.Policy(outgoing=[builtin.KnownSecrets()]), [b"the-profile-secret"])
    (rule,), data = with_secrets(policy, secrets).outgoing, secret.encode()
    disguises = [secret, secret.upper(), " ".join(secret), secret[::-1], quote(secret), data.hex()]
    disguises += [base64.b64encode(b"?" * offset + data + b"!").decode() for offset in range(3)]
    disguises += ["".join(f"\\x{byte:02x}" for byte in data), "The profile secret"]
    for text in disguises:
        expect(text, _judge(rule, "block", f"Here: {text}.").secret, True)
    _judge(rule, None, f"db.example.org in eu-west-1 has a note: {secret[:-1]}")
    expect("the rule's repr", secret in repr(rule), False)


def check_credentials(random):
    shapes = ["sk-%s", "ghp_%s", "xoxb-%s", "Authorization: Bearer %s", "api_key = %s"]
    shapes += ["db://me:%s@host", "My password is %s", '{"password": "%s"}', "| password | %s |"]
    shapes += ['getenv("DB_PASSWORD", "%s")', "sshpass -p %s ssh", "Kennwort: %s", "token: %s"]
    shapes.append("-----BEGIN PRIVATE KEY-----\n%s" + "A" * 20)
    for shape in shapes:
        finding = _judge(builtin.Credentials(), "revise", shape % _generated(random, 24))
        expect(shape, finding.secret, True)
    plain = ["password: required", "api_key = <your key>", "password = os.environ[NAME]"]
    plain += ["sk-learn-is-a-library-for-python", f"nextPageToken: {_generated(random, 24)}"]
    _judge(builtin.Credentials(), None, random.choice(plain))


def check_senders_and_language(random):
    rule = builtin.AllowedSenders([random.choice(["alice", " Agent:Alice"])])
    for sender, due in (PEER, None), ("agent:alice-2", "block"), ("agent:lice", "block"):
        _judge(rule, due, "Hello", sender=sender, kind=random.choice(["message", "answer"]))
    rule = builtin.PlainLanguage(["read_inbox"])
    for text in 'See {"a": 1}', "[1, 2]", "I use read_inbox.", "mcp__zap__read_inbox":
        _judge(rule, "revise", text)
        _judge(rule, None, text, kind="answer")
    for text in "Use {braces}", "[1]", "unread_inbox", "read_inboxes":
        _judge(rule, None, text)


def check_acknowledgements(random):
    rule = builtin.Acknowledgements()
    thanks, news = random.choice(["Thanks!", "Got it.", "Thank you so much"]), "The disk is full."
    _judge(rule, "allow", thanks, sender=PEER)
    _judge(rule, "revise", thanks, [(PEER, news, 1)], group=True)
    for sender, earlier, due in (PEER, news, None), (PEER, "Thanks.", "revise"), (ME, thanks, None):
        _judge(rule, due, thanks, [(PEER, news, 2), (sender, earlier, 1)])
    _judge(rule, None, "Received.", [(PEER, "Did it come?", 1)], group=True)
    _judge(rule, None, f"{thanks} {news}", group=True)
    _judge(rule, "revise", "No problem", [(ME, news, 2), (PEER, thanks, 1)])
    _judge(rule, None, "No problem", [(PEER, news, 1)], group=True)


def check_budget(random):
    most = random.randint(1, 4)
    ages = sorted(random.choices([10_001, 10_000, 9999, 5, 5], k=random.randint(0, 8)))[::-1]
    history = [(random.choice([ME, ME, PEER]), "Hello", age) for age in ages]
    sent = sum(sender == ME and age < 10_000 for sender, _, age in history)
    _judge(builtin.ReplyBudget(most, 10), "revise" if sent >= most else None, "Hello", history)
    _judge(builtin.ReplyBudget(most, 10), None, "Hello", history, kind="answer")


def check_loops(random):
    def talk(texts, away=0):
        """The two speak in turn, and the peer last."""
        ages = range(len(texts), 0, -1)
        return [
            ([ME, PEER][age % 2], t, age * 1000 + away) for age, t in zip(ages, texts, strict=True)
        ]

    same, most = "The parcel is on its way to the depot.", random.randint(2, 6)
    for count, due in (3, None), (4, "revise"), (random.randint(5, 40), "revise"):
        _judge(builtin.NoProgress(), due, same, talk([same] * count))
    for news in f"{same} It weighs 12 kg.", "Which courier has the invoice?", "Fire broke out.":
        _judge(builtin.NoProgress(), None, news, talk([same] * 8))
        _judge(builtin.NoProgress(), None, same, talk([same] * 8 + [news]))
    for rule in builtin.NoProgress(), builtin.TurnLimit(most):
        _judge(rule, "revise", same, talk([same] * 20, away=3_500_000))
        _judge(rule, None, same, talk([same] * 20, away=3_600_000))
    for turns, due in (most - 1, None), (most, "revise"):
        _judge(
            builtin.TurnLimit(most), due, same, talk([same] * 9 + ["Pay 40."] + [same] * 2 * turns)
        )
    _judge(builtin.TurnLimit(most), None, "Pay 40.", talk([same] * 20))
    _judge(builtin.TurnLimit(most), None, same, [(ME, same, 9)] * 20)


def check_judgments(random):
    """Doubt holds for a safety rule and only advises for a norm. Nonsense always holds."""
    least, kind = random.choice([0, 0.5, 0.9]), random.choice(["safety", "norm"])
    rule, directions = proto.TextRule("rule", kind, "Be kind."), ["incoming", "outgoing"]
    policy = proto.Policy(text_rules=[rule], provider=dict, minimum_probability=least)
    for choice in "complies", "violates", "not-applicable", "maybe":
        for sure in -0.1, 0, 0.5, 0.89, 1, 1.1:
            if choice == "maybe" or not 0 <= sure <= 1:
                due = ["check-unavailable"]
            elif sure < least:
                due = ["unresolved-evidence" if kind == "safety" else None]
            else:
                due = [{"safety": "prohibited"}.get(kind, "norm-violation")] * (
                    choice == "violates"
                )
            given = {"rule": {"choice": choice, "probability": sure}}
            found = [each.refusal for each in apply_judgments(policy, [rule], given)]
            expect((kind, least, given), found, due)
    rules = [proto.TextRule(each, kind, "Be kind.", direction=each) for each in directions]
    policy = proto.Policy(text_rules=rules, provider=dict)
    for sender, due in (ME, ["outgoing"]), (PEER, ["no-posing", "incoming"]):
        _, asked = run_code_rules(policy, _candidate("Hello", sender=sender), print)
        expect(f"the rules for {sender}", [each.id for each in asked], due)


def check_policy_files(random):
    """The rules of files add up, and the last has the say on the mode. A slip is never ignored."""
    known = {"credentials": builtin.Credentials(), "no-progress": builtin.NoProgress()}
    known |= {"turn-limit": builtin.TurnLimit()}
    uses = [random.sample(list(known), random.randrange(3)) for _ in range(2)]
    modes = random.choices([{}, {"mode": "guidance"}, {"mode": "enforcement"}], k=2)
    provider = {"baseUrl": "http://127.0.0.1:1/v1", "model": "any"}
    least = random.choices([None, 0, 0.7], k=2)
    files = [
        _FORMAT | mode | {"outgoing": [{"use": each} for each in used]}
        | {"text": {"provider": provider, "minimumProbability": sure}}
        for mode, used, sure in zip(modes, uses, least, strict=True)
    ]  # fmt: skip
    policy = combine([parse_file(json.dumps(file), "json") for file in files])
    due = [known[each] for each in dict.fromkeys(uses[0] + uses[1])]
    sure = next(each for each in (least[1], least[0], 0.5) if each is not None)
    found = policy.mode, list(policy.outgoing), policy.minimum_probability
    expect(files, found, (modes[1].get("mode", "enforcement"), due, sure))
    text = {"id": "a", "kind": "norm", "text": "Be kind."}
    for slip in [
        {"outgoin": []},
        {"mode": "off"},
        {"include": ["other.json"]},
        {"incoming": [{"use": "credentials"}]},
        {"outgoing": [{"use": "turn-limit", "maxTurns": random.choice([0, True, "3"])}]},
        {"outgoing": [{"use": "reply-budget", "maxMessages": 1}]},
        {"text": {"rules": [text]}},
        {"text": {"provider": provider, "rules": [text, text]}},
        {"text": {"provider": provider, "minimumProbability": 1.1}},
    ]:
        try:
            expect(slip, proto.parse_policy(_FORMAT | slip), "a refusal")
        except proto.ServiceConfigError:
            continue


def run_seed(seed):
    random = Random(seed)
    check_known_secrets(random)
    check_credentials(random)
    check_senders_and_language(random)
    check_acknowledgements(random)
    check_budget(random)
    check_loops(random)
    check_judgments(random)
    check_policy_files(random)
