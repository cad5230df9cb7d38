"""Random tables that are hard to fit. A table's number is its seed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

ROWS = (1_500, 20_000)
LEAST_EVENTS = 8
MOST_DRAWS = 1000
"""Of the labels, for enough events. After so many, the logits are too extreme, and shrink."""


@dataclass
class Table:
    number: int
    hardships: tuple[str, ...]
    site: np.ndarray  # each row's
    logits: np.ndarray
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    labels: np.ndarray = field(default_factory=lambda: np.empty(0))
    names: list[str] = field(default_factory=list)  # of the coefficients

    def __str__(self) -> str:
        return f"Table {self.number} ({len(self.site):,} rows; {', '.join(self.hardships)})"

    def sites(self) -> list[dict[str, Any]]:
        cells = {**self.columns, "label": self.labels}
        return [{name: cells[name][self.site == site] for name in cells} for site in np.unique(self.site)]

    def model(self) -> dict[str, np.ndarray]:
        """The model matrix by coefficient: ones, numbers, and dummies for all levels but the first."""
        model = {"intercept": np.ones(len(self.site))}
        for name, values in self.columns.items():
            if values.dtype.kind == "U":
                model |= {f"{name}={level}": 1.0 * (values == level) for level in np.unique(values)[1:]}
            else:
                model[name] = values
        return model

    def add(self, values: np.ndarray, effect: np.ndarray | float = 0.0) -> None:
        self.columns[f"x{len(self.columns) + 1}"] = values
        self.logits = self.logits + effect


def heavy_tails(table: Table, generator: np.random.Generator) -> None:
    for _ in range(generator.integers(1, 4)):
        if generator.random() < 0.5:
            values = generator.standard_t(generator.choice([1, 1.5, 2, 3]), len(table.site))
        else:
            values = generator.lognormal(0, generator.uniform(1, 3), len(table.site))
        table.add(values, generator.normal(0, 0.3) * generator.choice([0, 0.1, 1]) * values)


def rare_levels(table: Table, generator: np.random.Generator) -> None:
    """Levels of 3 to 60 rows beside common ones. The baseline may be any of them."""
    common, rare = generator.integers(1, 5), generator.integers(1, 6)
    codes = generator.integers(0, common, len(table.site))
    for level in range(common, common + rare):
        codes[generator.choice(len(codes), int(3 * 20 ** generator.random()), replace=False)] = level
    names = generator.permutation(list("abcdefghi"))
    table.add(names[codes], generator.normal(0, 0.7, common + rare)[codes])


def near_collinearity(table: Table, generator: np.random.Generator) -> None:
    rows, kind = len(table.site), generator.integers(3)
    if kind == 0:  # powers of a year
        years = generator.integers(2000, generator.integers(2008, 2025), rows).astype(float)
        for power in range(1, generator.integers(3, 5)):
            table.add(
                years**power, generator.normal(0, 0.2) * ((years - years.mean()) / years.std()) ** power
            )
    elif kind == 1:  # a start and an end, as timestamps
        starts, lengths = 1.7e9 + generator.integers(0, 10**7, rows), generator.integers(1, 60, rows)
        table.add(starts)
        table.add(starts + lengths, generator.normal(0, 0.02) * (lengths - 30))
    else:
        parts = generator.standard_normal((2, rows))
        for part in parts:
            table.add(part, generator.normal(0, 0.5) * part)
        table.add(parts.sum(axis=0) + 10 ** generator.uniform(-7, -1) * generator.standard_normal(rows))


def unlike_sites(table: Table, generator: np.random.Generator) -> None:
    """Each site has its own centre, spread and rate of events, and the last has a level to itself."""
    sites, noise = table.site.max() + 1, generator.standard_normal(len(table.site))
    values = generator.normal(0, 3, sites)[table.site] + generator.lognormal(0, 1, sites)[table.site] * noise
    table.add(values, 0.5 * values / values.std() + generator.normal(0, 1.2, sites)[table.site])
    own = (table.site == sites - 1) & (generator.random(len(values)) < 0.3)
    table.add(np.where(own, "own", "common"), 0.5 * own)


def rare_events(table: Table, generator: np.random.Generator) -> None:
    events = 2 * LEAST_EVENTS * (len(table.site) / 30 / LEAST_EVENTS / 2) ** generator.random()
    low, high = -1e9, 1e9
    for _ in range(60):
        shift = (low + high) / 2
        expected = (0.5 + np.tanh((table.logits + shift) / 2) / 2).sum()
        low, high = (low, shift) if expected > events else (shift, high)
    table.logits = table.logits + low


def far_values(table: Table, generator: np.random.Generator) -> None:
    """Codes for a missing value, written over the true ones: in any rows, or only in those of one class."""
    code = generator.choice([-1, 1]) * (10.0 ** generator.choice([3, 3, 4, 6, 8]) - 1)
    eligible = np.arange(len(table.site))
    if generator.random() < 0.4:
        eligible = np.flatnonzero(table.labels == generator.integers(2))
    count = max(int((len(eligible) / 8) ** generator.random()), 1)
    rows = generator.choice(eligible, count, replace=False)
    for name in ["x1", "x2"][: generator.integers(1, 3)]:
        table.columns[name][rows] = code


HARDSHIPS: dict[str, Callable[[Table, np.random.Generator], None]] = {
    "heavy tails": heavy_tails,
    "rare levels": rare_levels,
    "near collinearity": near_collinearity,
    "unlike sites": unlike_sites,
    "rare events": rare_events,
    "far values": far_values,
}


def draw_table(number: int) -> Table:
    generator = np.random.default_rng(number)
    rows = int(np.exp(generator.uniform(*np.log(ROWS))))
    chosen = generator.choice(list(HARDSHIPS), generator.integers(1, 4), replace=False)
    shares = generator.dirichlet(np.full(generator.integers(2, 5), 4.0))
    site = generator.choice(len(shares), rows, p=shares)
    table = Table(number, tuple(name for name in HARDSHIPS if name in chosen), site, np.zeros(rows))
    shared, count = generator.standard_normal(rows), generator.integers(2, 7)
    for _ in range(count):
        values = 0.6 * shared + 0.8 * generator.standard_normal(rows)
        centre, scale = generator.choice([0, 5]), 10 ** generator.uniform(-1, 1.3)
        table.add((centre + values) * scale, generator.normal(0, 1.2 / count**0.5) * values)
    for name in table.hardships:
        if name != "far values":
            HARDSHIPS[name](table, generator)
    draws = 0
    while min(table.labels.sum(), (1 - table.labels).sum()) < LEAST_EVENTS:
        if (draws := draws + 1) > MOST_DRAWS:
            table.logits *= 0.99
        table.labels = 1 * (generator.logistic(size=rows) < table.logits)
    if "far values" in table.hardships:
        far_values(table, generator)
    table.names = list(table.model())
    return table
