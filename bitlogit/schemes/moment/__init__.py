"""One round, no feedback: a row sends k bits of Y·U, with U = L⁻¹X, and their mean is inverted."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import ClassVar

import numpy as np

from bitlogit.arrays import Bits, Floats, Integers
from bitlogit.data.designs import Design
from bitlogit.protocol import Block, Budget, Messages, State
from bitlogit.schemes.fit import Fit
from bitlogit.schemes.moment.codes import MomentCode, choose_code, read_code
from bitlogit.schemes.options import Options
from bitlogit.schemes.scheme import Scheme
from bitlogit.schemes.single_round import RotaQuery, SingleRound, site_offsets
from bitlogit.schemes.task import Task

LEAST_SHRINKAGE = 0.1
VAGUE = 1 / 6
"""With this relative standard error of the signal, the moment is three standard errors from its limit."""
STRONG_SIGNAL = 4
"""A weaker signal is far from that limit, and is allowed the standard error of this one."""


@dataclass(frozen=True)
class SignedRow(RotaQuery):
    design: State  # the fields of the law of X
    code: State = field(default_factory=dict)
    discloses: ClassVar[str] = "each row's columns, negated if its label is 0, and quantised"

    def encoder(self, budget: Budget) -> Callable[[Block], Bits]:
        design = Design(**self.design)
        code, correlation = read_code(design, budget.bits, self.code), design.correlation

        def encode(block: Block) -> Bits:
            values = block.features
            if correlation:  # U is the autoregression's innovations
                innovations = (values[:, 1:] - correlation * values[:, :-1]) / math.sqrt(1 - correlation**2)
                values = np.hstack([values[:, :1], innovations])
            if code.width < design.dim:
                values = np.take_along_axis(
                    values, held_columns(code, self.turns(block, len(values))), axis=1
                )
            return code.encode(values * (2 * block.labels[:, None] - 1), block.stream())

        return encode


class _Tally:
    """The decoded messages, summed by column."""

    def __init__(self, code: MomentCode) -> None:
        self._code, self._dim = code, code.design.dim
        self._sums, self._squares, self._by_turn = np.zeros((3, self._dim))

    def add(self, turn: Integers, messages: Messages) -> None:
        values = self._code.decode(messages.bits, messages.stream())
        for total, terms in ((self._sums, values), (self._squares, values**2)):
            if self._code.width == self._dim:
                total += terms.sum(axis=0)
            else:
                total += np.bincount(held_columns(self._code, turn).ravel(), terms.ravel(), self._dim)
        self._by_turn += np.bincount(turn % self._dim, minlength=self._dim)

    def solve(self) -> tuple[Floats, Floats | None]:
        """θ and its covariance, which is None if the moment can't be inverted."""
        design, sums, pairs = self._code.design, self._sums, _pair_counts(self._code, self._by_turn)
        counts = pairs.diagonal()
        if design.name == "class-conditional":  # θ_j is a log of odds, and half a count removes its bias
            agree, differ = (counts + sums + 1) / 2, (counts - sums + 1) / 2
            return np.log(agree / differ), np.diag(1 / agree + 1 / differ) if all(
                abs(sums) < counts
            ) else None

        moment, energies = np.array([sums, self._squares]) / np.maximum(counts, 1)
        # Noise lengthens the moment, and the inverse map would magnify that. So invert at the length without
        # the noise, and scale back.
        noise_share = np.trace(_noise(moment, energies, pairs)) / max(moment @ moment, 1e-300)
        shrinkage = math.sqrt(np.clip(1 - noise_share, LEAST_SHRINKAGE**2, 1))
        loadings, jacobian = self._code.response.invert(shrinkage * moment)
        theta = np.linalg.solve(design.mixing.T, loadings / shrinkage)
        if jacobian is None or not np.all(energies > moment**2):
            return theta, None
        covariance = _carry(jacobian, _noise(shrinkage * moment, energies, pairs))
        signal = float(np.linalg.norm(loadings))
        vague = loadings @ covariance @ loadings > (VAGUE * signal * max(signal, STRONG_SIGNAL)) ** 2
        return theta, None if vague else _carry(design.mixing.T, covariance)


def estimate(task: Task) -> Fit:
    assert task.design is not None
    design, code = task.design, choose_code(task.design, task.options.budget.bits)
    query = SignedRow(site_offsets(task), asdict(design), code.state)
    exchange, tally = SingleRound(task, query), _Tally(code)
    for turn, messages in exchange.listen(lambda: tally.solve()[0]):
        tally.add(turn, messages)
    theta, covariance = tally.solve()
    task.report(theta, 1.0)
    failure = (
        f"The mean of Y·X over {sum(exchange.heard.values()):,} rows can't be inverted: it is too near the "
        "edge of what the model can give, or too noisy. The coefficients are only a rough direction. Use "
        "more `rows` or `bits`, or `scheme='score'` for a strong signal."
    )
    return Fit(theta, exchange.heard, covariance, failure=failure if covariance is None else None)


def predict(options: Options, design: Design, theta: Floats, rows: int) -> Floats:
    code = choose_code(design, options.budget.bits)
    pairs = _pair_counts(code, np.full(design.dim, rows / design.dim))
    if design.name == "class-conditional":
        return np.diag(4 * np.cosh(theta / 2) ** 2 / pairs.diagonal())
    moment, jacobian = code.response(design.mixing.T @ theta)
    return _carry(design.mixing.T, _carry(jacobian, _noise(moment, code.energies, pairs)))


def held_columns(code: MomentCode, turn: Integers) -> Integers:
    """(turns, width): each message holds the next columns in rotation."""
    dim = code.design.dim
    return ((turn * code.width % dim)[:, None] + np.arange(code.width)) % dim


def _pair_counts(code: MomentCode, by_turn: Floats) -> Floats:
    """(dim, dim) messages that hold both of two columns, from the count of each turn modulo dim."""
    held = np.zeros((code.design.dim,) * 2)
    np.put_along_axis(held, held_columns(code, np.arange(len(held))), 1.0, axis=1)
    return (held.T * by_turn) @ held


def _noise(moment: Floats, energies: Floats, pairs: Floats) -> Floats:
    """The covariance of the estimated moment. Y² is 1, so two columns' product has mean zero."""
    counts = np.maximum(pairs.diagonal(), 1)
    noise: Floats = (np.diag(energies) - np.outer(moment, moment)) * pairs / np.outer(counts, counts)
    return noise


def _carry(matrix: Floats, covariance: Floats) -> Floats:
    """The covariance of matrix⁻¹·v, from that of v."""
    return np.linalg.solve(matrix, np.linalg.solve(matrix, covariance).T)


SCHEME = Scheme(estimate, predict=predict, queries=(SignedRow,), revision=2)
