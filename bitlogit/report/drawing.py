"""What all figures share: one style, log axes, and rendering to bytes with no window."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from bitlogit.errors import printable

WIDTH = 10.0
"""Inches."""
LONGEST_LABEL = 44
LEAST_DECADES = 0.4
"""A log axis spans at least this, so that it has two ticks."""
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c564b")
"""The first six are Okabe and Ito's, which colour-blind readers can tell apart."""
INK, GREY = "#222222", "#888888"
UNLIMITED: dict[str, Any] = {"color": GREY, "linestyle": "-.", "linewidth": 1.1, "label": "no bit limit"}
BOUND_STYLES: dict[str, Any] = {
    "Rate-distortion": (0, (10, 2)),
    "Sharp Gaussian": (0, (10, 2, 2, 2)),
    "Corollary 1": (0, (2, 2)),
    "Whole rows": (0, (5, 5)),
}
PREDICTED: dict[str, Any] = {"linestyle": ":", "linewidth": 1.3}
UNSTAMPED = {
    "png": ("Software",),
    "svg": ("Creator", "Date", "Format", "Type"),
    "pdf": ("Creator", "Producer", "CreationDate"),
}
"""The kinds of file, with the metadata that is left out so that the same figure gives the same bytes."""

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a column may be named "$ in, $ out"
    "svg.fonttype": "none",  # text stays text, in whichever font of the reader's has its letters
    "svg.hashsalt": "bitlogit",  # the same figure gives the same file
    "font.size": 9.5,
    "figure.titlesize": 11.5,
    "figure.constrained_layout.use": True,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#e9e9e9",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.markersize": 4.5,
    "savefig.dpi": 130,
}


@dataclass(frozen=True)
class Chart:
    name: str  # of its files, with no suffix
    title: str
    caption: str
    files: dict[str, bytes]  # by suffix


@contextmanager
def styled() -> Iterator[None]:
    """Make and render figures inside this block. It sets aside the user's own matplotlibrc."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # the SVG uses the reader's fonts
        yield


def panels(title: str, count: int, height: float = 4.2, **options: Any) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(WIDTH, height))
    figure.suptitle(title, x=0.01, ha="left")
    return figure, list(figure.subplots(1, count, squeeze=False, **options)[0])


def render(figure: Figure, name: str, caption: str = "") -> Chart:
    files = {}
    for suffix, fields in UNSTAMPED.items():
        figure.savefig(file := io.BytesIO(), format=suffix, metadata=dict.fromkeys(fields))
        figure.set_layout_engine("none")  # the layout is half of the work, and is done
        files[suffix] = file.getvalue()
    return Chart(name, figure.get_suptitle(), caption, files)


def log_axes(axes: Axes, x_label: str, y_label: str) -> None:
    """Call it after plotting, as the ticks depend on the range."""
    axes.set(xscale="log", yscale="log", xlabel=x_label, ylabel=y_label)
    axes.autoscale_view()
    axes.set_autoscale_on(False)
    for axis in (axes.xaxis, axes.yaxis):
        _tick_decades(axis)
    axes.xaxis.set_major_formatter(lambda value, _: short(value))
    axes.yaxis.set_major_formatter(lambda value, _: _power(value))


def short(value: float) -> str:
    """Such as 250k or 1.5M."""
    size = next((size for size in (4, 3, 2, 1) if abs(value) >= 1000**size), 0)
    return f"{value / 1000**size:.4g}{' kMGT'[size]}".strip()


def label(text: str) -> str:
    """A user's text, safe in XML, and without its middle if it is long: a dummy's level is at the end."""
    text, half = printable(text), LONGEST_LABEL // 2
    return text if len(text) <= LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"


def _tick_decades(axis: Axis) -> None:
    low, high = axis.get_view_interval()
    decades = math.log10(high / low)
    if decades < LEAST_DECADES:
        margin = 10 ** ((LEAST_DECADES - decades) / 2)
        axis.set_view_interval(low / margin, high * margin)
    steps = (1,) if decades > 2.5 else (1, 2, 5) if decades > 0.8 else (1, 1.5, 2, 3, 5, 7)
    axis.set_major_locator(LogLocator(subs=steps, numticks=10))
    axis.set_minor_locator(NullLocator())


def _power(value: float) -> str:
    if 0.01 <= value < 10**4:
        return f"{value:.4g}"
    mantissa, exponent = f"{value:.2e}".split("e")
    raised = str(int(exponent)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return f"{float(mantissa):g}×10{raised}".removeprefix("1×")


def draw_bounds(
    axes: Axes, x: Sequence[float], bounds: Sequence[Mapping[str, float]], suffix: str = ""
) -> None:
    """`bounds` has those that apply at each x, by name. Each that is the best somewhere gets its own line."""
    best = dict.fromkeys(max(applying, key=applying.__getitem__) for applying in bounds if applying)
    for name in best:
        # The style follows the name, so that a bound looks the same in every panel and figure.
        style = BOUND_STYLES.get(name, "--")
        values = [applying.get(name, math.nan) for applying in bounds]
        alone = "_" if sum(name in applying for applying in bounds) == 1 else None
        colour, words = GREY if suffix else INK, f"lower bound: {name}{suffix}"
        axes.plot(
            x, values, color=colour, linestyle=style, linewidth=1.1, marker=alone, markersize=14, label=words
        )
