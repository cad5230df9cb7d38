"""The rows of the two tables, and their printing."""

import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.speed.bench import SMALL, Bench, Unsettled

MISSED = "MISSED"


@dataclass(frozen=True)
class Target:
    case: str
    required: str
    aim: str
    measured: str
    verdict: str
    detail: str = ""

    def cells(self) -> list[str]:
        return [self.case, self.required, self.aim, self.measured, self.verdict, self.detail]


@dataclass(frozen=True)
class Timing:
    interface: str
    feature: str
    small: float
    large: float | None

    def cells(self) -> list[str]:
        return [self.interface, self.feature, _seconds(self.small), _seconds(self.large)]


def verdict(required: bool, aim: bool = False) -> str:
    return MISSED if not required else "aim met" if aim else "met"


def at_most(
    case: str, value: float, required: float, aim: float | None, detail: str = "", unit: str = ""
) -> Target:
    met = verdict(value <= required, aim is not None and value <= aim)
    hope = "" if aim is None else f"≤ {aim:g}{unit}"
    return Target(case, f"≤ {required:g}{unit}", hope, _figure(value) + unit, met, detail)


def at_least(case: str, value: float, required: float, aim: float, detail: str = "") -> Target:
    met = verdict(value >= required, value >= aim)
    return Target(case, f"≥ {required:g}", f"≥ {aim:g}", _figure(value), met, detail)


def ratio(above: float, below: float, required: float, aim: float | None) -> tuple:
    """The figures of a row, in the order that `at_most` and `at_least` take them."""
    return above / below, required, aim, f"{above:.2f} s / {below:.2f} s"


def show(bench: Bench, targets: Sequence[Target], timings: Sequence[Timing], brief: bool) -> None:
    machine = f"{os.cpu_count()} cores ({platform.machine()}), Python {platform.python_version()}"
    print(f"{machine}, seed {bench.seed}, medians of {bench.repeats}.")
    if bench.scale < 1:
        print(f"A trial at {bench.scale:g} of the rows: the targets are for the full sizes.")
    if brief:
        _table(["Case", "Measured", "Detail"], [[row.case, row.measured, row.detail] for row in targets])
    else:
        _table(["Case", "Required", "Aim", "Measured", "Verdict", "Detail"], [row.cells() for row in targets])
    _table(["Interface", "Feature", str(SMALL), str(bench.large)], [row.cells() for row in timings])


def _seconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds:.2f} s" + " (status 3)" * isinstance(seconds, Unsettled)


def _figure(value: float) -> str:
    return f"{value:.0f}" if value >= 20 else f"{value:.2f}"


def _table(header: list[str], rows: list[list[str]]) -> None:
    if rows:
        print()
        for cells in [header, ["---"] * len(header), *rows]:
            print(f"| {' | '.join(cells)} |")
