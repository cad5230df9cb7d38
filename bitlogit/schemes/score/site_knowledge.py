"""What `score` needs that takes no labels, when only the sites have it: the coordinator's questions."""

import math

import numpy as np

from bitlogit.arrays import Floats, Integers
from bitlogit.protocol import BLOCK_ROWS, Kind, State
from bitlogit.quantisers.entropy import Reader
from bitlogit.randomness import Shape
from bitlogit.schemes.hessian import Query, ask_hessian, ask_sites, prefix_spans
from bitlogit.schemes.redundancy import LEAST_ROWS_PER_COLUMN, cheap_rows, first_look
from bitlogit.schemes.score.knowledge import Question
from bitlogit.schemes.score.recipe import Weighting
from bitlogit.schemes.score.shapes import Shapes
from bitlogit.schemes.score.site_summary import BIN_NORMS, BINS, Lengths
from bitlogit.schemes.score.whitening import Whitening
from bitlogit.schemes.task import Spans, Task

FIRST_PRECISION = 0.05
POWER_PRECISION = 0.004
RAREST_ROWS = 200
"""A large table's Hessian comes from a sample with about this many rows of its rarest level."""
LAST_SAMPLE = 8
"""The sample is this many times larger for the standard errors."""
LOOK_AHEAD = 16
"""The longest row is sought among this many times the rows that will have spoken after the next round."""


class SiteKnowledge:
    own_rows = True

    def __init__(self, task: Task) -> None:
        look = first_look(task, FIRST_PRECISION)
        self.gram, self.redundant = 4 * look.hessian, look.redundant
        self._task, self._kept, self._hessian = task, look.kept, look.hessian
        self.shapes = self._ask_shapes()
        variances = (np.diag(self.gram) - self.gram[0] ** 2 / self.gram[0, 0])[look.kept[1:]]
        rarity = (np.maximum(self.shapes.ranges, 1)[look.kept[1:]] ** 2 / variances.clip(1e-12)).max(
            initial=1
        )
        self._sample_rows = max(
            cheap_rows(task.dim) // 4, LEAST_ROWS_PER_COLUMN * task.dim, int(RAREST_ROWS * rarity)
        )
        self._counts, self._longest = np.zeros((2, BINS)), np.zeros(2)
        self._longest_under: Whitening | None = None
        self._covered = np.zeros(max(task.rows) + 1, np.int64)  # by site: the rows that `_longest` is of
        self.ends: Integers = np.zeros((1, 0), np.int64)
        """(rounds + 1, sites): where each round's rows begin and end. The estimator sets it."""

    def covers(self, round_number: int) -> bool:
        return all(self.ends[round_number + 1, site] <= self._covered[site] for site in self._task.sites)

    def measure(self, question: Question) -> tuple[Floats, Floats | None]:
        task, whitening, spoken = self._task, question.whitening, len(question.rounds)
        more_to_come = spoken + 1 < len(self.ends)
        sampled, spans = self._rows_to_ask(spoken, more_to_come)
        step = question.tolerance * math.sqrt(12 / len(task.sites))
        state = {
            **whitening.state,
            "named": whitening.named,
            "theta": question.theta,
            "earlier": question.earlier.astype(np.float32),
            "thetas": np.stack([round_.theta for round_ in question.rounds]),
            "weights": question.weights,
            "ends": self.ends,
            "sampled": sampled,
            "lengths": more_to_come,
            "step": step,
        }

        def read(reader: Reader) -> tuple[Floats, ...]:
            return reader.read(len(self._kept), step), *(Lengths.read(reader) if more_to_come else ())

        if question.precision:
            previous = self._hessian[np.ix_(self._kept, self._kept)]
            query = Query.after(previous, question.theta, question.precision)
            total, answers = ask_hessian(task, query, spans, state, read)
            self._hessian = total / sampled[list(answers)].sum()
        else:
            answers = dict(ask_sites(task, Kind.SUMMARY, state, spans, lambda _, reader: read(reader)))
        drifts, *lengths = zip(*answers.values(), strict=True)
        if lengths:
            self._counts = np.sum(lengths[0], axis=0)
            if all(span.stop >= self._covered[site] for site, span in spans.items()):
                self._longest, self._longest_under = np.max(lengths[1], axis=0), whitening
                self._covered[list(spans)] = [span.stop for span in spans.values()]
        drift = np.zeros(task.dim)
        drift[self._kept] = np.sum(drifts, axis=0) @ whitening.inverse
        return drift, self._hessian if question.precision else None

    def weightings(self, theta: Floats, whitening: Whitening) -> list[Weighting]:
        named, before = whitening.named, self._longest_under
        if before is None:
            # Nothing is known of the lengths yet, but at θ = 0 no row's leverage exceeds 1.
            norms, counts = np.exp(np.linspace(-0.7, 0.7, 9)), np.tile(np.hanning(11)[1:-1], (2, 1))
            reach = 2.2 * math.sqrt(sum(self._task.sites.values()))
        else:
            # The lengths were measured under an earlier whitening.
            norms, counts = BIN_NORMS, self._counts + 1e-9 * (BIN_NORMS < 1)
            change = before.inverse @ whitening.matrix[self._kept, named:]
            parts = zip(self._longest, (change[:named], change[named:]), strict=True)
            reach = sum(longest * float(np.linalg.norm(part, 2)) for longest, part in parts if part.size)
        scale = math.sqrt(whitening.variances[named:].sum() * counts[0].sum() / (counts[0] @ norms**2))
        return [Weighting(scale * norms, counts[0], counts[1], reach)]

    def third_moments(self, theta: Floats, contrasts: Floats) -> Floats:
        sites = self._task.sites
        step = 0.1 * sum(sites.values()) / math.sqrt(len(sites))
        state = {"theta": theta, "contrasts": contrasts, "step": step}
        return self._ask_mean(
            state, {site: range(rows) for site, rows in sites.items()}, len(contrasts), step
        )

    def _ask_shapes(self) -> Shapes:
        task = self._task
        spans = prefix_spans(task.sites, cheap_rows(task.dim))
        step = POWER_PRECISION * sum(map(len, spans.values())) / math.sqrt(len(spans))
        return Shapes.of(
            self._ask_mean({"power_step": step}, spans, (5, task.dim), step), task.columns.factors
        )

    def _ask_mean(self, state: State, spans: Spans, shape: Shape, step: float) -> Floats:
        """One array from each site, added up and divided by the rows that it covers."""
        sums = dict(
            ask_sites(self._task, Kind.SUMMARY, state, spans, lambda _, reader: reader.read(shape, step))
        )
        total: Floats = np.sum(list(sums.values()), axis=0)
        return total / sum(len(spans[site]) for site in sums)

    def _rows_to_ask(self, spoken: int, more_to_come: bool) -> tuple[Integers, dict[int, range]]:
        """Each site's sample, in whole blocks. The spans add the rows that have spoken, and any whose lengths
        are about to matter and aren't known."""
        sites, sampled = self._task.sites, np.zeros_like(self.ends[0])
        sample_rows = self._sample_rows * (1 if more_to_come else LAST_SAMPLE)
        for site, span in prefix_spans(sites, sample_rows).items():
            sampled[site] = min(-(-len(span) // BLOCK_ROWS) * BLOCK_ROWS, sites[site])
        wanted = np.maximum(self.ends[spoken], sampled)
        if more_to_come and np.any(self.ends[spoken + 1] > np.maximum(wanted, self._covered[: len(wanted)])):
            wanted = np.maximum(LOOK_AHEAD * self.ends[spoken + 1], wanted)
            if 4 * wanted.sum() > sum(sites.values()):  # one whole pass is cheaper than this one and another
                wanted = self.ends[-1]
        return sampled, {site: range(min(int(wanted[site]), rows)) for site, rows in sites.items()}
