"""Lower bounds on the expected error at the worst θ, and the paper's upper bound."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from bitlogit.bounds.lemmas import Limit, information_limit, lemma_limits, whole_row_limit
from bitlogit.bounds.rate_distortion import least_error_a_row
from bitlogit.bounds.tails import least_curvature, tails_of
from bitlogit.data.designs import Design
from bitlogit.protocol import Budget, Kind, cut

LOSSES = ("squared_error", "excess_risk")
BOXES = np.geomspace(1e-5, 3, 400)
"""The half-widths B that Corollary 1 tries. Each gives a true bound, so the grid only costs sharpness."""
ASYMPTOTIC_ROWS = 10
"""The sharp bound is a limit in n. It is shown from this many times d²/k rows on."""
LOCAL_SHARE = 0.05
"""A local bound is shown once it is under this share of ‖θ‖². Before that, shrinking θ can beat it."""


@dataclass(frozen=True)
class Bound:
    name: str
    loss: str  # one of LOSSES
    value: float | None  # None if it doesn't apply
    note: str  # what binds and what is assumed, or why it doesn't apply


def van_trees(dim: int, rows: int, information: float, box: float = math.inf) -> float:
    """Equation (2): the least squared error on the box ±`box`, if each row gives Tr I_M ≤ `information`."""
    return dim**2 / (rows * information + dim * (math.pi / box) ** 2)


def theorems(design: Design, budget: Budget, rows: int) -> list[Bound]:
    """Theorems 1 to 3 with B = ∞, and then their common first term, which holds under any budget."""
    whole = whole_row_limit(design)

    def theorem(name: str, limit: Limit) -> Bound:
        if limit.value is None or whole.value is None:
            return Bound(name, "squared_error", None, limit.note)
        information = min(limit.value, whole.value)
        binding = limit.note if limit.value <= whole.value else f"E‖X‖²/4, which is below {limit.name}"
        value = van_trees(design.dim, rows, information)
        return Bound(name, "squared_error", value, f"T = {information:.4g} from {binding}")

    limits = enumerate(lemma_limits(design, budget), start=1)
    return [*(theorem(f"Theorem {number}", limit) for number, limit in limits), theorem("Whole rows", whole)]


def corollary_condition(dim: int, sigma_squared: float) -> float:
    """The least n·k for which the paper states Corollary 1."""
    return dim**4 * sigma_squared**2 * math.log(dim * math.sqrt(sigma_squared))


def corollary(design: Design, budget: Budget, rows: int) -> list[Bound]:
    """Corollary 1: λ/2 times equation (2), on the best box. Its proof also serves heavier tails."""
    information, curvatures = information_limit(design, budget), least_curvature(design, BOXES)
    value, box, curvature = max(
        (curvature / 2 * van_trees(design.dim, rows, information, box), box, curvature)
        for box, curvature in zip(BOXES.tolist(), curvatures.tolist(), strict=True)
    )
    note, sigma_squared = f"B = {box:.3g}, λ = {curvature:.3g}", tails_of(design).sub_gaussian
    if sigma_squared is None:
        return [
            Bound("Corollary 1", "excess_risk", None, "X is not sub-Gaussian"),
            Bound(
                "Corollary 1, heavy tails",
                "excess_risk",
                value or None,
                note if value else "E X⁴ is infinite",
            ),
        ]
    least = corollary_condition(design.dim, sigma_squared)
    met = "holds" if rows * budget.bits >= least else "fails, but this form doesn't need it"
    return [Bound("Corollary 1", "excess_risk", value, f"{note}; nk ≥ {max(least, 0):.3g} {met}")]


def kept_share(dim: int, bits: int) -> float:
    """The most of a Gaussian vector's variance that `bits` bits can keep, by rate-distortion."""
    return 1 - math.pow(4, -bits / dim) if dim else 1.0


def sharp_gaussian(design: Design, budget: Budget, rows: int) -> Bound:
    """Given the residuals, the score across θ is Gaussian, for one row or summed over a batch."""
    dim, name = design.dim, "Sharp Gaussian"
    if obstacle := _gaussian_obstacle(design, budget, rows):
        return Bound(name, "excess_risk", None, obstacle)
    share = kept_share(dim - 1, budget.bits)
    value = ((dim - 1) / share + 1) / (2 * rows)
    return Bound(name, "excess_risk", value, f"asymptotic; a message keeps at most s = {share:.3g}")


def rate_distortion(design: Design, budget: Budget, rows: int, signal: float) -> Bound:
    """The same argument for squared error, whose directions differ in cost. It knows the signal."""
    name, loss = "Rate-distortion", "squared_error"
    if obstacle := _gaussian_obstacle(design, budget, rows):
        return Bound(name, loss, None, obstacle)
    value = least_error_a_row(design, budget.bits, signal) / rows
    if value > LOCAL_SHARE * signal**2:
        return Bound(name, loss, None, "asymptotic, and the error is not yet small beside θ")
    return Bound(name, loss, value, f"asymptotic; at the worst θ near any of signal {signal:g}")


def lower_bounds(
    design: Design, budget: Budget, rows: int, signal: float = 0.0, void: str = ""
) -> dict[str, Any]:
    """The `bounds` of a result: the best for each loss, and all of them.

    `void` says why the budget's bounds don't cover a run. The one for whole rows covers any.
    """
    *limited, whole = theorems(design, budget, rows)
    limited += [
        rate_distortion(design, budget, rows, signal),
        *corollary(design, budget, rows),
        sharp_gaussian(design, budget, rows),
    ]
    if void:
        limited = [replace(bound, value=None, note=void) for bound in limited]
    bounds = sorted([*limited, whole], key=lambda bound: LOSSES.index(bound.loss))
    best = {
        loss: max((bound.value for bound in bounds if bound.loss == loss and bound.value), default=None)
        for loss in LOSSES
    }
    return {**best, "all": [asdict(bound) for bound in bounds]}


def applying(bounds: Mapping[str, Any], loss: str) -> dict[str, float]:
    """From `lower_bounds`, the values of those on one loss that apply, by name."""
    return {
        bound["name"]: bound["value"] for bound in bounds["all"] if bound["loss"] == loss and bound["value"]
    }


def bound_on_box(design: Design, budget: Budget, rows: int, box: float) -> Bound:
    information = information_limit(design, budget)
    value = van_trees(design.dim, rows, information, box)
    return Bound(
        "van Trees on a box", "squared_error", value, f"T = {information:.4g}, every |θ_j| ≤ {box:g}"
    )


def grouped_upper_bound(design: Design, budget: Budget, rows: int) -> Bound:
    """Section 2.1 with its constant: d² / (2(k − 1)·n) when k − 1 divides d, at every θ, as n grows."""
    name = "Section 2.1"
    if design.name != "class-conditional":
        return Bound(name, "excess_risk", None, "its proof needs the class-conditional design")
    if budget.bits < 2 or budget.kind is Kind.BATCH:
        return Bound(name, "excess_risk", None, "needs 2 bits or more from each row")
    value = sum(math.sqrt(len(group)) for group in cut(range(design.dim), budget.bits - 1)) ** 2 / (2 * rows)
    return Bound(name, "excess_risk", value, "asymptotic; the grouped scheme reaches it")


def _gaussian_obstacle(design: Design, budget: Budget, rows: int) -> str:
    least_rows = math.ceil(ASYMPTOTIC_ROWS * design.dim**2 / min(budget.bits, design.dim))
    if design.name != "gaussian":
        return "X is not Gaussian"
    if budget.kind is Kind.AVERAGE:
        return "needs a fixed length: large residuals may take more bits"
    return f"asymptotic, and n is below {least_rows:,}" * (rows < least_rows)
