"""The cells of a sweep, and the job of each repeat."""

import itertools
import math
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace

from bitlogit.data.designs import SIGN_DESIGNS, Design
from bitlogit.data.synthetic import Experiment
from bitlogit.engine.job import Job, check_job, declared_parameters, default_scheme
from bitlogit.engine.keywords import from_keywords
from bitlogit.errors import InputError
from bitlogit.protocol.limits import require_range
from bitlogit.protocol.plugins import Parameters, Value, with_defaults
from bitlogit.quantisers import load_quantiser
from bitlogit.randomness import derive_seed
from bitlogit.schemes import load_scheme
from bitlogit.schemes.options import Options

MAX_CELLS = 10**4
SEED_BITS = 48
"""Few enough for a spreadsheet to keep every digit."""


@dataclass(frozen=True)
class Cell:
    """One setting. The fields are named as the options of `bitlogit run`, and every seed rests on them."""

    design: str
    dim: int
    signal: float
    correlation: float
    degrees: float | None  # None but for student-t
    workers: int
    scheme: str
    quantiser: str | None
    average: bool
    rows_per_message: int
    bits: int | None
    rows: int
    epsilon: float | None = None
    unknown_law: bool = False
    parameters: str = ""  # a plug-in's own, as words NAME=VALUE

    @property
    def options(self) -> Options:
        parameters = dict(word.split("=", 1) for word in shlex.split(self.parameters))
        return from_keywords(Options, vars(self), parameters=parameters)

    def job(self, seed: int = 0) -> Job:
        degrees = Design.degrees if self.degrees is None else self.degrees
        design = Design(self.design, self.dim, self.correlation, degrees)
        return Job(self.options, Experiment(design, self.rows, self.signal, self.workers), seed)

    def seed(self, sweep_seed: int, repeat: int) -> int:
        """A field at its default is left out, so that a new field changes no stored sweep's seeds."""
        values = (value for axis in fields(self) if (value := getattr(self, axis.name)) != axis.default)
        return derive_seed(sweep_seed, "sweep", *map(str, values), repeat) % (1 << SEED_BITS)

    @property
    def method(self) -> str:
        """The scheme, with its settings and any budget but the strict one."""
        privacy, blind = self.epsilon and f"ε = {self.epsilon:g}", "law unknown" * self.unknown_law
        parts = (self.scheme, self.quantiser, self.parameters, self.budget, privacy, blind)
        return ", ".join(map(str, filter(None, parts)))

    @property
    def budget(self) -> str:
        if self.rows_per_message > 1:
            return f"{self.rows_per_message:,} rows a message"
        return "average budget" if self.average else ""

    def setting(self, *without: str) -> str:
        """The data and the bits in words, but for the fields named."""
        parts = {
            "design": self.design,
            "degrees": self.degrees and f"{self.degrees:g} degrees",
            "correlation": self.correlation and f"correlation {self.correlation:g}",
            "signal": f"signal {self.signal:g}",
            "dim": f"d = {self.dim:,}",
            "bits": self.bits and f"k = {self.bits:,}",
            "rows": f"n = {self.rows:,}",
        }
        return ", ".join(str(words) for name, words in parts.items() if words and name not in without)

    def __str__(self) -> str:
        return f"{self.method} on {self.setting()}"


@dataclass(frozen=True)
class Grid:
    """Values for each field of a cell. Every combination is one."""

    design: Sequence[str] = ("class-conditional",)
    dim: Sequence[int] = (28,)
    signal: Sequence[float] = (0.5,)
    correlation: Sequence[float] = (0.0,)
    degrees: Sequence[float] = (Design.degrees,)
    workers: Sequence[int] = (4,)
    scheme: Sequence[str] = ("",)  # an empty name stands for the one that suits the cell
    quantiser: Sequence[str | None] = (None,)
    average: Sequence[bool] = (False,)
    rows_per_message: Sequence[int] = (1,)
    bits: Sequence[int] = (8,)
    rows: Sequence[int] = (10**4, 10**5)
    epsilon: Sequence[float | None] = (None,)
    unknown_law: Sequence[bool] = (False,)
    parameters: Mapping[str, Sequence[Value]] = field(default_factory=dict)

    def cells(self) -> tuple[list[Cell], Counter[str]]:
        """The cells that can run, and how many can't for each reason. A value out of range is refused."""
        *axes, own = (getattr(self, axis.name) for axis in fields(Cell))
        require_range("The number of cells", math.prod(map(len, [*axes, *own.values()])), 1, MAX_CELLS)
        choices = [dict(zip(own, values, strict=True)) for values in itertools.product(*own.values())]
        for quantiser in filter(None, self.quantiser):
            load_quantiser(quantiser)
        cells, skipped = [], Counter[str]()
        for cell in dict.fromkeys(
            _tidy(Cell(*values), given) for values in itertools.product(*axes) for given in choices
        ):
            if reason := _obstacle(cell):
                skipped[reason] += 1
            else:
                cells.append(cell)
        if not cells:
            raise InputError(f"No cell of the grid can run. {' '.join(skipped)}")
        if any(self.quantiser) and not any(cell.quantiser for cell in cells):
            raise InputError("None of these schemes takes a `quantiser`. Drop it, or add score to `scheme`.")
        if unknown := own.keys() - {name for cell in cells for name in cell.options.parameters}:
            raise InputError(f"None of these schemes or quantisers has a parameter {min(unknown)!r}.")
        return cells, skipped


def _tidy(cell: Cell, parameters: Parameters) -> Cell:
    """One spelling for each setting, without the values that have no bearing on it."""
    budget = Options(
        "score",
        quantiser=cell.quantiser,
        average=bool(cell.budget),
        unknown_law=bool(cell.epsilon or cell.unknown_law),
    )
    name = cell.scheme or default_scheme(budget, Experiment(Design(cell.design, 1), 4, 0))
    scheme = load_scheme(name)
    if scheme.least_bits is None:
        cell = replace(cell, bits=None, average=False, rows_per_message=1)
    quantiser = cell.quantiser if "quantiser" in scheme.takes else None
    declared = declared_parameters(Options(name, quantiser=quantiser))
    chosen = with_defaults(
        name, declared, {key: parameters[key] for key in declared.keys() & parameters.keys()}
    )
    return replace(
        cell,
        scheme=name,
        signal=float(cell.signal),
        correlation=cell.correlation + 0.0,  # also turns −0.0 into 0.0
        degrees=float(cell.degrees or 0) if cell.design == "student-t" else None,
        quantiser=quantiser,
        parameters=shlex.join(f"{key}={value}" for key, value in chosen.items() if key in parameters),
    )


def _obstacle(cell: Cell) -> str | None:
    """Why these values, each of them fine, don't go together."""
    if cell.correlation and cell.design in SIGN_DESIGNS:
        return f"The {cell.design} design takes no `correlation`."
    if cell.average and cell.rows_per_message > 1:
        return "`average` and `rows_per_message` are different budgets."
    if cell.epsilon and cell.budget:
        return "`epsilon` needs k bits from each row."
    return objection(cell.job())


def objection(job: Job) -> str | None:
    """Why the job's scheme can't do it, without the remedy, which is meant for a single run."""
    try:
        check_job(job)
    except InputError as error:
        return f"{str(error).partition('. ')[0].rstrip('.')}."
    return None
