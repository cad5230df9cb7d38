"""A run's result as an object."""

import os
import warnings
from dataclasses import dataclass, field, fields
from pathlib import Path

from bitlogit.api.sites import Features, open_table
from bitlogit.arrays import Floats
from bitlogit.engine.predict import load_result, predict
from bitlogit.engine.result import FORMAT, Result, inference, result_json
from bitlogit.errors import BitlogitError, InputError, printable


@dataclass(frozen=True)
class Coefficient:
    """On the table's own scale. A redundant column has no estimate, and a failed run has no tests."""

    estimate: float | None
    std_error: float | None
    z: float | None
    p: float | None
    ci_low: float | None  # of the 95% interval
    ci_high: float | None
    odds_ratio: float | None


@dataclass(frozen=True)
class Traffic:
    """What the sites sent and received. Wire bytes are zero for a run in one process, which has no wire."""

    messages: int
    message_bits: int
    summary_bits: int
    uplink_wire_bytes: int
    downlink_wire_bytes: int


@dataclass(frozen=True)
class FitResult:
    raw: Result = field(repr=False)
    """All that result.json holds, such as a synthetic run's "truth" and "bounds"."""

    @property
    def converged(self) -> bool:
        return bool(self.raw["converged"])

    @property
    def reason(self) -> str | None:
        """Why the run didn't converge, and the remedy."""
        return None if self.converged else str(self.raw["reason"])

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self.raw["warnings"])

    @property
    def rows(self) -> int:
        return int(self.raw["rows"])

    @property
    def coefficients(self) -> dict[str, Coefficient]:
        """By name, in the model's order."""
        entries = (entry | inference(entry, self.converged) for entry in self.raw["coefficients"])
        return {
            entry["name"]: Coefficient(*(entry[column.name] for column in fields(Coefficient)))
            for entry in entries
        }

    @property
    def traffic(self) -> Traffic:
        up, down = self.raw["uplink"], self.raw["downlink"]
        return Traffic(
            up["messages"], up["message_bits"], up["summary_bits"], up["wire_bytes"], down["wire_bytes"]
        )

    def summary(self) -> str:
        """The verdict, the traffic and the table of coefficients, as plain text."""
        table = [["name", *(column.name for column in fields(Coefficient))]]
        for name, coefficient in self.coefficients.items():
            cells = ("-" if value is None else f"{value:.4g}" for value in vars(coefficient).values())
            table.append([printable(name), *cells])
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table]
        notes = [*self.warnings, *([] if self.converged else [f"NOT CONVERGED. {self.reason}"])]
        return "\n".join([self._headline(), *map(printable, notes), *lines])

    def predict_proba(self, table: str | os.PathLike[str] | Features) -> Floats:
        """The positive class's probability for each row, or NaN where the row is incomplete."""
        if not self.converged:
            raise NotConvergedError(self)
        return predict(self.raw, open_table(table))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write result.json, which `load` and `bitlogit predict` read."""
        Path(path).write_text(f"{result_json(self.raw)}\n", encoding="utf-8")

    def __repr__(self) -> str:
        return f"<FitResult {self._headline()}{'' if self.converged else ' NOT CONVERGED.'}>"

    def _headline(self) -> str:
        traffic, sites = self.traffic, len(self.raw["sites"])
        return (
            f"{self.raw['scheme']}: {self.rows:,} rows at {sites} site{'s' * (sites != 1)}, "
            f"{traffic.message_bits:,} message bits and {traffic.summary_bits:,} summary bits."
        )


class NotConvergedError(BitlogitError):
    """A run gave no answer to rely on. `result` holds where it stopped."""

    exit_status = 3

    def __init__(self, result: FitResult) -> None:
        super().__init__(result)  # as the one argument, so that the error survives pickling
        self.result = result

    def __str__(self) -> str:
        return printable(self.result.reason or "")


def load(path: str | os.PathLike[str]) -> FitResult:
    """Read a result.json, or the folder that holds one. It warns if that run didn't converge."""
    result = FitResult(load_result(path))
    try:
        later = result.raw["format"] > FORMAT
        if not later:
            result.summary()  # reads every key that the result's properties need
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{path} is not a run's result. Give a result.json that bitlogit wrote.") from None
    if later:
        raise InputError(f"{path} is from a later release. Upgrade bitlogit to read it.")
    if not result.converged:
        warnings.warn(f"This run didn't converge. {result.reason}", stacklevel=2)
    return result
