"""No two sums may cover rows that differ by fewer than the floor, as subtraction would show those rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xxhash

from bitlogit.data.passes import Cells, Mask, Readable
from bitlogit.data.readers.spelling import key
from bitlogit.data.withholding import without_small_cells
from bitlogit.engine.disclosed import Disclosed, RowSet
from bitlogit.errors import InputError


@dataclass(frozen=True, eq=False)
class Differencing:
    floor: int
    disclosed: Disclosed
    version: str  # of the file

    def screen_model(self, kept: Mask, cells: Cells, label: Readable) -> Mask:
        return self.screen(kept, cells, label, names_of([*cells, (label,)]))

    def screen(
        self, kept: Mask, cells: Cells, label: Readable, columns: frozenset[str], within: Mask | None = None
    ) -> Mask:
        """The rows of `kept` that may be summed: no cell is small, and no earlier sum of `columns` is near.

        Earlier sums are met in their order, so the answer is the same after this sum has joined them.
        """
        while self.floor > 1:
            kept = without_small_cells(kept, cells, self.floor, within)
            near = list(self._near(kept, columns))
            if not near:
                break
            # Going back to earlier rows costs the fewest, and lets two models be compared.
            inside = (rows for rows, _ in near if rows is not None and not (rows & ~kept).any())
            earlier = next(inside, None)
            kept = self._apart(kept, *near[0], label) if earlier is None else earlier
        return kept

    def record(self, rows: Mask, columns: frozenset[str]) -> None:
        """Remember a sum that is about to leave, or refuse it if it is near another of the same file."""
        if self.floor == 1 or not rows.any():
            return
        if any(earlier is not None for earlier, _ in self._near(rows, columns)):
            raise self._too_near("Pass another `seed`.")
        self.disclosed.add_row_set(RowSet.of(self.version, columns, rows))

    def require_spaced(self, order: str, cuts: set[int]) -> None:
        """In one order of the rows, adding and subtracting sums gives the stretch between any two cuts."""
        if np.diff(sorted(cuts | self.disclosed.cuts[order])).min(initial=self.floor) < self.floor:
            raise self._too_near("Ask for spans that are further apart, or leave out `bits`.")

    def _near(self, rows: Mask, columns: frozenset[str]) -> Iterator[tuple[Mask | None, int]]:
        """The rows of each sum that is too near, and how many more to keep back to be clear of it.

        Rows can't be matched with those of another version of the file, so there the counts must differ.
        """
        count = int(np.count_nonzero(rows))
        for earlier in self.disclosed.row_sets if count else ():
            if abs(count - earlier.count) >= self.floor or not columns & earlier.columns:
                continue
            if earlier.version != self.version:
                yield None, count - earlier.count + self.floor
                continue
            mask = earlier.mask(len(rows))
            if 0 < (differing := int(np.count_nonzero(rows ^ mask))) < self.floor:
                yield mask, self.floor - differing

    def _apart(self, kept: Mask, earlier: Mask | None, count: int, label: Readable) -> Mask:
        """`kept` less `count` rows, of the class of a row that differs if there are enough to spare.

        Sums with labels split by class, so rows of the other class wouldn't hide that row.
        """
        candidates = kept
        if earlier is not None:
            labels = label.read(range(len(kept)))
            alike = kept & earlier & (labels == labels[(kept ^ earlier).argmax()])
            candidates = alike if np.count_nonzero(alike) >= count + self.floor else kept & earlier
        places = np.flatnonzero(candidates if candidates.any() else kept)
        generator = np.random.default_rng(xxhash.xxh3_64_intdigest(kept.tobytes() + self.version.encode()))
        kept = kept.copy()
        kept[generator.choice(places, min(count, len(places)), replace=False)] = False
        return kept

    def _too_near(self, remedy: str) -> InputError:
        return InputError(
            f"The site won't give two sums whose rows differ by fewer than {self.floor}, its `min_cell`. "
            f"{remedy}"
        )


def names_of(cells: Cells) -> frozenset[str]:
    return frozenset(key(column.name) for term in cells for column in term)
