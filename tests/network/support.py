"""What the network tests share: waiting, a coordinator in a thread, and a peer that says what it is told."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from bitlogit import randomness
from bitlogit.data.designs import Design
from bitlogit.data.synthetic import Experiment
from bitlogit.engine.job import Job
from bitlogit.errors import BitlogitError
from bitlogit.journal.log import RecordFile
from bitlogit.journal.verify import file_digest
from bitlogit.schemes.options import Options
from bitlogit_coordinator.coordinator import Coordinator
from bitlogit_coordinator.folder import open_journal
from bitlogit_coordinator.hosting import Hosting
from bitlogit_coordinator.journal import Journal
from bitlogit_coordinator.live import WaitLimits
from bitlogit_coordinator.settings import Settings
from bitlogit_node.node import Node
from bitlogit_node.site import NodeSettings
from bitlogit_proto import exchange_pb2 as wire
from bitlogit_proto import journal_pb2 as stored
from bitlogit_proto.messages import VERSION, decode_request
from bitlogit_proto.state import StateReader


def experiment(scheme="grouped", bits=3, rows=1001, workers=1, design="class-conditional", dim=4, **options):
    return Job(Options(scheme, bits, **options), Experiment(Design(design, dim), rows, 0.5, workers))


def until(condition, seconds=60):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "timed out"
        time.sleep(0.01)


def last_line(text):
    assert "Traceback" not in text
    return text.splitlines()[-1]


def recorded(folder):
    """A journal's requests, each with its frames."""
    reader = StateReader()
    with Journal(folder, writable=False) as journal:
        for number in range(1, journal.rounds + 1):
            stored = journal.round(number)
            request = decode_request(stored.terms, stored.spans, reader.read(stored.state))
            yield request, [journal.frame(number, site, index) for site, index in request.frame_order()]


@contextmanager
def serving(folder, job, workers=1, deadline=30, min_workers=None, sites=(), hosting=None):
    """A live coordinator, and the future of its result."""
    settings = Settings.of(job, workers, sites)
    with open_journal(folder, settings) as journal, ThreadPoolExecutor(1) as pool:
        coordinator = Coordinator(
            journal, settings, hosting or Hosting(by_name=bool(sites)), log=lambda line: None
        )
        try:
            yield (
                coordinator,
                pool.submit(coordinator.run, WaitLimits(deadline, min_workers or workers), None),
            )
        finally:
            coordinator.dispatcher.fail(BitlogitError("The test is over."))


def run_node(folder, **settings):
    """An honest node, in this thread."""
    defaults = {"invite": folder / "invite", "state": folder / "state", "deadline": 10}
    Node(NodeSettings(**defaults | settings), log=lambda line: None).run()


def hello(**changes):
    fields = {"version": VERSION, "identity": bytes(8), "randomness": bytes.fromhex(randomness.fingerprint())}
    return wire.Uplink(hello=wire.Hello(**fields | changes))


def send(connection, message):
    connection.await_room()
    connection.send(message if isinstance(message, bytes) else message.SerializeToString())


def forge(folder, change):
    """Rewrite the journal with a sound chain, as someone would who knows the format."""
    path = folder / "journal"
    with closing(RecordFile(path, writable=False)) as file:
        records = [stored.Record.FromString(body) for _, body in file.scan()]
    path.unlink()
    with closing(RecordFile(path, writable=True)) as file:
        for record in records:
            change(record)
            file.append(record.SerializeToString())


def reseal(folder, result):
    """Put another result in the folder, and its digest in the journal."""
    (folder / "result.json").write_text(json.dumps(result))

    def seal(record):
        if record.HasField("end"):
            record.end.files["result.json"] = file_digest(folder / "result.json")

    forge(folder, seal)
