"""Measures locally private fits beside two mechanisms that send floats, with 95% intervals.

    python -m benchmarks.privacy [--runs 40] [--first-seed 50000]

The baselines run in the same estimator, with the same rounds, whitening and weights. The private noise of
bitlogit's own runs comes from the operating system, so no two benchmarks give the same figures.
Exits 1 if a figure misses what is required.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import math
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import optimize, stats

from benchmarks.accuracy import Line, Outcome, synthetic_run
from benchmarks.intervals import mean, ratio
from benchmarks.messages_only import coverage, report
from bitlogit.arrays import Floats, sigmoid
from bitlogit.data.designs import Design
from bitlogit.data.population import Population
from bitlogit.data.source import Columns
from bitlogit.data.synthetic import Experiment
from bitlogit.engine.local import LocalTransport
from bitlogit.quantisers.base import row_norms
from bitlogit.schemes.options import Options
from bitlogit.schemes.score.estimator import fit
from bitlogit.schemes.score.known_laws import DesignLaw
from bitlogit.schemes.score.learning.channel import deal_rounds
from bitlogit.schemes.score.learning.response import sphere_cosines, unit
from bitlogit.schemes.score.parts import Channel
from bitlogit.schemes.score.privacy import GROWTH, Shortening, privunit_cap
from bitlogit.schemes.task import Spans, Task

DESIGN, SIGNAL, ROWS, BITS, DELTA = Design("gaussian", 16), 2, 400_000, 8, 1e-6
EPSILONS = (1, 2, 4, 8)

Mechanism = Callable[[Floats, float, np.random.Generator], Floats]
"""From (rows, dim) vectors in the unit ball, and ε, to private and unbiased ones."""


def gaussian(vectors: Floats, epsilon: float, generator: np.random.Generator) -> Floats:
    """With the least noise that gives (ε, δ) for two vectors 2 apart: Balle and Wang (2018)."""

    def delta(sigma: float) -> float:
        near, far = stats.norm.cdf(np.array([1, -1]) / sigma - epsilon * sigma / 2)
        return float(near - math.exp(epsilon) * far - DELTA)

    sigma = optimize.brentq(delta, 0.01, 1000)
    noised: Floats = vectors + sigma * generator.standard_normal(vectors.shape, np.float32)
    return noised


def privunit(vectors: Floats, epsilon: float, generator: np.random.Generator) -> Floats:
    """With its best cap. A vector is first made a unit one, of either sign, with the same mean."""
    (rows, dim), lengths = vectors.shape, row_norms(vectors)
    least, candour, gain = privunit_cap(dim, epsilon)
    signs = np.where(2 * generator.random(rows) - 1 < lengths, 1, -1)
    return _around(unit(vectors) * signs[:, None], least, generator.random(rows) < candour, generator) / gain


def privunit_with_zero(vectors: Floats, epsilon: float, generator: np.random.Generator) -> Floats:
    """bitlogit's own mechanism with no limit on the bits: a zero as likely as a cap, for short vectors."""
    (rows, dim), lengths = vectors.shape, row_norms(vectors)
    cosines, masses = sphere_cosines(dim)
    caps, moments = (np.cumsum(part[::-1])[::-1] / 2 for part in (masses, masses * cosines))
    candours = caps * math.expm1(epsilon) / (caps * math.exp(epsilon) + 1)
    gains, strays = candours * moments / caps, (1 - candours) / (1 + caps)
    best = int(np.argmin((candours * lengths.mean() + strays) / gains**2))
    lots = generator.random(rows)
    candid = lots < candours[best] * lengths
    sent = candid | (lots > 1 - strays[best])
    return _around(unit(vectors), cosines[best], candid, generator) * (sent / gains[best])[:, None]


def _around(centres: Floats, least: float, in_cap: Floats, generator: np.random.Generator) -> Floats:
    """Uniform on the cap of cosines from `least` up, where `in_cap`, and elsewhere on the whole sphere."""
    cosines, masses = sphere_cosines(centres.shape[1])
    drawn = unit(generator.standard_normal(centres.shape))
    cap = masses * (cosines >= least)
    old = (drawn * centres).sum(axis=1)
    new = np.where(in_cap, generator.choice(cosines, len(centres), p=cap / cap.sum()), old)
    around: Floats = new[:, None] * centres + np.sqrt(1 - new**2)[:, None] * unit(
        drawn - old[:, None] * centres
    )
    return around


@dataclass(frozen=True)
class FloatRound:
    theta: Floats
    rows: float
    score: Floats
    noise: Floats
    covariance: Floats


class FloatChannel(Channel):
    """Draws the rows itself, since no budget of bits can carry these messages."""

    def __init__(self, task: Task, truth: Floats, mechanism: Callable[[Floats], Floats]) -> None:
        self._truth, self._mechanism, self._seed = truth, mechanism, task.seed
        self.rounds: list[FloatRound] = []
        typical = Shortening.of(DESIGN, 0 * truth, DESIGN.covariance / 4, 0)
        energy = float((mechanism(np.full((1000, DESIGN.dim), 0.5 / DESIGN.dim**0.5)) ** 2).sum()) / 1000
        self.inflation = energy * typical.reach**2 / DESIGN.dim
        self.schedule = deal_rounds(task, self.inflation * DESIGN.dim, GROWTH)

    def ask(self, theta: Floats, hessian: Floats, spans: Spans) -> None:
        shortening = Shortening.of(DESIGN, theta, hessian, self._seed)
        features, labels = DESIGN.draw(self._truth, len(spans[0]), 1000 * self._seed + len(self.rounds))
        vectors, chances = (
            features * shortening.frame.scales @ shortening.frame.mixing,
            sigmoid(features @ theta),
        )
        longest = np.maximum(np.maximum(chances, 1 - chances) * row_norms(vectors), shortening.reach)
        scores = vectors * ((labels - chances) / longest)[:, None]
        sent, back = (
            self._mechanism(scores),
            shortening.frame.unwhitening @ shortening.undo * shortening.reach,
        )
        noise, whole = (back @ (part.T @ part) @ back.T for part in (sent - scores, sent))
        self.rounds.append(FloatRound(theta, len(labels), back @ sent.sum(axis=0), noise, whole))


def baseline_run(mechanism: Mechanism, epsilon: float, seed: int) -> Outcome:
    """With the ratio as for `private_run`."""
    truth, generator = DESIGN.draw_theta(SIGNAL, seed), np.random.default_rng([seed, 1])
    columns, options = Columns.numbered(DESIGN.dim), Options("score", BITS)
    task = Task(options, columns, {0: ROWS}, seed, LocalTransport({}), lambda *_: None, DESIGN)
    channel = FloatChannel(task, truth, lambda vectors: mechanism(vectors, epsilon, generator))
    result = fit(task, DesignLaw(DESIGN, seed), channel)
    excess = Population(DESIGN, truth).excess_risk(result.theta)
    return Outcome(excess * 2 * ROWS / DESIGN.dim, np.nan, not result.failure, np.nan)


def private_run(epsilon: float, seed: int) -> Outcome:
    """Its ratio is the excess risk over d/2n."""
    outcome = synthetic_run(Options("score", BITS, epsilon=epsilon), Experiment(DESIGN, ROWS, SIGNAL), seed)
    return outcome._replace(ratio=outcome.ratio / (1 - 4 ** (-BITS / DESIGN.dim)))


def lines(pool: Executor, first: int, count: int) -> Iterator[Line]:
    baselines: list[Mechanism] = [privunit, privunit_with_zero, gaussian]
    for epsilon in EPSILONS:
        runs = [partial(private_run, epsilon), *(partial(baseline_run, each, epsilon) for each in baselines)]
        ours, plain, zeroed, normal = (
            np.array(list(pool.map(run, range(first, first + count)))) for run in runs
        )
        case, targets = f"ε={epsilon}", ((0, 30), (0, 14)) if epsilon == 4 else (None, None)
        yield Line(f"{case}: excess risk over d/2n", mean(ours[:, 0]), *targets, ours)
        yield coverage(case, ours)
        yield Line(
            f"{case}: our error over PrivUnit's", ratio(ours[:, 0], plain[:, 0]), (0, 1.2), (0, 1.05), plain
        )
        yield Line(
            f"{case}: the same, if PrivUnit may send zero", ratio(ours[:, 0], zeroed[:, 0]), runs=zeroed
        )
        figure = ratio(normal[:, 0], ours[:, 0])
        yield Line(f"{case}: the Gaussian mechanism's over ours", figure, (5, np.inf), (10, np.inf), normal)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=40, help="for each mechanism and ε")
    parser.add_argument("--first-seed", type=int, default=50_000)
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        return report("Local privacy", lines(pool, arguments.first_seed, arguments.runs))


if __name__ == "__main__":
    sys.exit(main())
