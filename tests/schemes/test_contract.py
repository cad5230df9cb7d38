"""One contract for every scheme, and the node's hold on all of them."""

from dataclasses import replace

import numpy as np
import pytest

from bitlogit.data.designs import Design
from bitlogit.data.synthetic import Experiment, site_name
from bitlogit.engine.job import Job
from bitlogit.engine.local import LocalTransport
from bitlogit.engine.responder import Responder
from bitlogit.engine.run import run_job
from bitlogit.errors import ProtocolError
from bitlogit.glm.logistic import Chunk
from bitlogit.protocol import Kind
from bitlogit.schemes import SCHEMES, load_scheme
from bitlogit.schemes.options import Options

BITS, ROWS = 5, 6001
EXPERIMENT = Experiment(Design("class-conditional", 6), ROWS, signal=1, workers=2)


class RecordingTransport(LocalTransport):
    def __init__(self, shards):
        super().__init__({site_name(site): shard for site, shard in enumerate(shards)})
        self.heard = []

    def ask(self, request):
        for frame in super().ask(request):
            self.heard.append((request, frame))
            yield frame


class ScaledRows:
    def __init__(self, shard, factor):
        self.shard, self.factor = shard, np.float32(factor)

    def open(self, request, site):
        return self

    def __len__(self):
        return len(self.shard)

    def read(self, span):
        features, labels = self.shard.read(span)
        return features * self.factor, labels

    def scan(self, span):
        yield Chunk.of(*self.read(span))


def run(name, seed=0):
    transport = RecordingTransport(EXPERIMENT.drawn_shards(seed))
    bits = None if load_scheme(name).least_bits is None else BITS
    return run_job(Job(Options(name, bits), EXPERIMENT, seed), transport), transport.heard


@pytest.mark.parametrize("name", SCHEMES)
@pytest.mark.slow
def test_the_ledger_counts_the_bytes_and_the_seed_fixes_them(name):
    result, heard = run(name)
    uplink = result["uplink"]
    assert uplink["message_bits"] + uplink["summary_bits"] == sum(frame.bits for _, frame in heard)
    assert all(0 <= 8 * len(frame.payload) - frame.bits < 8 for _, frame in heard)
    if result["bits"]:
        assert (uplink["messages"], uplink["message_bits"], uplink["summary_bits"]) == (ROWS, BITS * ROWS, 0)
    assert [frame for _, frame in run(name)[1]] == [frame for _, frame in heard]
    assert [frame for _, frame in run(name, seed=1)[1]] != [frame for _, frame in heard]


@pytest.mark.parametrize("name", SCHEMES)
@pytest.mark.slow
def test_estimates_centre_on_the_truth(name):
    scores, slants = [], []
    for result, _ in (run(name, seed) for seed in range(12)):
        truth = np.array(result["truth"]["theta"])
        estimates, errors = np.array(
            [[entry["estimate"], entry["std_error"]] for entry in result["coefficients"]]
        ).T
        scores.append((estimates - truth) / errors)
        slants.append(scores[-1] @ truth)  # shrinkage would show here, and θ has length 1
    assert abs(np.mean(slants)) < 4 / np.sqrt(len(slants))
    assert abs(np.mean(np.square(scores)) - 1) < 4 * np.sqrt(2 / np.size(scores))


@pytest.mark.parametrize("name", SCHEMES)
@pytest.mark.parametrize("factor", [0, 1e6], ids=["zero", "huge"])
def test_zero_and_huge_rows_still_make_a_valid_frame(name, factor):
    request, frame = run(name)[1][-1]
    shard = ScaledRows(EXPERIMENT.drawn_shards(0)[frame.site], factor)
    answer = next(Responder(shard).answer(request, frame.site))
    request.check(answer)
    assert answer.bits == frame.bits or request.budget.kind is not Kind.STRICT


def test_a_row_answers_one_request_only():
    request, frame = run("score")[1][-1]
    responder = Responder(EXPERIMENT.drawn_shards(0)[frame.site])
    assert (
        list(responder.answer(request, frame.site)) == list(responder.answer(request, frame.site)) == [frame]
    )
    moved = {**request.state, "theta": request.state["theta"] + 1}
    for other in (replace(request, state=moved), replace(request, seed=1, spans={frame.site: range(1)})):
        with pytest.raises(ProtocolError, match="second message"):
            responder.answer(other, frame.site)
