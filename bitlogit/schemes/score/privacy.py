"""Private messages from a known design, and PrivUnit's error on the same rows as a yardstick."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from bitlogit.arrays import Floats, sigmoid
from bitlogit.data.designs import Design
from bitlogit.quantisers.base import row_norms
from bitlogit.randomness import derive_seed
from bitlogit.schemes.score.known_laws import DesignLaw
from bitlogit.schemes.score.learning.channel import deal_rounds, write_plan
from bitlogit.schemes.score.learning.codes import choose_codes
from bitlogit.schemes.score.learning.hessian import whitening_frame
from bitlogit.schemes.score.learning.needs import advice
from bitlogit.schemes.score.learning.plan import LOTS, Frame
from bitlogit.schemes.score.learning.response import sphere_cosines
from bitlogit.schemes.score.learning.rounds import PlanRound
from bitlogit.schemes.score.parts import Channel
from bitlogit.schemes.task import Spans, Task

SAMPLE_ROWS = 4096
WHOLE_ROWS = 0.05
"""The share of rows that are too short to be shortened. With none, a few would set every row's weight."""
GROWTH = 1.3


@dataclass(frozen=True)
class Shortening:
    """Weights that make nearly every row's longest score equally long, since the longest sets the noise.

    A design's model is true, so weights that take no label leave the score's mean zero at the true θ.
    """

    frame: Frame
    reach: float
    undo: Floats  # (dim, dim): makes up for the weights, in the whitened score's slope
    mean_length: float  # of a weighted score, over the reach

    @classmethod
    def of(cls, design: Design, theta: Floats, hessian: Floats, seed: int) -> Self:
        features = design.draw(theta, max(SAMPLE_ROWS, 32 * design.dim), derive_seed(seed, "sample"))[0]
        frame, chances = whitening_frame(hessian, intercept=False), sigmoid(features @ theta)
        vectors, curvatures = features * frame.scales @ frame.mixing, chances * (1 - chances)
        longest = np.maximum(chances, 1 - chances) * row_norms(vectors)
        reach = float(np.quantile(longest, WHOLE_ROWS))
        weighted = curvatures * reach / np.maximum(longest, reach)
        undo = np.linalg.solve((vectors.T * weighted) @ vectors, (vectors.T * curvatures) @ vectors).T
        return cls(frame, reach, undo, float(np.mean(2 * weighted * row_norms(vectors))) / reach)

    def covariance(self, hessian: Floats, noise: float, rows: int) -> Floats:
        """Of θ, if a decoded score has the mean square `noise`·reach², evenly in every direction."""
        response = np.linalg.solve(hessian, self.frame.unwhitening @ self.undo)
        covariance: Floats = response @ response.T * noise * self.reach**2 / len(hessian) / rows
        return covariance


class PrivateChannel(Channel):
    def __init__(self, task: Task, design: Design) -> None:
        budget, self._task, self._design = task.options.budget, task, design
        (self._code,) = choose_codes(task.dim, (), budget.bits, budget.epsilon).scores
        self.rounds: list[PlanRound] = []
        self.inflation = self._code.noise() / task.dim
        self.schedule = deal_rounds(task, self._code.noise() / 2, GROWTH)

    def ask(self, theta: Floats, hessian: Floats, spans: Spans) -> None:
        shortening = Shortening.of(self._design, theta, hessian, self._task.seed)
        query = write_plan(theta, shortening.frame, [self._code], [range(LOTS)], [shortening.reach])
        self.rounds.append(round_ := PlanRound(self._task, query.plan, [self._code], shortening.undo))
        self._task.listen(query, spans, round_.receive)

    def remedy(self, rows: float) -> str:
        return advice(self._task, rows, lambda codes: codes.score_noise())


def privunit_cap(dim: int, epsilon: float) -> tuple[float, float, float]:
    """PrivUnit's best cap: its least cosine, the chance of drawing from it alone, and the mean cosine sent.

    Bhowmick, Duchi, Freudiger, Kapor and Rogers (2018). Otherwise the draw is from the whole sphere.
    """
    cosines, masses = sphere_cosines(dim)
    caps, moments = (np.cumsum(part[::-1])[::-1] / 2 for part in (masses, masses * cosines))
    candours = caps / (caps + 1 / math.expm1(epsilon))
    best = int(np.argmax(candours * moments / caps))
    return float(cosines[best]), float(candours[best]), float(candours[best] * moments[best] / caps[best])


def privunit_error(design: Design, theta: Floats, rows: int, epsilon: float) -> Floats:
    """E[(θ̂ − θ)(θ̂ − θ)ᵀ] for large n, if each row sent its shortened score through PrivUnit, as floats."""
    hessian = DesignLaw(design, 0).hessian(theta, final=True)
    noise = privunit_cap(design.dim, epsilon)[2] ** -2
    return Shortening.of(design, theta, hessian, 0).covariance(hessian, noise, rows)
