"""Redraws docs/figures/ from four sweeps, and checks the slopes, the elbow and the lower bounds.

    python benchmarks/reproduce.py [--seed 0] [--out docs/figures] [--keep DIR]

Exits 1 if a figure misses its target.
"""

import argparse
import io
import math
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from bitlogit.experiments.executors import local_processes
from bitlogit.experiments.grid import Cell, Grid
from bitlogit.experiments.slices import slices
from bitlogit.experiments.store import Sweep
from bitlogit.experiments.summary import Summary, summarise
from bitlogit.experiments.sweep import run_sweep
from bitlogit.randomness import derive_seed
from bitlogit.report import drawing
from bitlogit.report.sweep_figures import add_legends, draw_means, draw_slice, mark_elbow, slice_chart
from bitlogit.report.sweep_tables import slope_words
from bitlogit_cli.terminal import log, print_table

LOSS = "squared_error"
SCHEMES = ("grouped", "moment", "score")
POWERS = tuple(2**power for power in range(9))
SWEEPS = {
    "rows": (
        Grid(
            ("class-conditional", "uniform"),
            signal=(2,),
            scheme=SCHEMES,
            rows=(10**4, 3 * 10**4, 10**5, 3 * 10**5, 10**6),
        ),
        15,
    ),
    "law": (Grid(dim=(8, 16, 32, 64), scheme=("moment",), bits=POWERS, rows=(10**5,)), 30),
    "bits": (
        Grid(
            ("gaussian",),
            (32,),
            (2,),
            scheme=("score",),
            quantiser=("spherical", "eden", "dither"),
            bits=POWERS[1:],  # with one bit, dither has none for its scale
            rows=(10**5,),
        ),
        8,
    ),
    "tails": (
        Grid(
            ("gaussian", "laplace", "student-t"),
            (16,),
            (1,),
            scheme=SCHEMES,
            average=(False, True),
            rows_per_message=(1, 8),
            bits=(2, 8),
            rows=(5 * 10**4,),
        ),
        6,
    ),
}
SECOND_LOOK = 10
"""A cell whose interval is below a bound is measured afresh, with this many times the repeats."""
Check = tuple[str, str, str, bool]
"""What was measured, its value, its target, and whether that is met."""


def near(name: str, value: float, margin: float, target: float, tolerance: float) -> Check:
    return name, slope_words(value, margin), slope_words(target, tolerance), abs(value - target) <= tolerance


def rows_figure(summaries: Sequence[Summary]) -> Figure:
    figure, panels = drawing.panels("Error against rows: d = 28, k = 8, signal 2", 2, 4.9, sharey=True)
    titles = ("Class-conditional X: every scheme falls as 1/n", "Uniform X: grouped stops at its bias")
    for axes, piece, title in zip(panels, slices(summaries, "rows"), titles, strict=True):
        draw_slice(axes, piece, LOSS, SCHEMES)
        axes.set_title(title)
    panels[1].set_ylabel("")
    add_legends(figure, panels)
    return figure


def rows_checks(summaries: Sequence[Summary]) -> Iterator[Check]:
    for piece in slices(summaries, "rows"):
        for method, line in piece.lines.items():
            design = line[0].cell.design
            target = 0 if (method, design) == ("grouped", "uniform") else -1
            yield near(f"Slope in n: {method}, {design}", *piece.slope(method, LOSS), target, 0.1)


def law_figure(summaries: Sequence[Summary]) -> Figure:
    title = "The d²/k law: moment on the class-conditional design, signal 0.5, n = 100,000"
    figure, (apart, together) = drawing.panels(title, 2, 4.9)
    for index, piece in enumerate(slices(summaries, "bits")):
        line = piece.lines["moment"]
        dim, rows, bits = line[0].cell.dim, line[0].cell.rows, np.array(piece.places(line))
        name = f"d = {dim}: slope {slope_words(*piece.slope('moment', LOSS))} up to k = d"
        draw_means(apart, bits.tolist(), line, LOSS, index, name)
        draw_means(together, (bits / dim).tolist(), line, LOSS, index, f"d = {dim}", rows / dim)
    shares = np.array([1 / 64, 1, 32])
    together.plot(shares, 4 * np.maximum(1 / shares, 1), "--", color=drawing.INK, label="4·max(d/k, 1)")
    apart.plot([], [], color=drawing.GREY, label="predicted", **drawing.PREDICTED)
    drawing.log_axes(apart, "Bits in a message, k", "Mean squared error")
    drawing.log_axes(together, "Bits for each coefficient, k/d", "Mean squared error × n/d")
    apart.set(title="Error falls as 1/k until k = d", xticks=POWERS)
    together.set_title("Rescaled, the curves are one")
    together.set_xticks([1 / 64, 1 / 16, 1 / 4, 1, 4, 16], ["1/64", "1/16", "1/4", "1", "4", "16"])
    mark_elbow(together, 1)
    add_legends(figure, [apart, together])
    return figure


def law_checks(summaries: Sequence[Summary]) -> Iterator[Check]:
    """The elbow is found, not assumed: it is the k/d at which a bent line fits the rescaled errors best."""
    dims, bits, errors = np.log([(s.cell.dim, s.cell.bits, s.losses[LOSS].mean) for s in summaries]).T
    shares, ones = bits - dims, np.ones(len(dims))

    def fit(columns: Sequence[np.ndarray], values: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        matrix = np.column_stack(columns)
        weights, (squares,), *_ = np.linalg.lstsq(matrix, values)
        variances = np.diag(np.linalg.inv(matrix.T @ matrix)) * squares / (len(values) - len(columns))
        return weights, 2 * np.sqrt(variances), squares

    for side, name, targets in ((shares <= 0, "k ≤ d", (2, -1)), (shares >= 0, "k ≥ d", (1, 0))):
        weights, margins, _ = fit([dims[side], bits[side], ones[side]], errors[side])
        for symbol, weight, margin, target in zip("dk", weights, margins, targets, strict=False):
            yield near(f"Power of {symbol}, for {name}", weight, margin, target, 0.1)
    elbow = min(
        np.linspace(-2.5, 2.5, 251),
        key=lambda at: fit([np.minimum(shares, at), np.maximum(shares, at), ones], errors - dims)[2],
    )
    yield near("Elbow, as k/d", math.exp(elbow), math.nan, 1, 0.25)


def bound_checks(summaries: Sequence[Summary], second_look: Sequence[Summary]) -> Iterator[Check]:
    """Some bounds are tight, so a 95% interval falls below one now and then. A real breach would stay."""
    final = {summary.cell: summary for summary in (*summaries, *second_look)}
    bounded = [summary for summary in final.values() if summary.bounded]
    above = sum(not summary.below_bound for summary in bounded)
    name = f"Cells with n ≥ 100·d²/k above every bound ({len(second_look)} after a second look)"
    yield name, str(above), str(len(bounded)), above == len(bounded) > 0
    for name in bounded[0].losses:
        ratio, nearest = min((s.losses[name].mean / s.losses[name].bound, str(s.cell)) for s in bounded)
        log(f"Least {name.replace('_', ' ')} over its best lower bound: {ratio:.2f}, for {nearest}")


def save(chart: drawing.Chart, path: Path) -> None:
    """With a palette, which takes a third of the bytes."""
    Image.open(io.BytesIO(chart.files["png"])).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(
        path, optimize=True
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "figures")
    parser.add_argument("--keep", type=Path, help="keep the sweeps here, to resume them or to report on them")
    arguments, started = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as scratch, local_processes() as executor:

        def measure(name: str, cells: list[Cell], repeats: int, seed: int = arguments.seed) -> list[Summary]:
            sweep = Sweep(cells, repeats, seed)
            run_sweep(sweep, (arguments.keep or Path(scratch)) / name, executor)
            failed = sum(not run["converged"] for run in sweep.runs.values())
            log(f"{time.monotonic() - started:4.0f} s  {name}: {sweep.size:,} runs, {failed} not converged")
            return summarise(sweep)

        found = {name: measure(name, grid.cells()[0], repeats) for name, (grid, repeats) in SWEEPS.items()}
        everything = [summary for summaries in found.values() for summary in summaries]
        fresh = derive_seed(arguments.seed, "second look")  # the first runs were picked for being low
        second_look = [
            measure(f"second-look-{index}", [summary.cell], SECOND_LOOK * summary.runs, fresh)[0]
            for index, summary in enumerate(everything)
            if summary.below_bound
        ]

    arguments.out.mkdir(parents=True, exist_ok=True)
    (by_bits,) = slices(found["bits"], "bits")
    with drawing.styled():
        save(drawing.render(rows_figure(found["rows"]), ""), arguments.out / "rows.png")
        save(drawing.render(law_figure(found["law"]), ""), arguments.out / "law.png")
        save(slice_chart(by_bits, list(by_bits.lines)), arguments.out / "bits.png")
    checks = [*rows_checks(found["rows"]), *law_checks(found["law"]), *bound_checks(everything, second_look)]
    rows = [(*texts, "met" if met else "MISSED") for *texts, met in checks]
    print_table("Squared error, with 95% intervals", ("", "Measured", "Target", ""), rows)
    return int(not all(met for *_, met in checks))


if __name__ == "__main__":
    sys.exit(main())
