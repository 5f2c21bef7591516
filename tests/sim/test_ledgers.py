"""A ledger's files, and the error for each kind of damage."""

import hashlib
import json
import tracemalloc

import msgspec
import pytest

from moltzap_sim import DefinitionError, EventCatalog, PostSent, Simulator, ledger
from tests.sim.support import Noted, chat, echo, run, society, text


async def program(run):
    conversation = await chat(run)
    await conversation.send("hello\n\u2028 é")
    run.events.emit(Noted(text(await conversation.receive())))


OPTIONS = {"seed": 7, "provenance": {"suite": "smoke"}, "metadata": {"case": "echo"}}


@pytest.fixture
def folder(tmp_path):
    return run(program, {"ledger_directory": tmp_path, **OPTIONS}, echo=echo).ledger.path


def change(path, how):
    path.write_bytes(how(path.read_bytes()))


def change_lines(folder, how):
    change(folder / "records.ndjson", lambda data: b"".join(how(data.splitlines(keepends=True))))


def swap(name, old, new):
    return lambda folder: change(folder / name, lambda data: data.replace(old, new, 1))


def digests(folder):
    files = {"manifest": "manifest.json", "records": "records.ndjson"}
    return {key: hashlib.sha256((folder / files[key]).read_bytes()).hexdigest() for key in files}


def reseal(folder):
    """What a careful forger would do next."""
    path = folder / "completion.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"artifacts": digests(folder)}))


def test_the_three_files_have_the_stated_fields(folder):
    assert sorted(path.name for path in folder.iterdir()) == [
        "completion.json",
        "manifest.json",
        "records.ndjson",
    ]
    manifest = json.loads((folder / "manifest.json").read_text())
    records = [json.loads(line) for line in (folder / "records.ndjson").read_bytes().splitlines()]
    tags, run_id = manifest.pop("catalogTags"), manifest.pop("runId")
    assert tags == sorted(tags) and {record["event"]["_tag"] for record in records} <= set(tags)
    assert manifest.pop("createdAt").endswith("Z")
    assert manifest == {
        "ledgerFormatVersion": 1,
        "definitionId": "tests.society/v1",
        "seed": 7,
        "provenance": {"suite": "smoke"},
        "metadata": {"case": "echo"},
    }
    assert json.loads((folder / "completion.json").read_text()) == {
        "ledgerFormatVersion": 1,
        "runId": run_id,
        "recordCount": len(records),
        "artifacts": digests(folder),
    }
    assert [record["logicalSequence"] for record in records] == list(range(len(records)))
    always = {"runId", "eventId", "logicalSequence", "elapsedNanos", "observedAt", "producer"}
    assert set(records[0]) == always | {"event"}
    assert set().union(*records) == always | {"event", "causationId", "correlationId"}
    own = {"_tag": "tests.noted/v1", "text": "hello\n\u2028 é", "labels": []}
    assert own in [record["event"] for record in records]


def test_every_run_gets_a_new_folder(folder):
    again = run(program, {"ledger_directory": folder.parent, **OPTIONS}, echo=echo).ledger.path
    assert again != folder
    assert (again / "records.ndjson").read_bytes() == (folder / "records.ndjson").read_bytes()


def test_streams_are_reusable_and_of_exactly_one_class(folder):
    opened = society.open_ledger(str(folder))
    posts = opened.events(PostSent)
    assert [post.sender for post in posts] == ["agent:probe", "agent:echo"]
    assert [(a.sender, b.sender) for a in posts for b in posts][1] == ("agent:probe", "agent:echo")
    assert len(list(opened.records)) == len(list(opened.records)) == opened.completion.record_count
    with pytest.raises(DefinitionError, match="Subclass is not in"):
        opened.events(type("Subclass", (Noted,), {}))


RECORDS = "records.ndjson"
DAMAGE = {
    "edited": (swap(RECORDS, b"hello", b"jello"), ledger.LedgerDigestError),
    "garbled": (swap(RECORDS, b"hello", b'"\xff'), ledger.LedgerDigestError),
    "manifest edited": (swap("manifest.json", b"smoke", b"other"), ledger.LedgerDigestError),
    "cut at a line": (lambda f: change_lines(f, lambda lines: lines[:-2]), ledger.LedgerCountError),
    "cut in a line": (lambda f: change(f / RECORDS, lambda d: d[:-9]), ledger.LedgerCountError),
    "emptied": (lambda f: change(f / RECORDS, lambda d: b""), ledger.LedgerCountError),
    "reordered": (
        lambda f: change_lines(f, lambda lines: [lines[0], lines[2], lines[1], *lines[3:]]),
        ledger.LedgerSequenceError,
    ),
    "a record removed": (
        lambda f: change_lines(f, lambda lines: lines[:3] + lines[4:]),
        ledger.LedgerSequenceError,
    ),
    "never completed": (lambda f: (f / "completion.json").unlink(), ledger.LedgerIncompleteError),
    "another run's end": (swap("completion.json", b"run_", b"run_0"), ledger.LedgerIdentityError),
    "newer": (swap("manifest.json", b'Version": 1', b'Version": 2'), ledger.LedgerFormatError),
    "manifest broken": (swap("manifest.json", b"{", b"["), ledger.LedgerFormatError),
    "no records": (lambda f: (f / RECORDS).unlink(), ledger.LedgerStorageError),
    "no manifest": (lambda f: (f / "manifest.json").unlink(), ledger.LedgerStorageError),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_each_kind_of_damage_has_its_own_error(folder, kind):
    damage, error = DAMAGE[kind]
    damage(folder)
    with pytest.raises(ledger.LedgerError, match=folder.name) as caught:
        society.open_ledger(folder)
    assert caught.type is error


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        (b'"runId":"run_', b'"runId":"other_', ledger.LedgerIdentityError),
        (b':3","logical', b':2","logical', ledger.LedgerIdentityError),
        (b'"role":"message"', b'"role":5', ledger.LedgerSchemaError),
        (b'"labels":[]', b'"labels":7', ledger.LedgerSchemaError),
        (b"tests.noted/v1", b"tests.other/v1", ledger.LedgerSchemaError),
        (b'"producer"', b'"produce"', ledger.LedgerSchemaError),
    ],
)
def test_matching_digests_do_not_excuse_wrong_ids_or_events(folder, old, new, error):
    swap(RECORDS, old, new)(folder)
    reseal(folder)
    with pytest.raises(error, match=r"line \d+"):
        society.open_ledger(folder)


def test_another_definition_or_catalog_is_refused(folder):
    with pytest.raises(ledger.LedgerDefinitionError, match=r"'tests\.society/v1', not by"):
        Simulator.define("tests.society/v2", EventCatalog(Noted)).open_ledger(folder)
    with pytest.raises(ledger.LedgerCatalogError, match=r"tests\.noted/v1"):
        Simulator.define("tests.society/v1").open_ledger(folder)
    changed = msgspec.defstruct("Noted", [("text", int)], tag="tests.noted/v1")
    with pytest.raises(ledger.LedgerSchemaError):
        Simulator.define("tests.society/v1", EventCatalog(changed)).open_ledger(folder)


def test_a_ledger_outlives_changes_in_the_core_events(folder):
    swap("manifest.json", b'"moltzap.firewall-decided/v1",', b"")(folder)
    for name in ("manifest.json", RECORDS):
        swap(name, b"moltzap.run-ended/v1", b"moltzap.yet-unknown/v1")(folder)
    reseal(folder)
    assert list(society.open_ledger(folder).records)[-1].event == {"_tag": "moltzap.yet-unknown/v1"}


def test_the_manifest_can_be_read_alone(folder):
    (folder / RECORDS).unlink()
    (folder / "completion.json").unlink()
    assert ledger.read_ledger_manifest(folder).metadata == {"case": "echo"}


def test_opening_and_reading_take_constant_memory(tmp_path):
    async def wordy(run):
        for _ in range(2000):
            run.events.emit(Noted("x" * 2000))

    result = run(wordy, {"ledger_directory": tmp_path})
    tracemalloc.start()
    opened = society.open_ledger(result.ledger)
    counts = sum(1 for _ in opened.events(Noted)), sum(1 for _ in opened.records)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert counts == (2000, result.completion.record_count)
    assert peak < 500_000


class SmallStorage(ledger.MemoryStorage):
    """A storage of the user's own, with little room."""

    def append(self, name, file, data):
        if len(data) > 10_000:
            raise OSError(28, "No space left on device")
        super().append(name, file, data)


def test_trouble_with_the_ledger_raises_from_run_and_cannot_be_swallowed(tmp_path):
    async def careless(run):
        try:
            run.events.emit(Noted("x" * 300_000))
        except Exception:
            return "swallowed"

    storage = SmallStorage()
    assert run(program, {"storage": storage}, echo=echo).ledger.storage is storage
    with pytest.raises(ledger.LedgerStorageError, match="No space left"):
        run(careless, {"storage": storage})
    (tmp_path / "file").touch()
    with pytest.raises(ledger.LedgerStorageError, match="cannot create the ledger"):
        run(careless, {"ledger_directory": tmp_path / "file"})
