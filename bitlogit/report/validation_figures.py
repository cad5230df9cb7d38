"""How well a model does on the rows that validate it: its calibration, and its ROC curve."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bitlogit.engine.result import Result
from bitlogit.glm.inference import INTERVAL_WIDTH
from bitlogit.report import drawing
from bitlogit.report.drawing import COLOURS, GREY, INK, Chart


def calibration_chart(result: Result) -> Chart:
    figure, axes = _unit_square("Calibration", "Predicted probability", "Share of rows that are positive")
    model = result["job"]["model"]
    has_bars = not (model.get("robust") or model.get("clustered"))  # they take a bin for independent rows
    for name, part, style in _lines(result):
        calibration = part.get("calibration") or {}
        bins = [
            [entry[key] for key in ("rows", "predicted", "observed")]
            for entry in calibration.get("bins") or ()
        ]
        if bins:
            rows, predicted, observed = np.array(bins, float).T
            margins = (
                INTERVAL_WIDTH * np.sqrt(observed * (1 - observed) / rows)
                if has_bars and part is result
                else None
            )
            slope = "" if calibration["slope"] is None else f": slope {calibration['slope']:.2f}"
            axes.errorbar(predicted, observed, margins, marker="o", label=name + slope, **style)
    return _finished(
        figure, axes, "calibration", "Each point is a bin of rows." + " Bars are 95% intervals." * has_bars
    )


def roc_chart(result: Result) -> Chart:
    figure, axes = _unit_square("ROC curve", "False positive rate", "True positive rate")
    for name, part, style in _lines(result):
        if part.get("roc") and part["auc"] is not None:
            axes.plot(*np.array(part["roc"], float).T, label=f"{name}: AUC {part['auc']:.3f}", **style)
    return _finished(figure, axes, "roc", "")


def _lines(result: Result) -> Iterator[tuple[str, Result, dict[str, Any]]]:
    """All rows together, and each site if there are colours enough."""
    yield "All sites", result, {"color": INK, "linewidth": 1.8, "zorder": 3}
    if 1 < len(result["sites"]) <= len(COLOURS):
        for site, colour in zip(result["sites"], COLOURS, strict=False):
            yield drawing.label(site["name"]), site, {"color": colour, "linewidth": 1, "markersize": 3}


def _unit_square(title: str, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure, (axes,) = drawing.panels(title, 1, height=5)
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=0.8)
    axes.set(xlabel=x_label, ylabel=y_label, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    return figure, axes


def _finished(figure: Figure, axes: Axes, name: str, caption: str) -> Chart:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1))
    return drawing.render(figure, name, caption)
