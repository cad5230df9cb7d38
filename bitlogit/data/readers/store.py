"""Where a file's columns are kept: in memory up to a limit, and then in a file that has no name."""

import os
import resource
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import IO, Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from bitlogit.errors import BitlogitError
from bitlogit.memory import keep_freed_memory, map_pages

MEMORY_BYTES = 2**27
TIGHT_BYTES = 2**30
"""Under a `ulimit -v` below this, all the columns go to disk."""
ALIGNMENT = 64


class _Descriptor:
    def __init__(self, file: IO[bytes]) -> None:
        self.number = os.dup(file.fileno())
        weakref.finalize(self, os.close, self.number)


@dataclass(frozen=True)
class OnDisk:
    """A flat array in a file. Threads may read it at once."""

    file: _Descriptor
    offset: int
    length: int
    dtype: np.dtype[Any]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        start, stop, step = rows.indices(self.length)
        array = np.empty(max(stop - start, 0), self.dtype)
        os.preadv(self.file.number, [array.data], self.offset + start * self.dtype.itemsize)
        return array if step == 1 else array[::step].copy()


Part = NDArray[Any] | OnDisk
Keeper = Callable[[NDArray[Any]], Part]


class Store:
    def __init__(self) -> None:
        keep_freed_memory()  # each window would otherwise be parsed in fresh pages
        limit, _ = resource.getrlimit(resource.RLIMIT_AS)
        # It takes no memory until parts of it are taken.
        self._free: NDArray[np.uint8] = np.empty(0 if 0 < limit < TIGHT_BYTES else MEMORY_BYTES, np.uint8)
        self._file: _Descriptor | None = None

    def keeper(self, rows: int) -> Keeper:
        """For the parts of one column. Room for so many rows is set aside, so that they lie end to end."""
        room: NDArray[Any] = np.empty(0)

        def keep(array: NDArray[Any]) -> Part:
            """A copy, in float32 if that loses nothing."""
            nonlocal room, rows
            array = narrowed(array) if array.dtype == np.float64 else array
            if array.dtype != room.dtype or len(array) > len(room):
                if array.nbytes > len(self._free):
                    return self._write(array)
                size = rows * array.itemsize
                room = self._take(size if array.nbytes < size <= len(self._free) else array.nbytes)
                room, rows = room.view(array.dtype), 0
            kept, room = room[: len(array)], room[len(array) :]
            kept[:] = array
            return kept

        return keep

    def _take(self, size: int) -> NDArray[np.uint8]:
        taken, self._free = self._free[:size], self._free[size + -size % ALIGNMENT :]
        map_pages(taken)
        return taken

    def _write(self, array: NDArray[Any]) -> OnDisk:
        try:
            if self._file is None:
                with tempfile.TemporaryFile() as file:  # it lasts as long as any part in it
                    self._file = _Descriptor(file)
            with open(self._file.number, "ab", closefd=False) as file:
                part = OnDisk(self._file, file.tell(), len(array), array.dtype)
                file.write(np.ascontiguousarray(array).data)
        except OSError as error:
            raise BitlogitError(
                f"The table's working copy can't be written: {error.strerror}. "
                "Set TMPDIR to a folder with more room."
            ) from None
        return part


def joined(parts: list[Part]) -> list[Part]:
    """As one array if they lie end to end, so that columns that were read one by one make a matrix."""
    arrays = [part for part in parts if isinstance(part, np.ndarray) and part.flags.c_contiguous]
    adjacent = all(
        after.base is before.base is not None
        and (after.dtype, after.ctypes.data) == (before.dtype, before.ctypes.data + before.nbytes)
        for before, after in pairwise(arrays)
    )
    if len(parts) < 2 or len(arrays) < len(parts) or not adjacent:
        return parts
    return [as_strided(arrays[0], (sum(map(len, arrays)),), (arrays[0].itemsize,), writeable=False)]


def narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """In float32 if that loses nothing, as with counts, and otherwise in float64."""
    with np.errstate(over="ignore"):
        if not values.size or not abs(float(np.float32(values.flat[0])) - values.item(0)) > 0:
            narrow = values.astype(np.float32)
            if ((narrow == values) | (values != values)).all():
                return narrow
    return values.astype(np.float64, copy=False)
