"""`write_report`: a run's or a sweep's folder to one page, and its figures as files."""

import json
from pathlib import Path

from bitlogit.engine.result import FORMAT
from bitlogit.errors import InputError
from bitlogit.experiments.slices import AXES, slices
from bitlogit.experiments.store import JOURNAL, Sweep, load_sweep
from bitlogit.experiments.summary import summarise, verdicts
from bitlogit.report import drawing
from bitlogit.report.page import Page
from bitlogit.report.run_page import run_page
from bitlogit.report.sweep_figures import slice_chart
from bitlogit.report.tables import LOSS_NAMES, Table, cell_table, slope_words

PAGE, FIGURES = "report.html", "figures"
MOST_CHARTS = 24
"""For each axis. The tables hold the slopes and cells of any further settings."""
LEGEND = (
    "Points are means over all of a cell's runs, and bands are their 95% intervals. Slopes are fitted on the "
    "log axes; against k, only up to k = d. The lower bound is the best of those that apply."
)


def write_report(source: Path, out: Path | None = None) -> Path:
    """`source` is a sweep's folder, a run's folder or a result.json. Gives the page's path."""
    folder = source if source.is_dir() else source.parent
    with drawing.styled():
        page = _sweep_page(load_sweep(source)) if (source / JOURNAL).is_file() else _read_run(source)
    out = out or folder
    (out / FIGURES).mkdir(parents=True, exist_ok=True)
    for chart in page.charts:
        (out / FIGURES / f"{chart.name}.svg").write_bytes(chart.svg)
        (out / FIGURES / f"{chart.name}.png").write_bytes(chart.png)
    (out / PAGE).write_text(page.html(), encoding="utf-8")
    return out / PAGE


def _read_run(source: Path) -> Page:
    path = source / "result.json" if source.is_dir() else source
    if (source / "journal").is_file() and not path.exists():
        raise InputError(f"The run in {source} has no result yet. Repeat its command to resume it.")
    if not path.is_file():
        raise InputError(f"{source} holds no run and no sweep. Give the `out` folder of one.")
    try:
        result = json.loads(path.read_bytes())
        if result["format"] <= FORMAT:
            return run_page(result)
    except (ValueError, LookupError, TypeError):
        raise InputError(
            f"{path} is not a run's result. Give the `out` folder of a run or a sweep."
        ) from None
    raise InputError(f"{path} has format {result['format']}, from a later bitlogit. Upgrade it.")


def _sweep_page(sweep: Sweep) -> Page:
    summaries = summarise(sweep)
    methods = list(dict.fromkeys(cell.method for cell in sweep.cells))
    page = Page(f"Sweep of {', '.join(dict.fromkeys(cell.scheme for cell in sweep.cells))}")
    size = f"Cells: {len(sweep.cells):,}. Repeats in each: {sweep.repeats:,}."
    page.paragraph(f"{size} Nodes: {sweep.cells[0].workers}. Seed: {sweep.seed}.")
    for line in verdicts(sweep, summaries):
        page.paragraph(line)
    for summary in summaries:
        if summary.below_bound:
            page.paragraph(f"Below a lower bound: {summary.cell}.", alert=True)

    cuts = {symbol: pieces for axis, symbol in AXES.items() if (pieces := slices(summaries, axis))}
    page.paragraph(LEGEND if cuts else "For figures, give more than one value of `rows`, `bits` or `dim`.")
    for symbol, pieces in cuts.items():
        page.heading(f"Error against {symbol}")
        for piece in pieces[:MOST_CHARTS]:
            page.chart(slice_chart(piece, methods))
        if len(pieces) > MOST_CHARTS:
            page.paragraph(f"Of {len(pieces):,} settings, {MOST_CHARTS} are drawn. The table has them all.")
        slopes = [
            [piece.setting, method, *(slope_words(*piece.slope(method, loss)) for loss in LOSS_NAMES)]
            for piece in pieces
            for method in sorted(piece.lines, key=methods.index)
        ]
        if rows := [row for row in slopes if any(row[2:])]:
            header = ("Setting", "Scheme", *LOSS_NAMES.values())
            page.table(Table(f"Slopes in {symbol}, with 95% intervals", header, rows))
    page.heading("Cells")
    page.table(cell_table(summaries, list(LOSS_NAMES)))
    return page
