"""Limits on T = Tr I_M, the Fisher information that the messages keep for each row."""

import math
from dataclasses import dataclass

from bitlogit.bounds.tails import tails_of
from bitlogit.data.designs import Design
from bitlogit.protocol import Budget, Kind

REMARKS = {
    Kind.STRICT: "Each message depends on its own row and on earlier messages alone.",
    Kind.AVERAGE: "A node enforces only a block's total bits, so a word may depend on many rows.",
    Kind.BATCH: "Remark 2: each message depends on its own rows and on earlier messages alone.",
}
"""What the lemmas assume under each budget."""


@dataclass(frozen=True)
class Limit:
    name: str
    value: float | None  # None if it doesn't apply
    note: str  # its formula and parameter, or why it doesn't apply


def sub_gaussian_limit(sigma_squared: float, bits: float) -> float:
    """Lemma 1, with the constant of equation (12)."""
    return sigma_squared * (bits + 1) * math.log(2)


def sub_exponential_limit(sigma: float, bits: float) -> float:
    """Lemma 2, with the constant of equation (12)."""
    return (sigma * (bits + 1) * math.log(2)) ** 2


def second_moment_limit(second_moment: float, bits: int) -> float:
    """Lemma 3. From 1,000 bits on it is far above a whole row's information, and would overflow."""
    return 2.0 ** min(bits, 1000) * second_moment


def lemma_limits(design: Design, budget: Budget) -> list[Limit]:
    """Lemmas 1 to 3 under a budget.

    Remark 1 extends Lemma 1 to an average length if each row has a word of its own, which no node enforces.
    Remark 2: the summed score of L rows has tails √L times as wide, so the limits for each row stand.
    """
    tails, bits = tails_of(design), budget.bits
    first = Limit("Lemma 1", None, "X is not sub-Gaussian")
    second = Limit("Lemma 2", None, "X is not sub-exponential")
    if tails.sub_gaussian:
        value = sub_gaussian_limit(tails.sub_gaussian, bits)
        first = Limit(first.name, value, f"σ²(k+1)·ln 2, sub-Gaussian with σ² = {tails.sub_gaussian:.4g}")
    if budget.kind is Kind.AVERAGE:
        why = "needs a fixed length, and Remark 1 doesn't extend it"
        if first.value:
            alone = f"Remark 1 gives T ≤ {first.value:.4g} only if each row is coded alone"
            first = Limit(first.name, None, alone)
        return [first, Limit(second.name, None, why), Limit("Lemma 3", None, why)]
    if tails.sub_exponential:
        value = sub_exponential_limit(tails.sub_exponential, bits)
        note = f"σ²((k+1)·ln 2)², sub-exponential with σ = {tails.sub_exponential:.4g}"
        second = Limit(second.name, value, note)
    value = second_moment_limit(tails.second_moment, bits)
    return [first, second, Limit("Lemma 3", value, f"2ᵏ·I₀, second moment I₀ = {tails.second_moment:.4g}")]


def whole_row_limit(design: Design) -> Limit:
    """No message tells more than the row itself."""
    return Limit("A whole row", tails_of(design).full_information, "E‖X‖²/4, for any budget")


def information_limit(design: Design, budget: Budget) -> float:
    """The least of the limits that apply."""
    return min(
        limit.value for limit in (whole_row_limit(design), *lemma_limits(design, budget)) if limit.value
    )
