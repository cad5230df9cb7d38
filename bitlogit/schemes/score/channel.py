"""The usual channel: each row sends its whitened score, and the coordinator adds up what it decodes."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.caching import cached_property
from bitlogit.protocol import Kind, Messages
from bitlogit.quantisers import DEFAULT_QUANTISER
from bitlogit.quantisers.base import row_norms
from bitlogit.randomness import Stream
from bitlogit.schemes.score.lengths import LengthLaw
from bitlogit.schemes.score.levels import choose_levels, rounding_inflation
from bitlogit.schemes.score.messages import Scores
from bitlogit.schemes.score.parts import Channel, Probe, Round
from bitlogit.schemes.score.planning import Planner, Tuning
from bitlogit.schemes.score.schedule import deal_rounds
from bitlogit.schemes.score.signs import SignRound, sign_covariance
from bitlogit.schemes.score.whitening import Whitening
from bitlogit.schemes.task import Spans, Task

FAR = 4.0
"""A vector is far if it is this many times as long as a typical one."""
TRIALS = 128
"""Vectors of each length that measure how well the code carries far ones."""
SHOWN = 0.3
"""A message shows a far score if it carries this share of it."""
FORESEEN_MESSAGES = 8
"""So many are counted into each round's energy as foreseen, or a round of zero words would pass for exact."""
TRUSTED_MESSAGES, TRUSTED_SUMS = 300, 5
"""So many messages, or sums of rows, count as much as all that was known of the scores' energy."""


@dataclass(frozen=True)
class Part:
    """Coordinates that are coded together, and so are equally noisy. Its sums are foreseen, for one row."""

    unwhitening: Floats  # (coordinates, dim): from decoded vectors to (y − p)·x
    place: slice
    noise: float
    signal: float
    energy: float

    @cached_property
    def shape(self) -> Floats:
        """The covariance of a vector of length 1 that has no favoured direction."""
        return self.unwhitening.T @ self.unwhitening / len(self.unwhitening)


@dataclass
class Tally:
    """What one site has sent in one round."""

    rows: int = 0
    total: Floats | float = 0.0  # (coordinates,) of the decoded vectors
    energies: Floats | float = 0.0  # (parts,) their squared lengths
    far: list[Floats] = field(default_factory=list)  # the far ones, in the last part's coordinates


class DecodedRound:
    """A `Round`. A site that has been lost counts for nothing."""

    def __init__(self, task: Task, query: Scores, parts: list[Part], spans: Spans) -> None:
        self.theta, self.parts, self.spans = query.theta, parts, spans
        self._task, self._code = task, query.row_code(task.options.budget)
        self._tallies: defaultdict[int, Tally] = defaultdict(Tally)

    def receive(self, messages: Messages) -> None:
        decoded, tally = self._code.decode(messages), self._tallies[messages.site]
        norms = np.array([row_norms(decoded[:, part.place]) for part in self.parts], float)
        tally.rows += messages.rows
        tally.total += (np.ones(len(decoded), decoded.dtype) @ decoded).astype(float)
        tally.energies += (norms**2).sum(axis=1)
        last, size = self.parts[-1], self._task.options.rows_per_message
        tally.far.append(decoded[norms[-1] ** 2 > FAR**2 * size * last.energy, last.place])

    @property
    def rows(self) -> int:
        return sum(tally.rows for tally in self._heard)

    @property
    def score(self) -> Floats:
        total: Floats = np.zeros(self.parts[-1].place.stop) + sum(tally.total for tally in self._heard)
        return sum((total[part.place] @ part.unwhitening for part in self.parts), np.zeros(len(self.theta)))

    @property
    def noise(self) -> Floats:
        return self._scaled([part.noise for part in self.parts])

    @property
    def covariance(self) -> Floats:
        return self._scaled([part.noise + part.signal for part in self.parts])

    @property
    def surprise(self) -> Floats:
        """Each part's decoded energy over the foreseen."""
        foreseen = np.array([part.energy for part in self.parts])
        size = FORESEEN_MESSAGES * self._task.options.rows_per_message
        surprise: Floats = sum((tally.energies for tally in self._heard), size * foreseen) / foreseen
        return surprise / (self.rows + size)

    @property
    def far(self) -> Floats:
        none = np.zeros((0, len(self.parts[-1].unwhitening)))
        return np.concatenate([none, *(vectors for tally in self._heard for vectors in tally.far)])

    @property
    def _heard(self) -> list[Tally]:
        sites = self._task.sites
        return [tally for site, tally in self._tallies.items() if site in sites]

    def _scaled(self, variances: list[float]) -> Floats:
        """The decoded energy sets the size, so the covariance grows where the model is wrong."""
        sizes = self.rows * self.surprise * variances
        return sum((size * part.shape for size, part in zip(sizes, self.parts, strict=True)), np.zeros(1))


class WhitenedScores(Channel):
    rounds: list[DecodedRound | SignRound]

    def __init__(self, task: Task, law: LengthLaw) -> None:
        options, budget, kept = task.options, task.options.budget, law.kept
        self._task, self._law, self.rounds = task, law, []
        self._quantiser = options.quantiser or DEFAULT_QUANTISER
        may_name = (
            budget.kind is Kind.STRICT and self._quantiser == DEFAULT_QUANTISER and task.columns.intercept
        )
        self._levels, energy = choose_levels(task.columns.factors if may_name else (), kept, budget.bits)
        self.inflation = energy / len(kept)
        self.schedule = deal_rounds(task.sites, energy, math.lcm(law.unit, options.rows_per_message))
        self._bits = self._levels.other_bits(budget.bits) if self._levels else budget.bits
        self._quantised = len(kept) - (self._levels.coordinates if self._levels else 0)
        self._planner = Planner(options, self._quantised, self._bits)
        self._excess = 1 + (options.rows_per_message - 1) / len(kept)  # at θ = 0, scores have a mean
        self._hessian: Floats | None = None
        self._farthest: tuple[Tuning, Scores] | None = None  # the round whose code had to reach furthest

    def ask(self, theta: Floats, hessian: Floats, spans: Spans) -> None:
        task, levels, theta = self._task, self._levels, theta.astype(np.float32)
        if hessian is not self._hessian:
            self._hessian = hessian
            self._whitening = Whitening.of(hessian, self._law.kept, levels.columns if levels else [])
        whitening, parts, tuning = self._whitening, [], None
        query = Scores(theta, whitening.coded, self._quantiser, levels=levels.state() if levels else {})
        named, weightings = whitening.named, self._law.weightings(theta, whitening, spans)
        if levels:
            variance = round(float(hessian[0, 0] / self._law.gram[0, 0]), 3)
            energy = named * rounding_inflation(levels.steps, variance) / levels.shares[0]
            parts.append(Part(whitening.inverse[:named], slice(0, named), energy - named, named, energy))
        if self._quantised:
            share = sum(map(len, spans.values())) / sum(task.rows.values())
            self.excess = self._excess
            tuning = self._planner.tune(weightings, self.excess, share)
            temper, reach = tuning.weighting.temper, tuning.weighting.reach
            query = replace(query, code=tuning.code, temper=temper, reach=reach, word_bits=tuning.word_bits)
            parts.append(quantised_part(whitening, tuning, levels.shares[1] if levels else 1))
            if not self._farthest or tuning.span >= self._farthest[0].span:
                self._farthest = tuning, query
        if tuning and (signs := sign_covariance(task.options, task.design, theta)) is not None:
            # The whitening's Hessian may be stale, which would flatter the scores.
            other = SignRound(task, theta, self._law.hessian(theta.astype(float), final=False), signs)
            if np.vdot(whitening.matrix, other.variance @ whitening.matrix) < tuning.variance:
                self.rounds.append(other)
                task.listen(other.query, spans, other.receive)
                return
        self.rounds.append(round_ := DecodedRound(task, query, parts, spans))
        task.listen(query, spans, round_.receive)
        self._learn_excess(round_)

    def usual_share(self, round_: Round) -> float:
        if not isinstance(round_, DecodedRound):
            return 1.0
        surprise, noises = round_.surprise, [part.noise + 1e-30 for part in round_.parts]
        far = float((round_.far**2).sum()) / (round_.rows + 1) / round_.parts[-1].energy
        return 1 - float(np.clip(surprise[-1] - 1, 0, far) * noises[-1] / (surprise @ noises))

    def far_noise(self, weights: Floats, steps: Floats, probe: Probe) -> tuple[Floats, Floats]:
        """A code carries a rare long vector less well than the rest, so far messages count by their own
        outer products. But one that fell short hides its own error, so they count for no less than the
        scores that the far rows must have had, where they were asked."""
        if self._farthest is None or self._farthest[0].word_bits or not probe.lengths.any():
            return super().far_noise(weights, steps, probe)
        tried, variances, chances = self._try_far_vectors(*self._farthest)
        rows = np.array([round_.rows for round_ in self.rounds])
        mean_weight, total = weights @ rows / rows.sum(), np.zeros(len(steps))
        for weight, round_ in zip(weights, self.rounds, strict=True):
            assert isinstance(round_, DecodedRound)  # only a design has others, and it has no far rows
            far, part = round_.far, round_.parts[-1]
            shares = 1 - 1 / (1 + np.interp(row_norms(far), tried, variances))
            whitened = part.unwhitening @ steps.T
            total += (weight**2 * shares + (weight - mean_weight) ** 2) @ (far @ whitened) ** 2
            # The round's `noise` has counted them too, as if they were spread over all directions.
            total -= weight**2 * part.noise / part.energy * (far**2).sum() * (whitened**2).mean(axis=0)
        relative, missed = (np.interp(probe.lengths, tried, each, left=0) for each in (variances, chances))
        return np.maximum(total, relative * probe.stale), missed

    def _try_far_vectors(self, tuning: Tuning, query: Scores) -> tuple[Floats, Floats, Floats]:
        """Far lengths. For each, a decoded vector's relative variance along itself, and its chance of
        falling far short. Both are the worst up to that length, as a row may have spoken at a shorter."""
        nearest, root = FAR * math.sqrt(tuning.signal), math.sqrt(self._task.options.rows_per_message)
        octaves = max(math.log2(tuning.span / root / FAR), 0)
        lengths = nearest * 2 ** np.linspace(0, octaves, 1 + math.ceil(octaves))
        vectors = np.zeros((TRIALS * len(lengths), self._quantised), np.float32)
        vectors[:, 0] = np.repeat(lengths, TRIALS)
        code, seed = query.vector_code(self._bits), self._task.seed
        decoded = code.decode(code.encode(vectors, Stream(seed, "far")), Stream(seed, "far"))
        along = (decoded[:, 0] / vectors[:, 0]).reshape(-1, TRIALS)
        share = self._levels.shares[1] if self._levels else 1  # of the rows that send this part
        variances = (1 + ((along - 1) ** 2).mean(axis=1)) / share - 1
        chances = 1 - share * (along > SHOWN).mean(axis=1)
        return root * lengths, np.maximum.accumulate(variances), np.maximum.accumulate(chances)

    def _learn_excess(self, round_: DecodedRound) -> None:
        """Scores are longer than the model foresees where it is wrong, which no label-free summary shows."""
        options = self._task.options
        messages = options.budget.messages(round_.rows)
        trust = messages / (messages + (TRUSTED_MESSAGES if options.rows_per_message == 1 else TRUSTED_SUMS))
        self._excess = max(self._excess * float(round_.surprise[-1].clip(0.3, 4)) ** trust, 1)


def quantised_part(whitening: Whitening, tuning: Tuning, share: float) -> Part:
    """If this `share` of the rows send it."""
    unwhitening, undo = whitening.inverse[whitening.named :], tuning.weighting.undo
    return Part(
        unwhitening if undo is None else undo.T @ unwhitening,
        slice(whitening.named, len(whitening.inverse)),
        (tuning.noise + tuning.signal) / share - tuning.signal,
        tuning.signal,
        tuning.energy / share,
    )
