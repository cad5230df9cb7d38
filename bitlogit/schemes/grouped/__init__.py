"""The scheme of Barnes and Özgür, section 2.1: a row sends one group of columns' signs, and its label."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np

from bitlogit.arrays import Bits, Floats, Integers
from bitlogit.caching import cached_property
from bitlogit.data.designs import Design
from bitlogit.data.population import Population
from bitlogit.protocol import Block, Budget, cut
from bitlogit.schemes.fit import Fit
from bitlogit.schemes.grouped.patterns import BOX, Patterns, Regression
from bitlogit.schemes.levels import best_levels
from bitlogit.schemes.options import Options
from bitlogit.schemes.response import Response
from bitlogit.schemes.scheme import Scheme
from bitlogit.schemes.single_round import RotaQuery, SingleRound, site_offsets
from bitlogit.schemes.task import Task

ROTA_ROUNDS = 256
"""Turns for each group, on average, before the rota repeats."""


@dataclass(frozen=True)
class Grouping:
    """Groups of k − 1 columns, and a last one with the rest: the error, (Σ √width)², is least that way."""

    dim: int
    bits: int

    @cached_property
    def groups(self) -> list[range]:
        return list(cut(range(self.dim), self.bits - 1))

    @cached_property
    def rota(self) -> Integers:
        """The group of each turn. A turn goes to the group where one more row lowers Σ width / rows most.

        So the rows of any stretch of turns, such as a lost site's, are shared in proportion to √width.
        """
        widths = np.array([len(group) for group in self.groups])
        had = np.arange(2 * ROTA_ROUNDS)
        order = np.argsort((had * (had + 1))[:, None] / widths, axis=None, kind="stable")
        return order[: ROTA_ROUNDS * len(widths)] % len(widths)

    def deal(self, turn: Integers) -> Integers:
        return self.rota[turn % len(self.rota)]

    def rows(self, total: int) -> Integers:
        """How many of `total` rows each group gets."""
        repeats, rest = divmod(total, len(self.rota))
        return repeats * np.bincount(self.rota) + np.bincount(self.rota[:rest], minlength=len(self.groups))


def is_consistent(design: Design, bits: int) -> bool:
    """Whether the signs of a group follow a logistic model with the group's own coefficients."""
    return design.name == "class-conditional" or (design.name == "uniform" and bits > design.dim)


@dataclass(frozen=True)
class Signs(RotaQuery):
    """A message is the group's signs, zeros in any spare places, and then the label."""

    discloses: ClassVar[str] = "each row's label, and the signs of one group of its columns"

    def encoder(self, budget: Budget) -> Callable[[Block], Bits]:
        bits, grouping_of = budget.bits, cache(Grouping)

        def encode(block: Block) -> Bits:
            rows, dim = block.features.shape
            grouping = grouping_of(dim, bits)
            positive = np.zeros((rows, len(grouping.groups) * (bits - 1)), np.bool_)
            np.greater(block.features, 0, out=positive[:, :dim])
            group = grouping.deal(self.turns(block, rows))
            signs = positive.reshape(rows, -1, bits - 1)[np.arange(rows), group]
            return np.column_stack([signs, block.labels > 0]).view(np.uint8)

        return encode


def estimate(task: Task) -> Fit:
    assert task.design is not None and task.options.bits is not None
    grouping = Grouping(task.dim, task.options.bits)
    tallies = [Patterns(len(group)) for group in grouping.groups]
    fits = [Regression(np.zeros(tally.width), None) for tally in tallies]

    def solve() -> Floats:
        starts = [fit.theta * (fit.covariance is not None) for fit in fits]
        fits[:] = [tally.fit(start) for tally, start in zip(tallies, starts, strict=True)]
        return np.concatenate([fit.theta for fit in fits])

    exchange = SingleRound(task, Signs(site_offsets(task)))
    for turn, messages in exchange.listen(solve):
        group = grouping.deal(turn)
        agrees = (messages.bits[:, : tallies[0].width] == messages.bits[:, -1:]).view(np.uint8)
        ordered = agrees[np.argsort(group.astype(np.uint16), kind="stable")]
        ends = np.cumsum(np.bincount(group))
        for tally, part in zip(tallies, np.split(ordered, ends[:-1]), strict=False):
            tally.add(part[:, : tally.width])
    theta = solve()
    task.report(theta, 1.0)

    covariance = np.zeros((task.dim, task.dim))
    for columns, fit in zip(grouping.groups, fits, strict=True):
        covariance[np.ix_(columns, columns)] = np.nan if fit.covariance is None else fit.covariance
    return Fit(
        theta,
        exchange.heard,
        covariance,
        failure=_failure(task, grouping, tallies, fits),
        warnings=() if is_consistent(task.design, grouping.bits) else (_bias_warning(task.design),),
        details={"box": BOX, "group_rows": [tally.rows for tally in tallies]},
    )


def predict(options: Options, design: Design, theta: Floats, rows: int) -> Floats:
    """The squared bias, and each group's inverse Hessian over its rows.

    It is exact for large n with independent columns. With correlation, the signs' first two moments are
    taken to be those of a Gaussian X.
    """
    assert options.bits is not None
    grouping, limit, spread = Grouping(design.dim, options.bits), theta.copy(), np.zeros((design.dim,) * 2)
    consistent = is_consistent(design, options.bits)
    moment = theta if consistent else _sign_moment(design, theta)
    for group, count in zip(grouping.groups, grouping.rows(rows), strict=True):
        columns = slice(group.start, group.stop)
        if consistent:
            own = theta[columns]
            hessian = Population(Design(design.name, len(group)), own).hessian(own)
        else:
            limit[columns], hessian = _limit(moment[columns], design.covariance[columns, columns])
        spread[columns, columns] = np.linalg.pinv(hessian, hermitian=True) / max(count, 1)
    return spread + np.outer(limit - theta, limit - theta)


def _sign_moment(design: Design, theta: Floats) -> Floats:
    """E[Y·sign(X)], for labels ±1."""
    if design.correlation:  # the orthant probability, with a probit in place of the logistic function
        linear = math.sqrt(2 * math.pi) * Population(design, theta).moment(theta)
        return np.asarray(2 / math.pi * np.arcsin(np.clip(linear, -1, 1)))
    levels = best_levels(design, 1)
    return Response(design, [(slice(None), levels)])(theta)[0] / float(levels.values[1])


def _limit(moment: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """Where a group's regression settles, and its Hessian there: the whitened signs pass for uniform."""
    mixing, uniform = np.linalg.cholesky(2 / math.pi * np.arcsin(covariance)), Design("uniform", len(moment))
    response = Response(uniform, [(slice(None), best_levels(uniform, 1))])
    loadings, _ = response.invert(np.linalg.solve(mixing, moment))
    return np.linalg.solve(mixing.T, loadings), mixing @ response(loadings)[1] @ mixing.T / 2


def _failure(task: Task, grouping: Grouping, tallies: list[Patterns], fits: list[Regression]) -> str | None:
    failed = [index for index, fit in enumerate(fits) if fit.covariance is None]
    if not failed:
        return None
    group, rows = grouping.groups[failed[0]], tallies[failed[0]].rows
    names = " to ".join(task.columns.names[column] for column in sorted({group[0], group[-1]}))
    cause = f"its {rows:,} rows are separated or too few" if rows else "it got no rows"
    return (
        f"{len(failed):,} of {len(fits):,} groups have no maximum-likelihood fit. The first is {names}: "
        f"{cause}. Their coefficients are held in the box ±{BOX:g}, with no standard errors. Use more `rows`."
    )


def _bias_warning(design: Design) -> str:
    return (
        f"The grouped scheme is biased on the {design.name} design: the signs of a group of columns don't "
        "follow the model's coefficients, and more rows won't mend that. Its standard errors leave the bias "
        "out. Use `scheme='score'` or `scheme='moment'`."
    )


SCHEME = Scheme(estimate, predict=predict, least_bits=2, queries=(Signs,), revision=2)
