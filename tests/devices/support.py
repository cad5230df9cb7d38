"""What the tests of devices share: rows, a coordinator in a thread, and a mock that says what it is told."""

import json
import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import grpc
import numpy as np

from bitlogit.arrays import sigmoid
from bitlogit.data.spec import TableSpec
from bitlogit.device import RunEnded, Sender, row_key
from bitlogit.engine.job import Job
from bitlogit.journal.invite import Invite
from bitlogit.schemes.options import Options
from bitlogit_coordinator.fleet.coordinator import FleetCoordinator
from bitlogit_coordinator.folder import open_journal
from bitlogit_coordinator.hosting import Hosting
from bitlogit_coordinator.live import WaitLimits
from bitlogit_coordinator.settings import Settings
from bitlogit_proto import device_pb2 as wire
from bitlogit_proto.channels import open_channel
from bitlogit_proto.device_wire import SERVICE

ROOT = Path(__file__).parents[2]
SCHEMA = """label = "y"
classes = ["0", "1"]
[columns]
a = { range = [-8, 8], scale = 1 }
b = { range = [-8, 8], scale = 1 }
"""
THETA = np.array([-0.5, 1.0, -0.5])


def draw_rows(count, seed=0):
    generator = np.random.default_rng(seed)
    features = np.column_stack([np.ones(count), generator.standard_normal((count, 2))]).astype(np.float32)
    return features, (generator.random(count) < sigmoid(features @ THETA)).astype(np.float32)


def worst_error(result):
    """Over the coefficients, in their own standard errors."""
    pairs = zip(result["coefficients"], THETA, strict=True)
    return max(abs(entry["estimate"] - truth) / entry["std_error"] for entry, truth in pairs)


class Fleet:
    """A live coordinator in a thread, on a clock that a test can move past its deadline."""

    def __init__(self, folder, devices, bits=8, epsilon=None):
        job = Job(Options("score", bits, epsilon=epsilon), TableSpec(schema=SCHEMA))
        self._folder, self._settings, self._skipped = folder, Settings.of(job, 1, devices=devices), 0

    def __enter__(self):
        self._stack = stack = ExitStack()
        clock = SimpleNamespace(monotonic=lambda: time.monotonic() + self._skipped, sleep=time.sleep)
        stack.enter_context(patch("bitlogit_coordinator.fleet.live.time", clock))
        journal = stack.enter_context(open_journal(self._folder, self._settings))
        coordinator = FleetCoordinator(journal, self._settings, Hosting(), log=lambda line: None)
        self.invite = coordinator.invites[0]
        self.future = stack.enter_context(ThreadPoolExecutor(1)).submit(
            coordinator.run, WaitLimits(10**6, 1), None
        )
        return self

    def __exit__(self, *_):
        self._skipped = math.inf
        self._stack.close()

    def at_deadline(self):
        self._skipped = math.inf
        return self.future.result(60)


def send_rows(folder, features, labels, first=0):
    """In order, until the run ends."""
    with closing(Sender(folder / "invite", folder / "state", 30)) as sender, suppress(RunEnded):
        for start in range(0, len(labels), 100):
            rows = slice(start, start + 100)
            keys = [row_key(b"%d" % (first + row)) for row in range(len(labels))[rows]]
            sender.deliver(keys, features[rows], labels[rows])


@contextmanager
def calling(invite):
    """Fetch and Send, through the protobuf library's own code for device.proto."""
    with open_channel(invite) as channel:
        fetch = channel.unary_unary(
            f"/{SERVICE}/Fetch", wire.Greeting.SerializeToString, wire.Offer.FromString
        )
        send = channel.unary_unary(f"/{SERVICE}/Send")
        yield (
            lambda token=invite.token: fetch(wire.Greeting(token=token), timeout=30),
            lambda ticket, message: send(
                wire.Answer(ticket=ticket, message=message).SerializeToString(), timeout=30
            ),
        )


class Mock:
    """A coordinator that makes one offer to all, notes each Answer, and fails as often as it is told to."""

    def __init__(self, folder, terms, offer):
        self.offer, self.fetches, self.answers, self.faults = offer, 0, [], []
        self.invite, self._server = folder / "invite", grpc.server(ThreadPoolExecutor(4))
        calls = {"Fetch": self._fetch, "Send": self._send}
        handlers = {name: grpc.unary_unary_rpc_method_handler(call) for name, call in calls.items()}
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, handlers)])
        port = self._server.add_insecure_port("127.0.0.1:0")
        Invite("run", f"127.0.0.1:{port}", "token", role="device", terms=terms).write(self.invite)
        self._server.start()

    def close(self):
        self._server.stop(0).wait()

    def _fetch(self, call, context):
        assert wire.Greeting.FromString(call).token == "token"
        self.fetches += 1
        return self.offer.SerializeToString()

    def _send(self, call, context):
        self.answers.append(wire.Answer.FromString(call))
        if self.faults:
            context.abort(self.faults.pop(), "as told")
        return b""


def golden_vectors():
    return json.loads((ROOT / "docs/device-vectors.json").read_text())


def offer_of(vectors, case):
    fields = {"ticket": case["ticket"], **vectors["offer"]}
    return wire.Offer(**{name: bytes.fromhex(text) for name, text in fields.items()})
