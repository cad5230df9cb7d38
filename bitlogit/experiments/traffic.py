"""The serialised bytes that a synthetic run will take, counted from the scheme's own requests and answers.

The budget fixes the bytes of the row messages. All else hardly depends on the rows, so it is counted on a
rehearsal: the same run on fewer rows, with more bits for each so that they say as much.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from bitlogit.bounds.minimax import kept_share
from bitlogit.data.synthetic import Experiment
from bitlogit.engine.job import Job
from bitlogit.engine.run import run_job
from bitlogit.experiments.rehearsal import Exchange, Recorder
from bitlogit.protocol.query import NAME
from bitlogit.schemes.moment import SignedRow
from bitlogit.schemes.options import Options

REHEARSED_VALUES = 2**22
"""Rows × dim that take about a third of a second."""
LEAST_ROWS_A_COLUMN = 24
MOST_SITES = 2
MIXED_REHEARSALS = 16
"""Where noise picks each round's code, one run's downlink can be a few times that of another."""


class Traffic(NamedTuple):
    """In bytes."""

    uplink: int
    downlink: int


Meter = Callable[[Job, Sequence[Exchange]], Traffic]
"""What the wire takes for the first site's part in a run."""


def expected_traffic(options: Options, experiment: Experiment, meter: Meter) -> Traffic:
    """Over all nodes, and a mean over runs."""
    dim, sites = experiment.design.dim, min(experiment.workers, MOST_SITES)
    rows = max(REHEARSED_VALUES // max(dim, 32), LEAST_ROWS_A_COLUMN * dim)
    rows = min(rows, experiment.rows if options.bits else experiment.rows * sites // experiment.workers)

    def rehearse(rows: int, seed: int) -> tuple[Traffic, bool]:
        rehearsed = replace(options, bits=_rehearsed_bits(options, dim, experiment.rows / rows))
        return _rehearse(Job(rehearsed, replace(experiment, rows=rows, workers=sites), seed), meter)

    first, varies = rehearse(rows, 0)
    overheads = [first]
    if varies:  # fewer rows would make the choice noisier, so the same work goes into fewer, longer runs
        longer = min(experiment.rows, MIXED_REHEARSALS * rows)
        overheads = [rehearse(longer, seed)[0] for seed in range(MIXED_REHEARSALS * rows // longer)]
    uplink, downlink = (experiment.workers * sum(way) // len(way) for way in zip(*overheads, strict=True))
    planned = options.budget.messages(experiment.rows) * options.budget.bits // 8 if options.bits else 0
    return Traffic(uplink + planned, downlink)


def _rehearse(job: Job, meter: Meter) -> tuple[Traffic, bool]:
    """The first site's bytes but for its row messages, and whether noise picks the codes of those."""
    recorder = Recorder(job)
    run_job(job, recorder)
    exchanges = [exchange for exchange in recorder.exchanges if 0 in exchange.request.spans]
    uplink, downlink = meter(job, exchanges)
    rounds = [exchange for exchange in exchanges if exchange.request.budget.kind.spends_rows]
    messages = sum(len(frame.payload) for _, frames in rounds for frame in frames if frame.site == 0)
    # Even if every round has asked for signs, another seed's may not.
    has_signs = any(request.state.get(NAME) == SignedRow.__name__ for request, _ in rounds)
    return Traffic(uplink - messages, downlink), has_signs and len(rounds) > 1


def _rehearsed_bits(options: Options, dim: int, shrinkage: float) -> int | None:
    """Enough to keep `shrinkage` times the information, up to a bit a column. Few columns settle anyway."""
    if options.bits is None or dim <= 64:
        return options.bits
    wanted = shrinkage * kept_share(dim, options.bits)
    return next(
        (bits for bits in range(options.bits, dim) if kept_share(dim, bits) >= wanted), max(dim, options.bits)
    )
