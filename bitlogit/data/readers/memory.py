"""A table that is already in memory: a matrix, a mapping of columns, or a pandas, Polars or PyArrow frame.

Columns of floats are used where they lie, with no copy. Only other types need PyArrow.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitlogit.data.readers.cells import Cells, Source
from bitlogit.data.readers.reading import Reading
from bitlogit.data.readers.spelling import quoted
from bitlogit.data.readers.store import narrowed
from bitlogit.data.readers.tables import Tabular
from bitlogit.errors import InputError


def is_frame(table: object) -> bool:
    """Whether it has named columns. No library of data frames is imported to tell."""
    return isinstance(table, Mapping) or hasattr(type(table), "columns") or bool(_record_names(table))


class TableInMemory(Tabular):
    def __init__(self, features: Any, extra: Mapping[str, Any] | None = None) -> None:
        """A matrix's columns are named x1, x2 and so on. `extra` has further columns, such as the label."""
        super().__init__()
        self._matrix = None if is_frame(features) else _matrix(features)
        if self._matrix is None:
            columns = _frame_columns(features)
        else:
            columns = {f"x{number}": column for number, column in enumerate(self._matrix.T, 1)}
        for name, column in (extra or {}).items():
            if name in columns:
                raise InputError(
                    f"The features have a column {quoted(name)}. Drop it, or pass another label."
                )
            columns[name] = column
        self._index = {name: level for name, level in _index_levels(features) if name not in columns}
        self._columns = columns | self._index
        shapes = {name: _shape(column) for name, column in self._columns.items()}
        for name, shape in shapes.items():
            if len(shape) != 1 or shape != next(iter(shapes.values())):
                raise InputError(
                    f"Column {quoted(name)} has shape {shape}. All must be flat, and of one length."
                )

    def _open(self, reading: Reading) -> tuple[object, Source]:
        return reading.decimal, _MemorySource(self._columns, len(self._index), self._matrix, reading.decimal)


class _MemorySource(Source):
    title = "The table"

    def __init__(
        self, columns: dict[str, Any], index_levels: int, matrix: NDArray[Any] | None, decimal: str | None
    ) -> None:
        self.names, self.decimal = list(columns), decimal
        self.index = frozenset(range(len(columns) - index_levels, len(columns)))
        self._columns, self._matrix = list(columns.values()), matrix

    def read(self, as_text: Mapping[int, bool]) -> Iterator[tuple[int, Cells]]:
        norms = {}
        if self._matrix is not None and self._matrix.dtype.kind == "f":
            # Column by column, a matrix in row order would be fetched from memory many times over.
            norms = dict(enumerate(np.sqrt(np.einsum("ij,ij->j", self._matrix, self._matrix)).tolist()))
        for position, text in as_text.items():
            column = self._columns[position]
            if isinstance(column, list | tuple) and column and isinstance(column[0], int | float):
                column = _numbers_or_as_is(column)
            dtype = getattr(column, "dtype", None)
            if not isinstance(dtype, np.dtype) or dtype.kind not in "biuf" or _is_masked(column):
                yield from ((position, cells) for cells in self._typed(column, text))
            elif dtype.kind == "b":
                which = np.asarray(column).astype(np.int8)
                yield position, Cells(texts=("false", "true"), which=which, categories=True)
            else:
                yield position, Cells(np.asarray(column), norm=norms.get(position))

    def _typed(self, column: Any, as_text: bool) -> Iterator[Cells]:
        import pyarrow as pa

        from bitlogit.data.readers.arrow import text_of, to_cells

        if isinstance(column, np.ndarray) and column.dtype.kind in "mM" and "s" not in column.dtype.str:
            column = column.astype(f"{column.dtype.kind}8[s]")  # Arrow has no unit longer than a second
        try:
            if isinstance(column, pa.ChunkedArray | pa.Array):
                typed = column
            elif hasattr(column, "__arrow_c_stream__") and not hasattr(column, "iloc"):
                typed = pa.chunked_array(column)
            else:
                typed = pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):  # objects of mixed types: read as they print
            if any(isinstance(value, list | tuple | dict | set | np.ndarray) for value in column):
                yield Cells(unreadable="lists, records or the like")
                return
            typed = pa.array([None if _is_null(value) else text_of(value) for value in column], pa.string())
        for chunk in getattr(typed, "chunks", [typed]):
            yield to_cells(chunk, as_text, self.decimal)

    def place(self, row: int) -> str:
        return f"Row {row} (counting from 0)"


def _matrix(features: Any) -> NDArray[Any]:
    try:
        matrix: NDArray[Any] = features if _is_masked(features) else np.asarray(features)
    except ValueError:
        raise InputError("The features' rows differ in length, but must be (rows, columns).") from None
    if matrix.ndim != 2:
        raise InputError(f"The features have shape {matrix.shape}, but must be (rows, columns).")
    if matrix.dtype.kind in "iuf" and _is_masked(matrix):
        return np.where(np.ma.getmaskarray(matrix), np.nan, matrix.data)
    return narrowed(matrix) if matrix.dtype.kind in "iuf" and matrix.dtype not in ("f4", "f8") else matrix


def _frame_columns(frame: Any) -> dict[str, Any]:
    if hasattr(type(frame), "collect"):
        raise InputError("The data frame is lazy. Collect it, or pass its file.")
    if isinstance(frame, Mapping):
        names = list(frame)
    else:
        names = list(
            _record_names(frame)
            or (frame.column_names if hasattr(type(frame), "num_rows") else frame.columns)
        )
    if len(set(map(str, names))) < len(names):
        raise InputError("Two columns have one name. Rename or drop one of them.")
    stored_index = _stored_index(frame)
    return {str(name): frame[name] for name in names if name not in stored_index}


def _index_levels(frame: Any) -> list[tuple[str, Any]]:
    """The named levels of a pandas index, also where PyArrow has made columns of them."""
    if hasattr(frame, "iloc"):
        names = enumerate(frame.index.names)
        return [(str(name), frame.index.get_level_values(at)) for at, name in names if name is not None]
    return [(name, frame[name]) for name in _stored_index(frame)]


def _stored_index(frame: Any) -> list[str]:
    if not hasattr(type(frame), "num_rows"):
        return []
    from bitlogit.data.readers.arrow import index_names

    return index_names(frame.schema)


def _record_names(table: object) -> tuple[str, ...]:
    return (table.dtype.names or ()) if isinstance(table, np.ndarray) else ()


def _shape(column: Any) -> tuple[int, ...]:
    if hasattr(column, "shape"):
        return tuple(column.shape)
    return (len(column),) if hasattr(column, "__len__") and not isinstance(column, str) else ()


def _numbers_or_as_is(values: Any) -> Any:
    return np.asarray(values) if set(map(type, values)) <= {int, float, bool} else values


def _is_masked(array: object) -> bool:
    return hasattr(type(array), "filled")  # to name its class would import numpy.ma, which is slow


def _is_null(value: object) -> bool:
    return value is None or (not isinstance(value, str) and str(value) in ("nan", "NaT", "<NA>", "--"))
