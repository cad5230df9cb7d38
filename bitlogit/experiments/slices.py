"""A sweep cut along one axis: the cells that share a plot, and the lines among them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bitlogit.experiments.grid import Cell
from bitlogit.experiments.summary import Summary, fit_slope

AXES = {"rows": "n", "bits": "k", "dim": "d"}


@dataclass(frozen=True)
class Slice:
    """Cells that differ only in their method and along `axis`."""

    axis: str
    setting: str  # what they share, in words
    lines: dict[str, list[Summary]]  # by method, each rising along the axis

    def places(self, line: Sequence[Summary]) -> list[int]:
        return [getattr(summary.cell, self.axis) for summary in line]

    def slope(self, method: str, loss: str) -> tuple[float, float]:
        """Against k, only up to the elbow at k = d, where the law changes."""
        line = self.lines[method]
        if self.axis == "bits":
            line = [
                summary for summary in line if summary.cell.bits and summary.cell.bits <= summary.cell.dim
            ]
        return fit_slope(line, self.axis, loss)


def slices(summaries: Sequence[Summary], axis: str) -> list[Slice]:
    """Those with two places or more along `axis`. A scheme that takes no bits stands beside every k."""
    all_bits = list(dict.fromkeys(summary.cell.bits for summary in summaries if summary.cell.bits))
    found: defaultdict[str, defaultdict[str, list[Summary]]] = defaultdict(lambda: defaultdict(list))
    for summary in sorted(summaries, key=lambda summary: _order(summary.cell)):
        cell = summary.cell
        for shown in [cell] if cell.bits or not all_bits else [replace(cell, bits=bits) for bits in all_bits]:
            found[shown.setting(axis)][cell.method].append(summary)
    cut = (Slice(axis, setting, dict(lines)) for setting, lines in found.items())
    return [piece for piece in cut if any(len(set(piece.places(line))) > 1 for line in piece.lines.values())]


def _order(cell: Cell) -> tuple[object, ...]:
    return cell.design, cell.bits is None, cell.dim, cell.bits, cell.rows
