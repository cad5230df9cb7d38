"""Measuring the information that a scheme's encoder keeps, on a request from a simulated run."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from bitlogit.bounds.information import Information, kept_information
from bitlogit.data.synthetic import Experiment, site_name
from bitlogit.engine.job import Job, check_job
from bitlogit.engine.local import LocalTransport
from bitlogit.engine.run import blind_task
from bitlogit.errors import InputError
from bitlogit.protocol import Frame, Request, Shard
from bitlogit.schemes import Fit, load_scheme
from bitlogit.schemes.options import Options

MAX_ROWS = 10**6
"""Of the simulated run that supplies a request."""


class _Recorder(LocalTransport):
    """Keeps the request that the most rows answered."""

    def __init__(self, shards: Mapping[str, Shard]) -> None:
        super().__init__(shards)
        self.request: Request | None = None
        self._most = 0

    def ask(self, request: Request) -> Iterator[Frame]:
        rows = sum(map(len, request.spans.values()))
        if request.budget.kind.spends_rows and rows >= self._most:
            self.request, self._most = request, rows
        return super().ask(request)


def measure_information(options: Options, experiment: Experiment, seed: int = 0) -> Information:
    """At the θ that this seed draws. With feedback, it is that of the largest round."""
    job = Job(options, replace(experiment, rows=min(experiment.rows, MAX_ROWS), workers=1), seed)
    check_job(job)

    def rehearse() -> tuple[Request, Fit]:
        transport = _Recorder({site_name(0): job.data.drawn_shards(seed)[0]})
        model = job.data.model(transport, job.public_seed, options.l2)
        fit = load_scheme(options.scheme).estimate(blind_task(job, model, transport, lambda *_: None))
        if transport.request is None:
            raise InputError(f"The {options.scheme} scheme sends no k-bit messages. Choose another `scheme`.")
        return transport.request, fit

    return kept_information(options, replace(experiment, workers=1).drawn_shards(seed)[0], rehearse, seed)
