"""A simulated run that keeps its requests, and the information that its encoder keeps."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from bitlogit.bounds.information import Information, kept_information
from bitlogit.data.synthetic import Experiment, site_name
from bitlogit.engine.job import Job, check_job
from bitlogit.engine.local import LocalTransport
from bitlogit.engine.policy import Policy
from bitlogit.engine.run import blind_task
from bitlogit.errors import InputError
from bitlogit.protocol import Frame, Request
from bitlogit.schemes import Fit, load_scheme
from bitlogit.schemes.options import Options

MAX_ROWS = 10**6
"""Of the simulated run that supplies a request."""


class Exchange(NamedTuple):
    request: Request
    frames: list[Frame]


class Recorder(LocalTransport):
    def __init__(self, job: Job) -> None:
        shards = job.data.drawn_shards(job.seed)
        super().__init__({site_name(site): shard for site, shard in enumerate(shards)}, Policy(1, 0))
        self.exchanges: list[Exchange] = []

    def ask(self, request: Request) -> Iterator[Frame]:
        self.exchanges.append(exchange := Exchange(request, []))
        for frame in super().ask(request):
            exchange.frames.append(frame)
            yield frame


def measure_information(options: Options, experiment: Experiment, seed: int = 0) -> Information:
    """At the θ that this seed draws. With feedback, it is that of the largest round."""
    job = Job(options, replace(experiment, rows=min(experiment.rows, MAX_ROWS), workers=1), seed)
    check_job(job)

    def rehearse() -> tuple[Request, Fit]:
        transport = Recorder(job)
        model = job.data.model(transport, job.public_seed, options.l2)
        fit = load_scheme(options.scheme).estimate(blind_task(job, model, transport, lambda *_: None))
        requests = [request for request, _ in transport.exchanges if request.budget.kind.spends_rows]
        if not requests:
            raise InputError(f"The {options.scheme} scheme sends no k-bit messages. Choose another `scheme`.")
        return max(reversed(requests), key=lambda request: len(request.spans[0])), fit

    return kept_information(options, replace(experiment, workers=1).drawn_shards(seed)[0], rehearse, seed)
