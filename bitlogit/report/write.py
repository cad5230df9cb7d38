"""`write_report`: a run's or a sweep's folder to one page, and its figures as files."""

from collections.abc import Callable, Sequence
from pathlib import Path

from bitlogit.engine.result import read_result, reworded
from bitlogit.errors import InputError
from bitlogit.experiments.slices import AXES, slices
from bitlogit.experiments.store import JOURNAL, Sweep, load_sweep
from bitlogit.experiments.summary import summarise, verdicts
from bitlogit.report import drawing
from bitlogit.report.page import Page
from bitlogit.report.run_page import run_page
from bitlogit.report.sweep_figures import slice_chart
from bitlogit.report.sweep_tables import cell_table, slope_words
from bitlogit.report.tables import LOSS_NAMES, Table

PAGE, FIGURES = "report.html", "figures"
MOST_CHARTS = 24
"""For each axis. The tables hold the slopes and cells of any further settings."""
LEGEND = (
    "Points are means over all of a cell's runs, and bands are their 95% intervals. Slopes are fitted on the "
    "log axes; against k, only up to k = d. A lower bound is drawn where it applies."
)


def write_report(
    sources: Sequence[Path], out: Path | None = None, wording: Callable[[str], str] = str
) -> Path:
    """A source is the folder of a sweep, a run or a study, or a result.json. Gives the page's path."""
    first = sources[0]
    with drawing.styled():
        is_sweep = len(sources) == 1 and (first / JOURNAL).is_file()
        page = _sweep_page(load_sweep(first), wording) if is_sweep else _runs_page(sources, wording)
    out = out or (first if first.is_dir() else first.parent)
    (out / FIGURES).mkdir(parents=True, exist_ok=True)
    for chart in page.charts:
        for suffix, content in chart.files.items():
            (out / FIGURES / f"{chart.name}.{suffix}").write_bytes(content)
    (out / PAGE).write_text(page.html(), encoding="utf-8")
    return out / PAGE


def _runs_page(sources: Sequence[Path], wording: Callable[[str], str]) -> Page:
    paths = [path for source in sources for path in _runs_in(source)]
    jobs = {int(path.parent.name): path for path in paths if path.parent.match("jobs/[0-9][0-9][0-9][0-9]")}
    numbered = jobs if len(jobs) == len(paths) else dict(enumerate(paths, start=1))
    results = {number: reworded(read_result(path), wording) for number, path in numbered.items()}
    try:
        return run_page(results)
    except (ValueError, LookupError, TypeError):
        raise InputError(
            f"{' or '.join(map(str, paths))} is not a run's result as bitlogit wrote it."
        ) from None


def _runs_in(source: Path) -> list[Path]:
    """A study's folder stands for its finished jobs."""
    if source.is_file() or any((source / name).is_file() for name in ("result.json", "journal")):
        return [source]
    if jobs := sorted(source.glob("jobs/*/result.json")):
        return jobs
    raise InputError(f"{source} holds no run and no sweep. Give the `out` folder of one.")


def _sweep_page(sweep: Sweep, wording: Callable[[str], str]) -> Page:
    summaries = summarise(sweep)
    methods = list(dict.fromkeys(cell.method for cell in sweep.cells))
    page = Page(f"Sweep of {', '.join(dict.fromkeys(cell.scheme for cell in sweep.cells))}")
    size = f"Cells: {len(sweep.cells):,}. Repeats in each: {sweep.repeats:,}."
    page.paragraph(f"{size} Nodes: {sweep.cells[0].workers}. Seed: {sweep.seed}.")
    for line in verdicts(sweep, summaries):
        page.paragraph(wording(line))
    for summary in summaries:
        if summary.below_bound:
            page.paragraph(f"Below a lower bound: {summary.cell}.", alert=True)

    cuts = {symbol: pieces for axis, symbol in AXES.items() if (pieces := slices(summaries, axis))}
    page.paragraph(LEGEND if cuts else "For figures, vary the rows, the bits or the dimension.")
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
