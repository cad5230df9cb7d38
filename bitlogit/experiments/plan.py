"""From two of rows, bits and error to the third, for each scheme, by calculation alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.bounds.forecast import FLAT
from bitlogit.bounds.minimax import LOSSES, kept_share
from bitlogit.caching import cached_property
from bitlogit.data.designs import Design
from bitlogit.data.population import Population
from bitlogit.data.synthetic import Experiment
from bitlogit.engine.job import Job, with_parameters
from bitlogit.engine.keywords import from_keywords
from bitlogit.errors import InputError
from bitlogit.experiments.grid import objection
from bitlogit.experiments.search import least_enough, round_numbers
from bitlogit.experiments.traffic import Meter, expected_traffic
from bitlogit.protocol.limits import MAX_BITS, MAX_ROWS
from bitlogit.quantisers import load_quantiser
from bitlogit.schemes import SCHEMES, load_scheme
from bitlogit.schemes.options import Options

MOST_LOGIT_VARIANCE = 0.4
"""With a typical row's logit less certain than this, runs begin to fail, and predictions run low."""
FEW_COLUMNS = 64
"""Up to here θ's direction bears on the error, which is then a mean over several directions."""
DIRECTIONS, BIASED_DIRECTIONS = 3, 24
"""The bias of `grouped` varies far more with the direction than any scheme's variance does."""
ROWS_SLACK = 0.02


@dataclass(frozen=True)
class Question:
    design: Design
    signal: float
    workers: int = 4
    rows: int | None = None
    bits: int | None = None
    error: float | None = None  # the target for the mean of `loss`
    loss: str = LOSSES[0]
    quantiser: str | None = None
    average: bool = False
    rows_per_message: int = 1
    epsilon: float | None = None
    unknown_law: bool = False

    def __post_init__(self) -> None:
        if [self.rows, self.bits, self.error].count(None) != 1:
            raise InputError("Give two of `rows`, `bits` and `error`, and the plan finds the third.")
        if self.error is not None and not 0 < self.error < math.inf:
            raise InputError(f"`error` is {self.error:g}, but must be a number above 0.")
        self.experiment(MAX_ROWS if self.rows is None else self.rows)
        from_keywords(Options, vars(self), scheme="")
        load_quantiser(self.quantiser)

    def experiment(self, rows: int) -> Experiment:
        return Experiment(self.design, rows, self.signal, self.workers)

    def options(self, scheme: str, bits: int) -> Options:
        if load_scheme(scheme).least_bits is None:
            return Options(scheme, epsilon=self.epsilon)
        quantiser = self.quantiser if "quantiser" in load_scheme(scheme).takes else None
        return replace(from_keywords(Options, vars(self), scheme=scheme, bits=bits), quantiser=quantiser)

    @cached_property
    def truths(self) -> list[tuple[Floats, Floats]]:
        """Some θ of this signal, each with the Hessian there."""
        count = BIASED_DIRECTIONS if self.design.dim <= FEW_COLUMNS else 1
        thetas = [self.design.draw_theta(self.signal, seed) for seed in range(count)]
        truths = [(theta, Population(self.design, theta).hessian(theta)) for theta in thetas]
        if any(not theta @ hessian @ theta >= FLAT * (theta @ theta) for theta, hessian in truths):
            raise InputError(f"At `signal={self.signal:g}` the classes are all but separated. Lower it.")
        return truths


@dataclass(frozen=True)
class Answer:
    """One scheme's figures. If it can't meet the target, they are the nearest that it gets."""

    scheme: str
    feasible: bool
    note: str = ""
    rows: int | None = None
    bits: int | None = None
    errors: dict[str, float] = field(default_factory=dict)  # by loss
    uplink_bytes: int | None = None  # over all nodes
    downlink_bytes: int | None = None

    @property
    def total_bytes(self) -> int:
        return (self.uplink_bytes or 0) + (self.downlink_bytes or 0)


def plan(
    question: Question, schemes: Sequence[str] = tuple(SCHEMES), meter: Meter | None = None
) -> list[Answer]:
    """Without a `meter` there are no bytes."""
    return [_answer(question, scheme, meter) for scheme in dict.fromkeys(schemes)]


def _answer(question: Question, name: str, meter: Meter | None) -> Answer:
    scheme, dim = load_scheme(name), question.design.dim
    rows, bits = question.rows or MAX_ROWS, question.bits or MAX_BITS  # the best, for the one that is sought
    if reason := objection(Job(question.options(name, bits), question.experiment(rows))):
        return Answer(name, False, reason)
    if (predict := scheme.predict) is None:
        return Answer(name, False, "It has no predict function: measure it with a sweep.")

    @cache
    def forecast(rows: int, bits: int) -> tuple[dict[str, float], float]:
        """The losses, and the mean square error of a logit."""
        figures, options = [], question.options(name, bits)
        for theta, hessian in question.truths[: None if name == "grouped" else DIRECTIONS]:
            moments = predict(with_parameters(options), question.design, theta, rows)
            logits = np.vdot(moments, question.design.covariance)
            figures.append((np.trace(moments), np.vdot(moments, hessian) / 2, logits))
        *losses, logit_variance = np.mean(figures, axis=0).tolist()
        return dict(zip(LOSSES, losses, strict=True)), logit_variance

    def strains(rows: int, bits: int) -> tuple[float, float]:
        """At most 1 if the target is met; and at most 1 if the fit can be relied on."""
        errors, logit_variance = forecast(rows, bits)
        return errors[question.loss] / (question.error or math.inf), logit_variance / MOST_LOGIT_VARIANCE

    sought = None
    if question.rows is None:
        counts, sought = round_numbers(max(question.workers, dim), MAX_ROWS, 3), "rows"
        rows = least_enough(counts, lambda n: max(strains(n, bits)), lambda n: 1 / n, ROWS_SLACK) or rows
    elif question.bits is None and scheme.least_bits is not None:
        least = next(
            k
            for k in range(1, MAX_BITS + 1)
            if not objection(Job(question.options(name, k), question.experiment(rows)))
        )
        counts, sought = round_numbers(least, MAX_BITS, 2), "bits"
        found = least_enough(counts, lambda k: max(strains(rows, k)), lambda k: 1 / kept_share(dim, k))
        bits = found or bits

    (errors, logit_variance), (to_target, to_settle) = forecast(rows, bits), strains(rows, bits)
    options, note = question.options(name, bits), ""
    if to_target > 1:
        note = f"No number of {sought} reaches the target." if sought else "It misses the target."
    elif not to_settle <= 1:
        note = f"Unreliable: a typical row's logit is off by ±{logit_variance**0.5:.2g}."
    elif sought and to_settle > max(to_target, 0.5):
        note = f"Fewer {sought} might meet the target, but the fit could fail to settle."
    answer = Answer(name, max(to_target, to_settle) <= 1, note, rows, options.bits, errors)
    if sought and not answer.feasible:
        return replace(answer, rows=question.rows, bits=options.bits and question.bits)
    if meter is None:
        return answer
    uplink, downlink = expected_traffic(options, question.experiment(rows), meter)
    return replace(answer, uplink_bytes=uplink, downlink_bytes=downlink)
