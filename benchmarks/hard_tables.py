"""Fits random hard tables beside statsmodels, with `pooled` and with 8 bits a row.

    python benchmarks/hard_tables.py [--tables 1000] [--first 0] [--only pooled|bits] [--workers 2] [--show]

Each table has one to three hardships. A linear programme says whether a finite optimum exists. statsmodels
finds it, and Newton steps in extended precision confirm or finish its fit. Exits 1 if any check fails.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from hard_tables_data import HARDSHIPS, Table, draw_table
from hard_tables_exact import Exact, exact_fit, is_separated

import bitlogit
from bitlogit.glm.inference import INTERVAL_WIDTH

TOLERANCE = 0.01
"""Of `pooled`'s coefficients, in standard errors; and of its standard errors, relative."""
MOST_QUANTISATION_ERRORS = 5
COVERAGE = (0.92, 0.98)


@dataclass
class Outcome:
    """One scheme on one table."""

    table: Table
    verdict: str  # fitted, separated, unsettled or refused
    has_optimum: bool
    fault: str | None = None
    distance: float = (
        0.0  # of the worst coefficient: in standard errors, or under bits in quantisation errors
    )
    std_error_error: float = 0.0
    covered: list[bool] = field(default_factory=list)
    message_bytes: float = 0.0
    reason: str | None = None  # why it didn't converge


def run_scheme(table: Table, exact: Exact | None, bits: int | None) -> Outcome:
    try:
        result = bitlogit.fit(table.sites(), bits=bits, seed=table.number, as_is="*").raw
    except bitlogit.NotConvergedError as error:
        result = error.result.raw
    except bitlogit.InputError as error:
        return Outcome(table, "refused", exact is not None, f"refused: {error}")
    is_separated = bool(result["details"].get("separated"))
    verdict = "fitted" if result["converged"] else "separated" if is_separated else "unsettled"
    reason = result["reason"]
    sent = (result["uplink"]["message_bits"] + result["uplink"]["summary_bits"]) / 8
    outcome = Outcome(table, verdict, exact is not None, message_bytes=sent, reason=reason)
    if exact is not None and verdict == "fitted":
        _measure(outcome, {entry["name"]: entry for entry in result["coefficients"]}, exact, bits)
    elif verdict == "fitted" and not result["details"].get("unidentified"):
        outcome.fault = "fitted, with no finite optimum"
    elif bits is None and (exact is not None or verdict != "separated"):
        outcome.fault = f"{verdict}, with {'no' if exact is None else 'a'} finite optimum"
    return outcome


def _measure(outcome: Outcome, entries: dict[str, Any], exact: Exact, bits: int | None) -> None:
    ours = [entries[name] for name in outcome.table.names]
    if lost := [entry["name"] for entry in ours if entry["estimate"] is None or not entry["std_error"]]:
        outcome.fault = f"no estimate or error for {', '.join(lost)}"
        return
    gaps = np.abs([entry["estimate"] for entry in ours] - exact.theta)
    if bits is None:
        outcome.distance = float((gaps / exact.errors).max())
        outcome.std_error_error = float(
            np.abs([entry["std_error"] for entry in ours] / exact.errors - 1).max()
        )
        if max(outcome.distance, outcome.std_error_error) > TOLERANCE:
            outcome.fault = f"{outcome.distance:.3g} errors away, errors {outcome.std_error_error:.1%} out"
        return
    # A coefficient with no quantisation error to speak of is held to the tolerance of `pooled`.
    stated = np.hypot([entry["quantisation_error"] or 0 for entry in ours], TOLERANCE * exact.errors)
    outcome.distance, outcome.covered = float((gaps / stated).max()), list(gaps < INTERVAL_WIDTH * stated)
    if outcome.distance > MOST_QUANTISATION_ERRORS:
        outcome.fault = f"{ours[np.argmax(gaps / stated)]['name']} is {outcome.distance:.1f} errors away"


def run_table(number: int, schemes: Sequence[int | None]) -> tuple[list[Outcome], bool]:
    """Each scheme's outcome, and whether statsmodels alone reached the optimum."""
    warnings.simplefilter("ignore")
    table = draw_table(number)
    exact = None if is_separated(table) else exact_fit(table)
    outcomes = [run_scheme(table, exact, bits) for bits in schemes]
    table.columns.clear()
    return outcomes, exact is not None and exact.statsmodels_distance < TOLERANCE


def report(title: str, outcomes: Sequence[Outcome], is_quantised: bool) -> bool:
    def line(name: str, chosen: Callable[[Outcome], bool]) -> None:
        part = list(filter(chosen, outcomes))
        verdicts = Counter(outcome.verdict for outcome in part)
        covered = [hit for outcome in part for hit in outcome.covered]
        worst_error = max((outcome.std_error_error for outcome in part), default=0)
        print(
            f"{name:18}{len(part):7}{sum(outcome.has_optimum for outcome in part):8}{verdicts['fitted']:8}"
            f"{verdicts['separated']:11}{max((outcome.distance for outcome in part), default=0):10.4f}"
            f"{np.mean(covered or np.nan) if is_quantised else worst_error:13.2%}"
            f"{sum(outcome.fault is not None for outcome in part):8}"
        )

    last = "Coverage" if is_quantised else "Worst error"
    print(f"\n{title}\n{'':18} Tables  Finite  Fitted  Separated     Worst{last:>13}  Faults")
    for hardship in HARDSHIPS:
        line(hardship, lambda outcome, hardship=hardship: hardship in outcome.table.hardships)
    line("all", lambda _: True)
    print(f"Mean bytes up: {np.mean([outcome.message_bytes for outcome in outcomes]):,.0f}")
    coverage = np.mean([hit for outcome in outcomes for hit in outcome.covered] or 0)
    return not any(outcome.fault for outcome in outcomes) and (
        not is_quantised or COVERAGE[0] <= coverage <= COVERAGE[1]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tables", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first table's number, which is its seed")
    parser.add_argument("--only", choices=["pooled", "bits"])
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--show", action="store_true", help="list each fault")
    parser.add_argument("--unsettled", action="store_true", help="list the finite optima that were not found")
    arguments = parser.parse_args()
    titles = {None: "pooled, in standard errors", 8: "--bits 8, in quantisation errors"}
    schemes = {"pooled": [None], "bits": [8], None: [None, 8]}[arguments.only]
    numbers = range(arguments.first, arguments.first + arguments.tables)
    with ProcessPoolExecutor(arguments.workers) as pool:
        runs, reached = zip(*pool.map(partial(run_table, schemes=schemes), numbers), strict=True)
    finite = sum(run[0].has_optimum for run in runs)
    print(f"statsmodels alone reached the optimum on {sum(reached)} of the {finite} tables that have one.")
    passes = []
    for bits, outcomes in zip(schemes, zip(*runs, strict=True), strict=True):
        passes.append(report(titles[bits], outcomes, bits is not None))
        for outcome in outcomes:
            if arguments.show and outcome.fault:
                print(f"{outcome.table}: {outcome.fault}")
            if arguments.unsettled and outcome.has_optimum and outcome.reason:
                print(f"{outcome.table}: {outcome.reason}")
    return 0 if all(passes) else 1


if __name__ == "__main__":
    sys.exit(main())
