"""What a node has let leave under one invite, over all jobs, restarts and versions of its file.

Each change is a JSON entry. The node stores the new entries before the bytes leave, and restores them when it
starts, so a restart gains the coordinator nothing.
"""

import base64
import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitlogit.errors import ProtocolError

Entry = dict[str, Any]


@dataclass(frozen=True)
class RowSet:
    """The rows of one sum."""

    version: str  # of the file
    columns: frozenset[str]  # that were summed
    count: int
    packed: bytes = field(repr=False)  # a bit for each row of the file, deflated

    @classmethod
    def of(cls, version: str, columns: frozenset[str], rows: NDArray[np.bool_]) -> "RowSet":
        return cls(version, columns, int(np.count_nonzero(rows)), zlib.compress(np.packbits(rows).data, 1))

    def mask(self, table_rows: int) -> NDArray[np.bool_]:
        bits = np.frombuffer(zlib.decompress(self.packed), np.uint8)
        return np.unpackbits(bits, count=table_rows).view(np.bool_)


@dataclass
class _Spoken:
    """The positions that have sent a row message, in one order of the rows."""

    order: str | None = None  # another would put other rows at the same positions
    claims: dict[str, tuple[int, int]] = field(default_factory=dict)  # request digest to (start, stop)


class Disclosed:
    def __init__(self) -> None:
        self.row_sets: list[RowSet] = []  # the earliest first
        self.cuts: defaultdict[str, set[int]] = defaultdict(set)  # by order: where sums have begun or ended
        self.frames: dict[tuple[str, int], bytes] = {}  # private messages, by request digest and frame
        self._spoken: defaultdict[str, _Spoken] = defaultdict(_Spoken)  # by scope
        self._new: list[Entry] = []

    def take_new(self) -> list[Entry]:
        """The entries that must be stored before anything more leaves."""
        new, self._new = self._new, []
        return new

    def restore(self, entry: Mapping[str, Any]) -> None:
        """Take in a stored entry. Keys that aren't this class's are ignored."""
        if entry.get("claims"):
            spoken = self._spoken[entry.get("scope", "")]
            spoken.order = entry.get("order") or f"{entry['data']} {entry['seed']}"  # as release 0.1 had it
            spoken.claims |= {digest: (start, stop) for digest, (start, stop) in entry["claims"].items()}
        if "cuts" in entry:
            self.cuts[entry["order"]].update(entry["cuts"])
        if "row_set" in entry:
            packed = base64.b64decode(entry["row_set"])
            self.row_sets.append(RowSet(entry["data"], frozenset(entry["columns"]), entry["count"], packed))
        if "frame" in entry:
            self.frames[entry["request"], entry["frame"]] = base64.b64decode(entry["payload"])

    def add_row_set(self, rows: RowSet) -> None:
        if rows not in self.row_sets:
            stored = {"columns": sorted(rows.columns), "count": rows.count, "row_set": _text(rows.packed)}
            self._add({"data": rows.version, **stored})

    def add_cuts(self, order: str, cuts: set[int]) -> None:
        if new := cuts - self.cuts[order]:
            self._add({"order": order, "cuts": sorted(new)})

    def add_frame(self, digest: str, index: int, payload: bytes) -> None:
        self._add({"request": digest, "frame": index, "payload": _text(payload)})

    def claim(self, scope: str, order: str, digest: str, span: range) -> None:
        """Let rows speak once in a scope. An identical repeat is fine, since its answer tells nothing new."""
        spoken = self._spoken[scope]
        overlaps = digest not in spoken.claims and any(
            max(start, span.start) < min(stop, span.stop) for start, stop in spoken.claims.values()
        )
        if overlaps or spoken.order not in (None, order):
            raise ProtocolError("The coordinator asked for a second message from rows that have sent one.")
        if digest not in spoken.claims:
            self._add({"scope": scope, "order": order, "claims": {digest: [span.start, span.stop]}})

    def _add(self, entry: Entry) -> None:
        self.restore(entry)
        self._new.append(entry)


def _text(content: bytes) -> str:
    return base64.b64encode(content).decode()
