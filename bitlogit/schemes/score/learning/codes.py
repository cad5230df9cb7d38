"""How the k bits are laid out: which levels are named, which questions there are, and the code of each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bitlogit.quantisers.privacy import MOST_PRIVATE_BITS, candour
from bitlogit.schemes.score.learning.ladders import Ladder, LengthLaw, best_ladder, gains
from bitlogit.schemes.score.learning.plan import (
    MOST_FACTORS,
    MOST_WIDTH,
    STAGE_AXES,
    STAGE_BITS,
    Subject,
    coded_columns,
)
from bitlogit.schemes.score.learning.response import response

LEAST_BITS = 2
"""A zero, and a word with either sign."""
LEAST_LADDER_BITS = 4
"""With fewer there is one rung, as there is under privacy, and long rows get less weight."""
MOST_CELLS = 4096
"""Combinations of named levels. The coordinator keeps a row of the model matrix for each."""
NAMING_COST = 0.03
"""The share of the noise that naming a factor must save, to pay for its own questions on the Hessian."""
MOST_SEARCHED_AXES, MOST_STAGES = 256, 32
"""They bound the work of a device."""
PLAIN_REACH, LADDER_REACH = 1.5, 8.0
"""The top rung over a long row's ‖u‖, with one rung and with a ladder. On real tables a plain reach of 1
shortened enough rows to move the estimate by several standard errors."""
EVEN_REACH = 0.62
"""Where the model is true. It shortens about half the rows, and saves a tenth of the noise at 8 bits."""
MOST_LEVERAGE = 0.05
"""The share of a direction's curvature so far that one row may carry. Longer rows need more answers."""
USUAL_CURVATURE = 0.15
"""The mean of h at a signal of 2. It stands in until messages show the real one."""
USUAL_PRIVATE_LENGTH = 0.35
"""A score's mean length over the one rung: 0.44 on a design at a signal of 2, and about 0.2 on tables."""


@dataclass(eq=False)
class Code:
    """All that lasts of a question from round to round."""

    subject: Subject
    dim: int  # of its vector
    start: int
    width: int
    stages: int = 0
    factors: tuple[int, ...] = ()
    cells: int = 1
    levels: int = 1  # the coordinates that its named levels span
    favoured: int = 1
    candour: float = 1.0  # the chance that a message is one of its row's favourites
    one_rung: bool = False
    evened: bool = False  # whether most scores are shortened to one length, which only a true model allows

    def __post_init__(self) -> None:
        self._ladder: Ladder | None = None
        mean = {
            Subject.SCORE: 0.6 * self.dim**0.5,
            Subject.MEAN: 0.35 * self.dim**0.5,
            Subject.SQUARE: self.dim,
        }
        self.widening = 1.0  # of a single rung, where the rows are so many that a bias would show
        self.curvature = USUAL_CURVATURE
        self.top = self._top(math.inf)
        self.law = LengthLaw.guess(2 * mean.get(self.subject, 0.17) / self.top)

    @property
    def axes(self) -> int:
        """For each cell, over all its rungs."""
        return int((2**self.width - self.favoured) // (self.cells * self.subject.signs))

    def aim(self, curvature: float, rows: float) -> None:
        """Set the top rung, given the mean of h and the rows heard by the end of the round."""
        earlier, self.curvature = self.top, curvature
        self.top = self._top(rows)
        self.expect(self.law.scaled(earlier / self.top))

    def expect(self, law: LengthLaw) -> None:
        self.law, self._ladder = law, None

    def _top(self, rows: float) -> float:
        # ‖u‖² is about a chi-square over the mean of h. This is two deviations above its mean.
        long = (self.dim + 2 * math.sqrt(2 * self.dim)) / self.curvature
        square = long * (PLAIN_REACH * self.widening) ** 2
        if not self.one_rung:
            square = min(max(4 * MOST_LEVERAGE * rows, square), long * LADDER_REACH**2)
        match self.subject:
            case Subject.SCORE:
                return EVEN_REACH * math.sqrt(long) if self.evened else math.sqrt(square)
            case Subject.SQUARE:
                return square / 4  # h·‖u‖² at the reach, for p = ½
            case Subject.MEAN:  # longer ones are cut, which only makes a level's mean a robust one
                return math.sqrt(self.dim / self.curvature) * min(max(self.axes / 16, 0.5), 8)
        return 1.0 if self.subject is Subject.RESIDUAL else 0.25

    def ladder(self) -> Ladder:
        """The best for the law that was last expected."""
        self._ladder = self._ladder or self._best_ladder()
        return self._ladder

    def _best_ladder(self) -> Ladder:
        if not self.one_rung:
            most_rungs = 4 if self.subject in (Subject.MEAN, Subject.WEIGHT) else 16
            return best_ladder(
                self.law, self.subject, self.dim, self.axes, MOST_SEARCHED_AXES, self.stages, most_rungs
            )
        axes = np.array([min(self.axes, 2 ** (MOST_PRIVATE_BITS - 1))])
        sent = self.candour * self.law.mean + self.stray(int(axes[0]))
        gain = self.candour * float(gains(self.subject, self.dim, axes, self.favoured)[0])
        return Ladder(sent / gain**2, np.ones(1), axes)

    def stray(self, axes: int) -> float:
        """The chance that privacy's noise alone sends one of the words on so many axes."""
        return (1 - self.candour) * axes * self.subject.signs / 2.0**self.width

    def noise(self) -> float:
        """The mean square of a decoded answer, where whitening has made the Hessian the identity."""
        noise = self.ladder().noise * self.top**2
        match self.subject:
            case Subject.RESIDUAL:
                return noise * self.levels / self.curvature
            case Subject.WEIGHT:
                return noise * self.levels / self.curvature**2
            case Subject.MEAN:  # it stands on both sides of the diagonal
                return 2 * noise * self.levels / self.curvature
        return noise


@dataclass(frozen=True)
class Codes:
    dim: int
    named: tuple[range, ...]
    scores: tuple[Code, ...]
    hessian: tuple[Code, ...]

    @property
    def side_by_side(self) -> bool:
        """Whether a row answers all the questions on its score, and not one of them by lot."""
        return len(self.scores) == 1 or self.scores[1].start > 0

    def score_noise(self) -> float:
        noises = np.array([code.noise() for code in self.scores])
        return float(noises.sum() if self.side_by_side else np.sqrt(noises).sum() ** 2)

    def hessian_noise(self) -> float:
        """The squared Frobenius norm of the whitened Hessian's error, times the messages spent on it."""
        return float(sum(math.sqrt(code.noise()) for code in self.hessian) ** 2)


def choose_codes(
    dim: int, factors: tuple[range, ...], bits: int, epsilon: float | None, true_model: bool = False
) -> Codes:
    """The layout with the least noisy score. `factors` is empty unless the first column is an intercept."""
    if epsilon is None:
        layouts = _layouts(dim, factors, bits)
        codes = min(layouts, key=lambda codes: codes.score_noise() * (1 + NAMING_COST * len(codes.named)))
    else:
        codes = _private_codes(dim, bits, epsilon)
    (score, *_), scarce = codes.scores, bits <= dim
    return (
        replace(codes, scores=(replace(score, evened=True),))
        if true_model and (scarce or score.one_rung)
        else codes
    )


def _layouts(dim: int, factors: tuple[range, ...], bits: int) -> Iterator[Codes]:
    yield Codes(dim, (), (_vector(Subject.SCORE, dim, 0, bits),), (_vector(Subject.SQUARE, dim, 0, bits),))
    largest = sorted(factors, key=len, reverse=True)[:MOST_FACTORS]
    for count in range(1, len(largest) + 1):
        named = tuple(largest[:count])
        cells, coded = math.prod(len(factor) + 1 for factor in named), len(coded_columns(named, dim))
        least = (2 * cells).bit_length()
        if cells > MOST_CELLS or max(least, LEAST_LADDER_BITS) > bits:
            return

        def names(
            subject: Subject, width: int, cells: int = cells, count: int = count, coded: int = coded
        ) -> Code:
            return Code(
                subject, 1, 0, min(width, MOST_WIDTH), 0, tuple(range(count)), cells, levels=dim - coded
            )

        hessian = [names(Subject.WEIGHT, bits)]
        if not coded:
            yield Codes(dim, named, (names(Subject.RESIDUAL, bits),), tuple(hessian))
            continue
        hessian += [
            _vector(Subject.MEAN, coded, 0, bits, (place,), len(factor) + 1)
            for place, factor in enumerate(named)
        ]
        hessian.append(_vector(Subject.SQUARE, coded, 0, bits))
        yield Codes(
            dim,
            named,
            (names(Subject.RESIDUAL, bits), _vector(Subject.SCORE, coded, 0, bits)),
            tuple(hessian),
        )
        for width in range(least, min(least + 4, bits - LEAST_LADDER_BITS) + 1):
            scores = (names(Subject.RESIDUAL, width), _vector(Subject.SCORE, coded, width, bits - width))
            yield Codes(dim, named, scores, tuple(hessian))


def _vector(
    subject: Subject, dim: int, start: int, bits: int, factors: tuple[int, ...] = (), cells: int = 1
) -> Code:
    """With stages, once the index has bits enough for a ladder, until they leave nothing that matters."""
    stages, left = 0, 0.003 if subject is Subject.SCORE else 0.05
    while (
        bits - (cells - 1).bit_length() - STAGE_BITS * (stages + 1) >= STAGE_BITS - 1
        and stages < MOST_STAGES
        and 1 - response(dim, np.array(STAGE_AXES), 1, stages).square > left
    ):
        stages += 1
    width = min(bits - STAGE_BITS * stages, MOST_WIDTH)
    return Code(
        subject, dim, start, width, stages, factors, cells, one_rung=bits < LEAST_LADDER_BITS, levels=cells
    )


def _private_codes(dim: int, bits: int, epsilon: float) -> Codes:
    """With the best number of messages to favour, among enough of them to come within 2% of any number."""
    width = min(bits, MOST_PRIVATE_BITS, math.ceil(6 + epsilon / 2))
    # PrivUnit's best cap holds between e^(−ε) and e^(−ε/2) of the sphere. Zeros take as many messages again.
    counts = np.geomspace(math.exp(-epsilon) / 2, min(math.exp(-epsilon / 2), 1 / 3), 12) * 2**width

    def code(subject: Subject, favoured: int) -> Code:
        candid = candour(epsilon, favoured, 2**width)
        return Code(subject, dim, 0, width, favoured=favoured, candour=candid, one_rung=True)

    def noise(favoured: int) -> float:
        trial = code(Subject.SCORE, favoured)
        trial.expect(LengthLaw.of(np.array([USUAL_PRIVATE_LENGTH])))
        return trial.noise()

    favoured = min(np.unique(counts.clip(1, 2**width / 3).astype(int)).tolist(), key=noise)
    return Codes(dim, (), (code(Subject.SCORE, favoured),), (code(Subject.SQUARE, favoured),))
