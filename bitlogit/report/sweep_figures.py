"""A sweep's figures: mean error against n, k or d on log axes, with bands, bounds and slopes."""

import re
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from bitlogit.bounds.minimax import applying, lower_bounds
from bitlogit.experiments.slices import AXES, Slice
from bitlogit.experiments.summary import Summary
from bitlogit.report import drawing
from bitlogit.report.drawing import Chart
from bitlogit.report.sweep_tables import slope_words
from bitlogit.report.tables import LOSS_NAMES

AXIS_NAMES = {"rows": "Rows, n", "bits": "Bits in a message, k", "dim": "Coefficients, d"}
MARKERS = "osD^v<>PX"
MOST_TICKS = 12
MEASURED = 3
"""The layer of the measured lines, above the reference lines."""
BAND_REACH = 4
"""A band from very few runs can span decades. Beyond this factor it doesn't stretch the axis."""


def slice_chart(piece: Slice, methods: Sequence[str]) -> Chart:
    """`methods` are the whole sweep's, so that each keeps its colour from one figure to the next."""
    title = f"Error against {AXES[piece.axis]}: {piece.setting}"
    figure, panels = drawing.panels(title, 2, height=4.2 + 0.2 * len(piece.lines))
    for axes, loss in zip(panels, LOSS_NAMES, strict=True):
        draw_slice(axes, piece, loss, methods)
    add_legends(figure, panels)
    words = re.sub(r"(?<=\d),(?=\d)| = ", "", piece.setting)
    return drawing.render(figure, re.sub("[, ]+", "-", f"against {AXES[piece.axis]} {words}"))


def add_legends(figure: Figure, panels: Sequence[Axes]) -> None:
    """The measured lines, with their slopes, under each panel; and the reference lines once, at the foot."""
    shared: dict[str, Artist] = {}
    for axes in panels:
        entries = {name: handle for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)}
        own = {name: handle for name, handle in entries.items() if handle.get_zorder() == MEASURED}
        shared |= {name: handle for name, handle in entries.items() if name not in own}
        axes.legend(own.values(), own, loc="upper left", bbox_to_anchor=(0, -0.15), borderaxespad=0)
    figure.legend(shared.values(), shared.keys(), loc="outside lower center", ncols=4)


def draw_slice(axes: Axes, piece: Slice, loss: str, methods: Sequence[str]) -> None:
    """One panel, without its legend."""
    everything = [summary for line in piece.lines.values() for summary in line]
    places = sorted(set(filter(None, piece.places(everything))))
    for method in sorted(piece.lines, key=methods.index):
        _draw_line(axes, piece, method, loss, methods.index(method), places)
    axes.plot([], [], color=drawing.GREY, label="predicted", **drawing.PREDICTED)
    axes.plot(*_mean_by_place(piece, everything, loss, "unlimited"), **drawing.UNLIMITED)
    budgets = dict.fromkeys(summary.cell.budget for summary in everything if summary.cell.bits)
    for budget in budgets:
        # A plug-in may come under fewer bounds than its neighbours. The best covered stands for a place.
        within = [summary for summary in everything if summary.cell.budget == budget and summary.cell.bits]
        within.sort(key=lambda summary: np.nan_to_num(summary.losses[loss].bound))
        by_place = dict(sorted(dict(zip(piece.places(within), within, strict=True)).items()))
        bounds = [_bounds(summary, loss) for summary in by_place.values()]
        drawing.draw_bounds(axes, list(by_place), bounds, f", {budget}" * bool(budget))
    if any(summary.unconverged for summary in everything):
        axes.plot([], [], "o", color=drawing.GREY, markerfacecolor="white", label="some runs didn't converge")
    drawing.log_axes(axes, AXIS_NAMES[piece.axis], f"Mean {LOSS_NAMES[loss].lower()}")
    if piece.axis != "rows" and len(places) <= MOST_TICKS:
        axes.set_xticks(places)
    if piece.axis == "bits" and places[0] <= (dim := everything[0].cell.dim) <= places[-1]:
        mark_elbow(axes, dim)


def mark_elbow(axes: Axes, place: float) -> None:
    axes.axvline(place, color=drawing.GREY, linewidth=0.7)
    axes.text(place, 0.98, " k = d", transform=axes.get_xaxis_transform(), va="top", color=drawing.GREY)


def draw_means(
    axes: Axes,
    x: Sequence[float],
    line: Sequence[Summary],
    loss: str,
    index: int,
    name: str,
    scale: float = 1,
) -> None:
    """The means with their band and prediction, in the `index`-th colour."""
    colour, marker = drawing.COLOURS[index % len(drawing.COLOURS)], MARKERS[index % len(MARKERS)]
    means, lows, highs, predicted = (
        scale * np.array([getattr(summary.losses[loss], part) for summary in line])
        for part in ("mean", "low", "high", "predicted")
    )
    axes.plot(x, means, marker=marker, color=colour, linewidth=1.4, label=name, zorder=MEASURED)
    failed = np.array([summary.unconverged > 0 for summary in line])
    axes.plot(
        np.array(x)[failed], means[failed], marker, color=colour, markerfacecolor="white", zorder=MEASURED + 1
    )
    axes.plot(x, predicted, color=colour, **drawing.PREDICTED)
    outline = np.column_stack([[*x, *x[::-1]], [*lows, *highs[::-1]]])
    known = np.isfinite(outline[:, 1])
    if known.any():
        axes.add_artist(Polygon(outline[known], color=colour, alpha=0.16, linewidth=0))
    reach = np.maximum(lows, means / BAND_REACH), np.minimum(highs, means * BAND_REACH)
    axes.update_datalim(np.column_stack([[*x, *x], np.concatenate(reach)]))


def _draw_line(axes: Axes, piece: Slice, method: str, loss: str, index: int, places: list[int]) -> None:
    line, name = piece.lines[method], drawing.label(method)
    if piece.axis == "bits" and line[0].cell.bits is None:  # one cell, which stands for every k
        draw_means(axes, places, line[:1] * len(places), loss, index, name)
        return
    slope = slope_words(*piece.slope(method, loss))
    draw_means(axes, piece.places(line), line, loss, index, f"{name}: slope {slope}" if slope else name)


def _mean_by_place(
    piece: Slice, cells: Sequence[Summary], loss: str, part: str
) -> tuple[list[int], list[float]]:
    values: dict[int, list[float]] = {}
    for place, summary in zip(piece.places(cells), cells, strict=True):
        if place:
            values.setdefault(place, []).append(getattr(summary.losses[loss], part))
    return sorted(values), [float(np.mean(values[place])) for place in sorted(values)]


def _bounds(summary: Summary, loss: str) -> dict[str, float]:
    """Those that apply to a cell. One above the best that its runs recorded doesn't cover them."""
    cell, job = summary.cell, summary.cell.job()
    assert job.data.design is not None
    bounds = applying(lower_bounds(job.data.design, job.options.budget, cell.rows, cell.signal), loss)
    return {name: value for name, value in bounds.items() if value <= 1.001 * summary.losses[loss].bound}
