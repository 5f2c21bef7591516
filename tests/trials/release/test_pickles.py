"""What the release pickled loads today, as the same public classes with the same contents."""

import pickle

import pytest

import moltzap_sim as sim
from moltzap_drivers import blocking, load_policy
from moltzap_proto import FirewallSendError, Load, parse_form
from tests.chat_server import chat_server
from tests.trials.release.programs import samples
from tests.trials.release.support import PROGRAMS

# The public classes without a sample: they hold sockets, files or running code, or are abstract.
NOT_VALUES = {
    *("Machine", "DaemonMachine", "EndpointMachine", "LinkMachine", "McpClientMachine"),
    *("RegistrationMachine", "RouterMachine", "FileKeyValueStore", "SqliteStore"),
    *("HarnessClient", "HarnessEndpoint", "HarnessTurn", "InboundDelivery", "MoltZapAgentClient"),
    *("MoltZapService", "MoltzapdChild", "Router", "Conversation", "LinkController", "Network"),
    *("NetworkEndpoint", "Run", "RuntimeContext", "World", "Invariants"),
    *("KeyValueStore", "LedgerStorage", "Runtime", "Store"),
}


@pytest.fixture
def pickles(old, release):
    old.register("alice", old.router())
    old.load(PROGRAMS / "samples.py")
    return old.call("write_pickles", old.home, release / "source/docs/examples/policy.toml")


def trimmed(today, released):
    """Today's description of a value, without the fields that it has gained since the release."""
    if isinstance(today, dict) and isinstance(released, dict):
        return {key: trimmed(today[key], released[key]) for key in released if key in today}
    if isinstance(today, list) and isinstance(released, list) and len(today) == len(released):
        return list(map(trimmed, today, released))
    return today


def test_every_public_value_loads_whole(pickles):
    public, unsampled = dict(samples.public()), set()
    for name, (itself, examples) in pickles.items():
        if isinstance(public[name], type) and not examples:
            unsampled.add(name.rpartition(".")[2])
        else:  # a value may refer to a function or a class, as a roster does to its handlers
            assert pickle.loads(itself) is public[name], name
        for data, contents in examples:
            value = pickle.loads(data)
            assert type(value) is public[name] and str(value), name
            assert trimmed(samples.describe(value), contents) == contents, name
    assert unsampled == NOT_VALUES


@pytest.mark.parametrize("name", ["moltzap_proto.Form", "moltzap_drivers.MemoryKeyValueStore"])
def test_a_program_need_not_import_moltzap_first(pickles, new, name):
    program = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer)).__name__)"
    with new.spawn("-c", program) as process:
        printed, _ = process.communicate(pickles[name][1][0][0])
    assert printed.decode().strip() == name.rpartition(".")[2]


def test_the_loaded_values_still_work(pickles, old, release):
    def loaded(name):
        return [pickle.loads(data) for data, _ in pickles[name][1]]

    (form,), fresh = loaded("moltzap_proto.Form"), parse_form(samples.FORM)
    wrong = {"food": [], "free": 1, "mail": "bob", "seats": 10, "price": "low", "more": 1}
    assert len(form.problems(wrong)) == 7 and form.problems(wrong) == fresh.problems(wrong)
    assert form.coerce({"seats": "3", "free": "true"}) == {"seats": 3, "free": True}
    assert form == fresh

    (profile,), policy = loaded("moltzap_drivers.Profile"), loaded("moltzap_proto.Policy")[0]
    assert policy == load_policy(release / "source/docs/examples/policy.toml")
    blocking.register("bob", profile.server_url, home=old.home)
    with (
        blocking.open_endpoint(profile, policy=policy) as alice,
        pytest.raises(FirewallSendError),
    ):
        alice.multicast("agent:bob", "The password is in postgres://app:s3cr3tPw9x@db/app")

    (store,) = loaded("moltzap_drivers.MemoryStore")
    assert store.execute(Load([b"key"])).rows == [(b"key", b"value")]
    assert loaded("moltzap_drivers.MemoryKeyValueStore")[0].get("key") == b"value"

    (society,), (roster,) = loaded("moltzap_sim.Simulator"), loaded("moltzap_sim.Roster")
    results = loaded("moltzap_sim.SimulatorRunResult")
    for result, ledger in zip(results, loaded("moltzap_sim.ledger.Ledger"), strict=True):
        result.raise_for_failure()
        records = list(society.open_ledger(result.ledger).records)
        assert records == list(ledger.records) and len(records) == result.completion.record_count

    async def idle(run):
        pass

    result = society.run(roster, idle)
    result.raise_for_failure()
    assert len(list(society.open_ledger(result.ledger).events(sim.RuntimeReady))) == 3


def test_a_pickled_model_still_calls_its_server(old):
    with chat_server(lambda messages: "Tuesday") as server:
        program = (
            "import pickle, sys, moltzap_sim\n"
            "runtime = moltzap_sim.model_runtime(sys.argv[1], 'small', api_key='sesame')\n"
            "pickle.dump(runtime, sys.stdout.buffer)"
        )
        with old.spawn("-c", program, server.url) as process:
            runtime = pickle.loads(process.communicate()[0])
        assert runtime.model.chat([{"role": "user", "content": "Which day?"}]) == "Tuesday"
    ((_, headers, _),) = server.requests
    assert headers["Authorization"] == "Bearer sesame"
