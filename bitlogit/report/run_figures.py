"""A run's figures: its coefficients, its error as the bits are spent, and each node's traffic."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from bitlogit.arrays import Floats
from bitlogit.bounds.minimax import applying, lower_bounds
from bitlogit.data.model_spec import Variable
from bitlogit.data.saved import saved_model
from bitlogit.engine.job import Job
from bitlogit.engine.result import Result
from bitlogit.glm.inference import INTERVAL_WIDTH
from bitlogit.report import drawing
from bitlogit.report.drawing import COLOURS, GREY, Chart
from bitlogit.report.tables import LOSS_NAMES
from bitlogit.report.validation_figures import calibration_chart, roc_chart

MOST_NAMED = 60
"""Coefficients or nodes that one figure can label."""
FEW_NODES = 12
LINE_HEIGHT = 0.19
"""Inches."""
Entries = Sequence[dict[str, Any]]


def run_charts(result: Result) -> dict[str, list[Chart]]:
    """By the heading that they stand under."""
    charts: dict[str, list[Chart | None]] = {"Traffic": [_traffic(result)]}
    if result["kind"] == "validate":
        charts["Validation"] = [calibration_chart(result), roc_chart(result)]
    elif result["kind"] == "fit":
        many = result["truth"] and len(result["coefficients"]) > MOST_NAMED
        charts["Coefficients"] = [_against_truth(result) if many else _coefficients(result)]
        charts.setdefault("Error" if result["truth"] else "Traffic", []).insert(0, _progress(result))
    return {heading: list(filter(None, drawn)) for heading, drawn in charts.items()}


def _coefficients(result: Result) -> Chart:
    entries, notes = result["coefficients"], []
    if result["truth"] is None and len(entries) > 1:
        entries = _comparable(result)
        notes.append("A numeric column's effect is for the step beside its name, which is near its spread.")
        notes.append("A 0/1 column's is for the whole step.")
        notes.append("The intercept is in the table.")
    estimates, margins = _estimates(entries, result["converged"])
    shown, title = np.arange(len(entries)), _title(result)
    if len(entries) > MOST_NAMED:
        size = np.abs(estimates) / (margins if result["converged"] else 1)
        shown = np.sort(np.argsort(-size, kind="stable")[:MOST_NAMED])
        title += f" (the {MOST_NAMED} of {len(entries):,} that are most clearly not zero)"
    figure, (axes,) = drawing.panels(title, 1, 1.4 + LINE_HEIGHT * len(shown))
    places = np.arange(len(shown))
    axes.axvline(0, color=GREY, linewidth=0.8)
    style = _estimate_style(result)
    axes.errorbar(estimates[shown], places, xerr=margins[shown], markersize=4, **style)
    for place in places[np.isnan(estimates[shown])]:
        axes.annotate("no estimate", (0, place), (4, 0), textcoords="offset points", va="center", color=GREY)
    if result["truth"]:
        truth = result["truth"]["theta"]
        axes.plot(truth, places, "|", color=COLOURS[1], markersize=10, markeredgewidth=1.5, label="true θ")
        figure.legend(loc="outside lower right", ncols=2)
    names = [drawing.label(entries[index]["name"]) + entries[index].get("step", "") for index in shown]
    _name_rows(axes, names)
    axes.set_xlabel("Log-odds" + ", for the step in brackets" * any("step" in entry for entry in entries))
    if not result["truth"]:
        _mark_odds_ratios(axes)
    return drawing.render(figure, "coefficients", " ".join(notes))


def _mark_odds_ratios(axes: Axes) -> None:
    top = axes.secondary_xaxis("top")
    low, high = np.exp(np.clip(axes.get_xlim(), -300, 300))
    locator = (
        MaxNLocator(6)
        if high < 8 * low
        else LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,), numticks=9)
    )
    ratios = [ratio for ratio in locator.tick_values(low, high) if low <= ratio <= high]
    top.set_xticks(np.log(ratios), [f"{ratio:g}" for ratio in ratios])
    top.set_xlabel("Odds ratio")


def _against_truth(result: Result) -> Chart:
    estimates, margins = _estimates(result["coefficients"], result["converged"])
    truth = np.array(result["truth"]["theta"])
    order, style = np.argsort(truth), _estimate_style(result)
    figure, (axes,) = drawing.panels(_title(result), 1)
    places = np.arange(1, len(order) + 1)
    axes.errorbar(places, estimates[order], margins[order], markersize=2, elinewidth=0.5, alpha=0.6, **style)
    axes.plot(places, truth[order], color=COLOURS[1], label="true θ", zorder=3)
    axes.set(xlabel="Columns, in the order of their true coefficients", ylabel="Log-odds")
    axes.legend(loc="upper left")
    return drawing.render(figure, "coefficients")


def _comparable(result: Result) -> Entries:
    """All but the intercept. A number's coefficient is for a step near its spread; a 0/1 column's for 1."""
    variables = saved_model(result).model.variables
    steps = {
        variable.name: _step(variable) for variable in variables if not (variable.levels or variable.knots)
    }
    entries = []
    for entry in result["coefficients"]:
        if step := steps.get(entry["name"]):
            scaled = {part: entry[part] and entry[part] * step for part in ("estimate", "std_error")}
            entry = entry | scaled | {"step": f" (+{step:,.6g})"}
        entries.append(entry)
    return entries[entries[0]["name"] == "intercept" :]


def _step(variable: Variable) -> float:
    """A column within 0 and 1 may be a 0/1 column, whatever its spread."""
    return 1 if variable.scale <= 0.5 and 0 <= variable.centre <= 1 else variable.scale


def _estimates(entries: Entries, converged: bool) -> tuple[Floats, Floats]:
    """With half of each 95% interval, to which a run that didn't converge has no claim."""
    margins = INTERVAL_WIDTH * _column(entries, "std_error") if converged else np.full(len(entries), np.nan)
    return _column(entries, "estimate"), margins


def _title(result: Result) -> str:
    if result["converged"]:
        return "Coefficients with 95% intervals"
    return "Last values, not estimates: the run didn't converge"


def _estimate_style(result: Result) -> dict[str, Any]:
    colour, name = (COLOURS[0], "estimate") if result["converged"] else (GREY, "last value")
    return {"fmt": "o", "color": colour, "label": name}


def _progress(result: Result) -> Chart | None:
    steps = [step for step in result["history"] if step["message_bits"]]
    bits, x_label = _column(steps, "message_bits") + _column(steps, "summary_bits"), "Bits sent by all nodes"
    measured: dict[str, Any] = {"marker": "o", "color": COLOURS[0], "label": "this run", "zorder": 3}
    if not (_column(steps, "squared_error" if result["truth"] else "step") > 0).any():
        return None
    if result["truth"] is None:
        figure, (axes,) = drawing.panels("How the estimate settled as the bits were spent", 1, 3.6)
        moves = _column(steps, "step")
        axes.plot(bits[moves > 0], moves[moves > 0], **measured)
        drawing.log_axes(axes, x_label, "Distance from the previous estimate")
        caption = "Files have no true θ to measure an error from. This is each step, on standardised columns."
        return drawing.render(figure, "progress", caption)
    figure, panels = drawing.panels("Error against bits spent", 2)
    # A reference line needs two points, and a short run of one round reports only once.
    reach, ends = (bits, slice(None)) if len(set(bits)) > 1 else (bits[0] * np.array([0.7, 1.4]), [0, 0])
    for axes, (loss, name) in zip(panels, LOSS_NAMES.items(), strict=True):
        axes.plot(bits, _column(steps, loss), **measured)
        references: dict[str, dict[str, Any]] = {
            f"predicted_{loss}": drawing.PREDICTED | {"color": COLOURS[0], "label": "predicted"},
            f"unlimited_{loss}": drawing.UNLIMITED,
        }
        for key, style in references.items():
            if not np.isnan(values := _column(steps, key)).all():
                axes.plot(reach, values[ends], **style)
        drawing.draw_bounds(axes, list(reach), _bounds(result, np.array(steps)[ends], loss))
        if certificate := result["certificate"]:
            wording = f"upper bound, with probability {1 - certificate['delta']:g}"
            axes.plot(bits[-1], certificate[loss], "v", color=COLOURS[1], label=wording)
        drawing.log_axes(axes, x_label, name)
    entries = {
        name: line for axes in panels for line, name in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=4)
    caption = "The lower bounds are on the mean error at the worst θ, so a single run may fall below them."
    return drawing.render(figure, "progress", caption)


def _bounds(result: Result, steps: Iterable[dict[str, Any]], loss: str) -> list[dict[str, float]]:
    """At each step, those that cover this run and hold for the rows heard by then."""
    if not result["bounds"]:
        return [{} for _ in steps]
    job, covering = Job.from_json(result["job"]), applying(result["bounds"], loss)
    assert job.data.design is not None
    shares = (step["message_bits"] / result["uplink"]["message_bits"] for step in steps)
    found = (
        lower_bounds(
            job.data.design, job.options.budget, max(round(share * result["rows"]), 1), job.data.signal
        )
        for share in shares
    )
    return [
        {name: value for name, value in applying(bounds, loss).items() if name in covering}
        for bounds in found
    ]


def _traffic(result: Result) -> Chart:
    sites, wired = result["sites"], bool(result["uplink"]["wire_bytes"])
    height = 1.7 + 1.4 * LINE_HEIGHT * min(len(sites), MOST_NAMED // 3)
    figure, panels = drawing.panels("Traffic for each node", 1 + wired, height, sharey=True)
    places, sent = np.arange(len(sites)), [site["uplink"] for site in sites]
    messages = _column(sent, "message_bits")
    panels[0].barh(places, messages, 0.7, color=COLOURS[0], label="messages")
    panels[0].barh(places, _column(sent, "summary_bits"), 0.7, messages, color=COLOURS[4], label="summaries")
    panels[0].set_xlabel("Bits sent")
    if wired:
        for shift, way, colour in ((-0.19, "uplink", COLOURS[2]), (0.19, "downlink", GREY)):
            sizes = [site[way]["wire_bytes"] for site in sites]
            bars = panels[1].barh(places + shift, sizes, 0.36, color=colour, label=way)
            if len(sites) <= FEW_NODES:  # one way is often too small to see beside the other
                panels[1].bar_label(bars, fmt=drawing.short, padding=3, fontsize=8)
        panels[1].set_xlabel("Serialised bytes")
    for axes in panels:
        axes.xaxis.set_major_formatter(lambda value, _: drawing.short(value))
        axes.set_xlim(0, 1.1 * max(axes.dataLim.x1, 1))
        axes.grid(False, axis="y")
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
    names = [drawing.label(site["name"]) + " (lost)" * site["lost"] for site in sites]
    _name_rows(panels[0], names, every=-(-3 * len(sites) // MOST_NAMED))
    return drawing.render(figure, "traffic")


def _name_rows(axes: Axes, names: Sequence[str], every: int = 1) -> None:
    axes.set_yticks(range(0, len(names), every), names[::every])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)


def _column(entries: Entries, key: str) -> Floats:
    """NaN where a value is null."""
    return np.array([entry[key] for entry in entries], float)
