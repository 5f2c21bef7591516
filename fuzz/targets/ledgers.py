"""A ledger's files, parted by a zero byte. One that opens must also be read and shown.

The first byte says how much is made right here, so that the fuzzer gets past the digests:
nothing, the completion, or all but the events, which are then given a line each.
"""

import hashlib
import json

import moltzap_proto as proto
from moltzap_sim import Crash, Simulator, handler_runtime
from moltzap_sim.ledger import LedgerError, LedgerRef, MemoryStorage
from moltzap_sim.ledger.format import COMPLETION, MANIFEST, RECORDS, event_id
from moltzap_sim.ledger.reading import Ledger, open_ledger
from moltzap_sim.timeline.page import render_page
from moltzap_sim.timeline.summaries import lines


def _real_files() -> list[bytes]:
    async def program(run):
        probe = await run.network.endpoint("probe")
        await probe.multicast("agent:echo", "hello")
        await probe.receive()
        await probe.send(proto.SendInput("agent:echo", "?", proto.Collective("gather", 1, form)))
        await probe.receive()

    form = {"type": "object", "properties": {}}
    society = Simulator.define("fuzz.ledger/v1")
    roster = society.agents(echo=handler_runtime(lambda message: message.content))
    ref = society.run(roster, program, faults=[Crash("echo", at=0.5, lasts=0.1)]).ledger
    return [ref.storage.open(ref.name, name).read() for name in (MANIFEST, RECORDS, COMPLETION)]


_FILES = _real_files()
_RUN_ID = json.loads(_FILES[0])["runId"]


def run(data: bytes) -> Ledger | None:
    mended, data = data[0] % 3 if data else 0, data[1:]
    manifest, records, completion = [*data.split(b"\0", 2), b"", b""][:3]
    if mended == 2:
        manifest, records = _FILES[0], b"".join(map(_record, enumerate(data.splitlines())))
    if mended:
        files = {"manifest": manifest, "records": records}
        digests = {name: hashlib.sha256(file).hexdigest() for name, file in files.items()}
        facts = {"recordCount": records.count(b"\n"), "artifacts": digests}
        completion = json.dumps(json.loads(_FILES[2]) | facts).encode()
    storage = MemoryStorage()
    ref = LedgerRef(storage, storage.create(_RUN_ID))
    for name, file in ((MANIFEST, manifest), (RECORDS, records), (COMPLETION, completion)):
        storage.append(ref.name, name, file)
    try:
        ledger = open_ledger(ref)
    except LedgerError as error:
        str(error).encode()
        return None
    assert sum(1 for _ in ledger.records) == ledger.completion.record_count
    "".join([*lines(ledger), render_page(ledger)]).encode()
    return ledger


def _record(numbered: tuple[int, bytes]) -> bytes:
    number, event = numbered
    place = {"runId": _RUN_ID, "eventId": event_id(_RUN_ID, number), "logicalSequence": number}
    place |= {"elapsedNanos": number, "observedAt": number, "producer": "agent:echo"}
    return b'%s,"event":%s}\n' % (json.dumps(place).encode()[:-1], event)


def samples() -> list[bytes]:
    records = _FILES[1].splitlines(keepends=True)
    events = [json.dumps(json.loads(line)["event"]).encode() for line in records]
    return [
        b"\0" + b"\0".join(_FILES),
        b"\1" + _FILES[0] + b"\0" + b"".join(records[:2]),
        b"\2" + b"\n".join(events),
        *(b"\2" + event for event in events),
    ]
