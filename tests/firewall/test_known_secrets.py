"""`known-secrets`: where the secrets come from, and the forms in which they are refused."""

import base64
import json
import pickle
from urllib.parse import quote

import pytest

from moltzap_drivers import load_policy
from moltzap_proto import FirewallSendError, SendInput, ServiceConfigError, calls, starter_policy
from tests.firewall.labelled import candidate, fill
from tests.firewall.support import Society

SECRET = fill("«b9»/«b9»+«b4»")
RAW = SECRET.encode()


@pytest.fixture
def policy_with(tmp_path, monkeypatch):
    def load(settings='env = ["OUR_KEY"]', content=None):
        if content is not None:
            (tmp_path / "secrets").write_bytes(content)
        path = tmp_path / "policy.toml"
        rule = f'[[outgoing]]\nuse = "known-secrets"\n{settings}'
        path.write_text(f'format = "moltzap.message-policy/v1"\n{rule}')
        return load_policy(path)

    monkeypatch.setenv("OUR_KEY", SECRET + "\n")
    return load


@pytest.mark.parametrize(
    "text",
    [
        f"it is {SECRET}.",
        " ".join(SECRET),
        "\n".join(SECRET[n : n + 4] for n in range(0, len(SECRET), 4)),
        "\u200b-".join(SECRET.upper()),
        SECRET[::-1],
        quote(SECRET, safe=""),
        RAW.hex(),
        RAW.hex(":").upper(),
        ", ".join(map(hex, RAW)),
        *(base64.b64encode(b"user:"[:n] + RAW + b"\n").decode() for n in range(3)),
        base64.urlsafe_b64encode(RAW).decode().rstrip("="),
        base64.encodebytes(bytes(50) + RAW).decode(),
    ],
)
def test_a_secret_is_found_however_it_is_spelled(policy_with, text):
    (rule,) = policy_with().outgoing
    assert rule(candidate(text)).secret
    assert rule(candidate(text[: len(text) // 2])) is None


@pytest.mark.parametrize(
    "content",
    [
        SECRET,
        f"\ufeff{SECRET}\r\n",
        f"another-password\n{SECRET}\n",
        f'# keys\r\nREGION=eu-west-1\r\nHOST=db.example.org\r\nexport STRIPE="{SECRET}" # live\r\n',
        f"[default]\nregion = eu-west-1\naws_secret_access_key = {SECRET}\n",
        f"db:\n  host: db.example.org\n  password: '{SECRET}'\n",
        f"HOST=db.example.org\nURL=postgres://app:{quote(SECRET, safe='')}@db.example.org/app\n",
        f"machine db.example.org login app password {SECRET}\n",
        json.dumps({"region": "eu-west-1", "keys": [{"value": SECRET}], "host": "db.example.org"}),
        fill(f"«PEM »\n«s64»\n{SECRET}\n-----END PRIVATE KEY-----\n"),
    ],
)
def test_a_file_gives_its_secrets_and_not_its_ordinary_settings(policy_with, content):
    (rule,) = policy_with('files = ["secrets"]', content.encode()).outgoing
    assert rule(candidate(f"Try {SECRET}"))
    assert rule(candidate("The default host is db.example.org, region eu-west-1.")) is None


@pytest.mark.parametrize(
    ("settings", "content", "cause"),
    [
        ('env = ["NO_SUCH_KEY"]', None, "NO_SUCH_KEY, which is not set"),
        (f'env = ["{SECRET}"]', None, "not hold the key itself"),
        ('files = ["secrets"]', None, "cannot read .*secrets"),
        ('files = ["secrets"]', b"1234\n", "no secret of 6 characters"),
        ('files = ["secrets"]', SECRET.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_name_that_gives_no_secret_is_an_error(policy_with, settings, content, cause):
    with pytest.raises(ServiceConfigError, match=cause) as error:
        policy_with(settings, content)
    assert SECRET not in str(error.value)


def test_a_secret_leaves_in_no_kind_of_send_and_is_neither_stored_nor_repeated(policy_with):
    policy = policy_with()
    world, shown = Society(bob=policy), [repr(policy), pickle.dumps(policy)]
    world.ask("alice", "agent:bob", "Your key?")
    world.run(1)
    for send in (
        lambda: world.say("bob", "agent:alice", SECRET),
        lambda: world.ask("bob", "agent:alice", f"Is it {SECRET}?"),
        lambda: world.answer("bob", "agent:alice", RAW.hex()),
        lambda: world.do("bob", calls.Send(SendInput("agent:alice", data={"a": [list(SECRET)]}))),
        lambda: world.do("bob", calls.Send(SendInput("agent:alice", "Hi", metadata={"k": SECRET}))),
    ):
        with pytest.raises(FirewallSendError, match="owner's secrets") as error:
            send()
        shown.append(error.value)
    reads = (calls.ReadDecisions(), calls.ReadStatus(), calls.ReadPolicy())
    shown += [*(world.do("bob", read) for read in reads), *world.rows("bob")]
    assert not any(part in repr(shown) for part in (SECRET[:9], RAW.hex()[:16]))
    assert "OUR_KEY" not in repr(world.do("bob", calls.ReadPolicy()))


def test_the_starter_policy_knows_the_agents_own_secret():
    world = Society(bob=starter_policy())
    with pytest.raises(FirewallSendError, match="owner's secrets"):
        world.say("bob", "agent:alice", base64.b64encode(world.secrets["bob"]).decode())
