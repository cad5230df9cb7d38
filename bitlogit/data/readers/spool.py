"""Arrays kept out of memory, in a temporary file that has no name and so can't outlive the process."""

import tempfile
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitlogit.errors import BitlogitError


class Spool:
    def __init__(self, memory_bytes: int) -> None:
        """It stays in memory up to `memory_bytes`, or always if that is 0."""
        self._file = tempfile.SpooledTemporaryFile(memory_bytes)  # noqa: SIM115
        self._size = 0
        weakref.finalize(self, self._file.close)

    def reserve(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> "Stored":
        stored = Stored(self, self._size, shape, dtype)
        self._size += shape[0] * stored.row_bytes
        return stored

    def keep(self, array: NDArray[Any]) -> "Stored":
        stored = self.reserve(array.shape, array.dtype)
        stored.write(0, array)
        return stored

    def write(self, offset: int, array: NDArray[Any]) -> None:
        try:
            self._file.seek(offset)
            self._file.write(np.ascontiguousarray(array).data)
        except OSError as error:
            raise no_room(error) from None

    def read_into(self, offset: int, array: NDArray[Any]) -> None:
        self._file.seek(offset)
        self._file.readinto(array.data)


@dataclass(frozen=True)
class Stored:
    """An array in a spool."""

    spool: Spool
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def row_bytes(self) -> int:
        return self.dtype.itemsize * (self.shape[1] if len(self.shape) > 1 else 1)

    def write(self, first_row: int, rows: NDArray[Any]) -> None:
        if len(rows):
            self.spool.write(self.offset + first_row * self.row_bytes, rows)

    def read(self, rows: range) -> NDArray[Any]:
        array = np.empty((len(rows), *self.shape[1:]), self.dtype)
        if rows:
            self.spool.read_into(self.offset + rows.start * self.row_bytes, array)
        return array


def no_room(error: OSError) -> BitlogitError:
    return BitlogitError(
        f"The table's working copy can't be written: {error.strerror}. Set TMPDIR to a folder with more room."
    )
