import numpy as np

from bitlogit.data.designs import Design
from bitlogit.data.synthetic import Experiment, site_name
from bitlogit.engine.job import Job
from bitlogit.engine.local import LocalTransport, simulate
from bitlogit.schemes.options import Options

PAPER = Design("class-conditional", 28)


def make_job(scheme, design, bits, rows, signal=0.5, seed=0, workers=2, **options):
    return Job(Options(scheme, bits, **options), Experiment(design, rows, signal, workers), seed)


def run(*arguments, **options):
    return simulate(make_job(*arguments, **options))


def repeat(times, *arguments, **options):
    return [run(*arguments, seed=seed, **options) for seed in range(times)]


def column(result, key):
    return np.array([coefficient[key] for coefficient in result["coefficients"]])


def squared(results, part="truth"):
    return np.array([result[part]["squared_error"] for result in results])


def z_scores(result):
    return (column(result, "estimate") - result["truth"]["theta"]) / column(result, "std_error")


def assert_mean_is(samples, expected, slack=0.0):
    standard_error = np.std(samples, axis=0, ddof=1) / np.sqrt(len(samples))
    assert np.all(np.abs(np.mean(samples, axis=0) - expected) <= 4 * standard_error + slack)


class LosingLink(LocalTransport):
    """Loses site 0 after its first frame."""

    def __init__(self, job):
        shards = job.data.drawn_shards(job.seed)
        super().__init__({site_name(site): shard for site, shard in enumerate(shards)})

    def ask(self, request):
        for frame in super().ask(request):
            yield frame
            self.lost.add(0)
