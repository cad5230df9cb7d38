"""Prints the CPU seconds of a node's encoding and of one matrix product: encoding.py ROWS REPEATS SEED.

The requests of a real `score` run are answered again from rows in memory. So the time covers all that a node
does between a request and its packed frames, in every round, and leaves out the drawing of the rows.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks.speed.processes import interleaved
from bitlogit.arrays import Floats
from bitlogit.data.designs import Design
from bitlogit.data.synthetic import Experiment
from bitlogit.engine.job import Job
from bitlogit.engine.local import LocalTransport
from bitlogit.engine.responder import Responder
from bitlogit.engine.run import run_job
from bitlogit.protocol import Frame, Request
from bitlogit.schemes.options import Options

DIM, BITS, PRODUCT_COLUMNS = 64, 8, 128


@dataclass
class HeldRows:
    features: Floats
    labels: Floats

    def open(self, request: Request, site: int) -> "HeldRows":
        return self

    def __len__(self) -> int:
        return len(self.labels)

    def read(self, span: range) -> tuple[Floats, Floats]:
        return self.features[span.start : span.stop], self.labels[span.start : span.stop]


class RecordingTransport(LocalTransport):
    def __init__(self, rows: HeldRows) -> None:
        super().__init__({"node": rows})
        self.requests: list[Request] = []

    def ask(self, request: Request) -> Iterator[Frame]:
        self.requests.append(request)
        return super().ask(request)


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def main(rows: int, repeats: int, seed: int) -> None:
    experiment = Experiment(Design("gaussian", DIM), rows, signal=1.0, workers=1)
    held = HeldRows(*experiment.drawn_shards(seed)[0].read(range(rows)))
    transport = RecordingTransport(held)
    run_job(Job(Options("score", BITS), experiment, seed), transport)

    def encode() -> None:
        responder = Responder(held)
        bits = sum(frame.bits for request in transport.requests for frame in responder.answer(request, 0))
        assert bits == BITS * rows

    matrix = np.random.default_rng(seed).standard_normal((DIM, PRODUCT_COLUMNS), np.float32)
    product = np.ones((rows, PRODUCT_COLUMNS), np.float32)  # touched now, so that no page fault is timed
    contenders = {
        "encoding": lambda: cpu_seconds(encode),
        "product": lambda: cpu_seconds(lambda: np.matmul(held.features, matrix, out=product)),
    }
    print(json.dumps(interleaved(contenders, repeats)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
