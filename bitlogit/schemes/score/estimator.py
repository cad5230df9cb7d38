"""The coordinator's half of `score`.

The answer solves Σ_t weight_t·score_t + drift(θ) = 0, less the pull of a weak prior. With equal weights and
no quantising, that is the likelihood equation of the pooled rows. Between measurements of the drift, the
equation is taken as linear.
"""

import math
from dataclasses import replace

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.errors import BitlogitError
from bitlogit.protocol import Kind
from bitlogit.protocol.limits import MAX_SIGNAL
from bitlogit.quantisers import DEFAULT_QUANTISER
from bitlogit.quantisers.spherical import typical_energy
from bitlogit.schemes.fit import Fit
from bitlogit.schemes.score.agreement import design_trouble, hold_to_reference
from bitlogit.schemes.score.evidence import Round, Scales
from bitlogit.schemes.score.knowledge import DesignKnowledge, Knowledge, Question, ReferenceKnowledge
from bitlogit.schemes.score.messages import row_code
from bitlogit.schemes.score.moves import Moves
from bitlogit.schemes.score.naming import choose_naming
from bitlogit.schemes.score.priors import early_precision, weak_precision
from bitlogit.schemes.score.recipe import Recipe, RecipeWriter
from bitlogit.schemes.score.schedule import deal_rounds
from bitlogit.schemes.score.site_knowledge import SiteKnowledge
from bitlogit.schemes.score.verdict import judge
from bitlogit.schemes.score.whitening import Whitening
from bitlogit.schemes.task import Task

ROUGH, FINE = 0.1, 0.02
"""The Hessian's precision, during the rounds and for the standard errors."""
STALE_DURING, STALE_AT_END = 0.45, 0.1
"""The Hessian is measured anew once the logits have moved this far from where it was measured."""
LAST_STEPS = 20
HOPELESS_LOGIT_VARIANCE = 100.0
LEAST_MESSAGES = 15
"""For each unit of quantisation noise in a coordinate."""
SLACK = 0.2
"""The quantiser is tuned anew once the scores' energy is off by this share."""
LEAST_PRIOR = 0.01
"""The prior counts in proportion to the quantisation noise, but never less, so that estimates stay finite."""


def estimate(task: Task) -> Fit:
    search = _Search(task)
    for number in range(len(search.ends) - 1):
        search.hear(number)
    return search.finish()


class _Search:
    """Vectors and matrices here are over the kept columns, but for what goes to and from the sites."""

    def __init__(self, task: Task) -> None:
        self.task, options = task, task.options
        self.knowledge = knowledge = _knowledge(task)
        self.kept = np.delete(np.arange(task.dim), knowledge.redundant)
        self.square = np.ix_(self.kept, self.kept)
        self.gram = knowledge.gram[self.square]
        shapes, farthest = knowledge.shapes, 2 * MAX_SIGNAL if task.design else math.inf
        self.moves = Moves(self.gram, shapes.ranges[self.kept], shapes.gaps[self.kept], farthest)
        self.prior = weak_precision(task.columns, shapes.gaps)[self.square]
        self.naming = None
        if options.budget.kind is Kind.STRICT and options.quantiser in (None, DEFAULT_QUANTISER):
            self.naming = choose_naming(task.columns.factors, self.kept, options.budget.bits)
        self.inflation = typical_energy(len(self.kept), options.budget.bits) / len(self.kept)
        self.ends = deal_rounds(task.sites, self.inflation * len(self.kept), options.rows_per_message)
        if isinstance(knowledge, SiteKnowledge):
            knowledge.ends = self.ends

        self.theta: Floats = np.zeros(len(self.kept))
        self.latest_step: Floats = self.theta
        self.rounds: list[Round] = []
        self.weights: Floats = np.zeros(0)
        self.gradient: Floats = np.zeros(len(self.kept))  # the equation's left side at θ, without the prior
        self.sites = task.sites
        self.excess = 1 + (options.rows_per_message - 1) / len(self.kept)  # at θ = 0, scores have a mean
        self.writer = RecipeWriter(options, self.naming)
        self.measured_at: Floats = self.theta
        self._adopt(self.gram / 4)

    def hear(self, number: int) -> None:
        """One round of messages, and a step."""
        task, (starts, stops) = self.task, self.ends[number : number + 2].tolist()
        stale = self._stale(STALE_DURING) or not self.knowledge.covers(number)
        if self.rounds and (stale or task.sites != self.sites):
            self._measure(ROUGH)
        products = np.zeros((0 if task.reference is None else len(self.kept),) * 2)
        recipe = self._recipe(share=(sum(stops) - sum(starts)) / self.ends[-1].sum())
        round_ = Round(self._full(self.theta).astype(np.float32), recipe, products)
        state = {**recipe.state, "theta": round_.theta}
        code = row_code(task.options.budget, state)
        for messages in task.messages(state, {site: range(starts[site], stops[site]) for site in task.sites}):
            round_.add(messages.site, messages.rows, code.decode(messages))
        if not task.sites:
            raise BitlogitError("Every site was lost, so there is nothing to fit.")
        self.rounds.append(round_)
        self.weights = np.append(self.weights, self.inflation / self.scales.inflation(round_))
        self.gradient += self.weights[-1] * round_.score
        self._learn_excess(round_)
        early = early_precision(self.gram, self.theta, task.columns.intercept)
        self._step(self.inflation * (self.prior + early))
        task.report(self._full(self.theta), sum(stops) / self.ends[-1].sum())

    def finish(self) -> Fit:
        interim, trouble = self._full(self.theta), None if self._solve() else "it kept moving"
        budget, knowledge = self.task.options.budget, self.knowledge
        messages = [budget.messages(round_.rows) for round_ in self.rounds]
        # A message's noise is in proportion to the error that it reports, so few of them can't settle.
        if sum(messages) < LEAST_MESSAGES * (
            typical_energy(len(self.kept), budget.bits) / len(self.kept) - 1
        ):
            trouble = "there were too few messages"
        if isinstance(knowledge, DesignKnowledge):
            trouble = trouble or design_trouble(knowledge, self.theta, self.rounds, messages[-1])
        noise, sampling = self._covariances()
        fit = Fit(
            self._full(self.theta),
            self.sites,
            covariance=self._full(noise + sampling),
            noise_covariance=self._full(noise),
            redundant=self.knowledge.redundant,
            details={"rounds": len(self.rounds), "variance_inflation": self.inflation},
        )
        if isinstance(knowledge, ReferenceKnowledge):
            fit = hold_to_reference(self.task, fit, knowledge, self.rounds)
        fit = judge(self.task, fit, knowledge, self._full(self.hessian), trouble)
        if fit.failure:  # the last steps may have run off; the interim estimate was held in by its prior
            fit = replace(fit, theta=interim)
        self.task.report(fit.theta, 1.0)
        return fit

    def _solve(self) -> bool:
        """Newton's method on the whole equation. True if it came to rest."""
        for number in range(LAST_STEPS):
            self._measure(FINE if not number or self._stale(STALE_AT_END) else None)
            step = self._step(self._pull() * self.prior)
            # A step leaves an error of a few hundredths of itself, which must be small beside the noise.
            size = float(step @ self.hessian @ step) * self._weighted_rows() / len(step)
            moved = self.moves.logit_change(self.theta - step, self.theta, self.hessian)
            if not self.swung and moved < STALE_AT_END and size < 10 * max(self.inflation - 1, 1e-5):
                return True
            if number >= 2 and (self._covariances()[0] * self.gram).sum() > HOPELESS_LOGIT_VARIANCE:
                break
        return False

    def _measure(self, precision: float | None) -> None:
        """Weigh the rounds anew, and measure the drift at θ, with the Hessian if a precision is given."""
        inflations = np.array([self.scales.inflation(round_) for round_ in self.rounds])
        rows = np.array([round_.rows for round_ in self.rounds])
        self.inflation = float(max(rows.sum(), 1) / max(rows @ (1 / inflations), 1e-9))
        self.weights = self.inflation / inflations
        tolerance = 0.01 * math.sqrt(max(self.inflation - 1, 1e-6) * max(rows.sum(), 1))
        while True:
            self.sites = self.task.sites
            for round_ in self.rounds:
                round_.keep_only(self.sites)
            question = Question(
                self._full(self.theta),
                self._full(self.measured_at),
                self.rounds,
                self.weights,
                self.whitening,
                precision,
                tolerance,
            )
            drift, hessian = self.knowledge.measure(question)
            if self.sites == self.task.sites:
                break
        self.gradient = drift[self.kept] + self.weights @ [round_.score for round_ in self.rounds]
        if hessian is not None:
            self._adopt(hessian[self.square])

    def _adopt(self, hessian: Floats) -> None:
        self.swung = self.moves.swings_outliers(self.measured_at, self.theta)
        self.hessian, self.measured_at = hessian, self.theta
        self.mean_hessian = float(np.trace(hessian) / np.trace(self.gram))
        # Rows that look certain under a rough θ may not be; and the prior is information too.
        doubt = min(self.inflation * len(self.kept) / max(self._weighted_rows(), 1), 1)
        prior = self._pull() * self.prior + np.diag(self.task.columns.penalty[self.kept])
        floor = (1e-6 + 0.1 * doubt) * self.mean_hessian * self.gram + prior / self.ends[-1].sum()
        named = self.naming.columns if self.naming else []
        self.whitening = Whitening.of(hessian, floor, self.kept, self.task.dim, named)
        self.scales = Scales(hessian, self.whitening.matrix[self.kept], self.knowledge.own_rows)

    def _recipe(self, share: float) -> Recipe:
        """For a round with this share of all the rows."""
        whitening, latest = self.whitening, self.rounds[-1].recipe if self.rounds else None
        if latest and latest.whitening is whitening and abs(math.log(self.excess / latest.excess)) < SLACK:
            return latest
        weightings = []
        if whitening.named < len(self.kept):
            weightings = self.knowledge.weightings(self._full(self.theta), whitening)
        return self.writer.write(whitening, weightings, self.excess, self.mean_hessian, share)

    def _learn_excess(self, round_: Round) -> None:
        """Scores are longer than the model foresees where it is wrong, which no label-free summary shows."""
        messages = self.task.options.budget.messages(round_.rows)
        heard = round_.recipe.excess * float(round_.surprise()[-1].clip(0.3, 4))
        trust = messages / (messages + (300 if self.task.options.rows_per_message == 1 else 5))
        self.excess = max(self.excess ** (1 - trust) * heard**trust, 1)

    def _step(self, prior: Floats) -> Floats:
        information, pull = self._weighted_rows() * self.hessian, prior + self._penalty()
        step = self.moves.newton_step(self.theta, information + pull, self.gradient - pull @ self.theta)
        self.latest_step = step = self.moves.damped(step, self.latest_step)
        self.theta = self.theta + step
        self.gradient -= information @ step
        return step

    def _covariances(self) -> tuple[Floats, Floats]:
        """Of θ about the pooled fit, and of the pooled fit about the truth."""
        rows = np.array([round_.rows for round_ in self.rounds])
        mean_weight, pull = self._weighted_rows() / rows.sum(), self._pull()
        information = self._weighted_rows() * self.hessian + self._penalty()
        inverse = np.linalg.inv(information + pull * self.prior)
        uneven = float(rows @ (self.weights - mean_weight) ** 2) * self.hessian
        noise = self.scales.noise(self.rounds, self.weights) + uneven + pull**2 * self.prior
        return inverse @ noise @ inverse, mean_weight * inverse @ information @ inverse

    def _stale(self, limit: float) -> bool:
        """Whether θ has moved so far that the Hessian no longer holds, or held only along the way here."""
        return self.swung or self.moves.logit_change(self.measured_at, self.theta, self.hessian) > limit

    def _pull(self) -> float:
        """The prior's weight."""
        return max(self.inflation - 1, LEAST_PRIOR)

    def _weighted_rows(self) -> float:
        return float(self.weights @ [round_.rows for round_ in self.rounds])

    def _penalty(self) -> Floats:
        """`l2`, in step with the rows heard so far."""
        return (
            np.diag(self.task.columns.penalty[self.kept]) * self._weighted_rows() / sum(self.sites.values())
        )

    def _full(self, values: Floats) -> Floats:
        """A vector or matrix over all columns, zero at the redundant ones."""
        full = np.zeros((self.task.dim,) * values.ndim)
        full[self.kept if values.ndim == 1 else self.square] = values
        return full


def _knowledge(task: Task) -> Knowledge:
    if task.design:
        return DesignKnowledge(task.design, task.seed)
    if task.reference is None:
        return SiteKnowledge(task)
    return ReferenceKnowledge(task.reference, task.columns.factors)
