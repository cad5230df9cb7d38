"""A site's table as a shard: it answers any request from that request's own state."""

import os
from contextlib import suppress
from typing import Any

from bitlogit.data.matrix import Matrix
from bitlogit.data.readers.files import TableFile
from bitlogit.data.readers.memory import TableInMemory
from bitlogit.data.readers.spelling import key
from bitlogit.data.readers.tables import Tabular
from bitlogit.data.rows import TableRows
from bitlogit.data.sample import Sample, Screen
from bitlogit.data.selection import SITE, Selection
from bitlogit.data.wire import model_bytes, parse_model, parse_selection, selection_bytes
from bitlogit.errors import BitlogitError, InputError
from bitlogit.protocol import Request, Rows, State


class TableShard:
    """It remembers its last sample, matrix and rows, only to save time."""

    def __init__(self, tabular: Tabular, name: str = "") -> None:
        """`name` is the site's, which fills the column `site`."""
        self.tabular, self.name = tabular, name
        self.forget()

    def forget(self) -> None:
        """For when the table has changed, or the rows that a screen would keep."""
        self._sample: tuple[object, Sample] | None = None
        self._matrix: tuple[object, Matrix] | None = None
        self._rows: tuple[object, Rows] | None = None

    def sample(
        self, state: State, screen: Screen | None = None, min_cell: int = 1, secret: bytes = b""
    ) -> Sample:
        identity = (selection_bytes(state), screen, min_cell, secret)
        if self._sample is None or self._sample[0] != identity:
            selection = parse_selection(state)
            self._refuse_site_as_cluster(selection)
            table = self.tabular.table(selection.reading)
            self._sample = identity, Sample(table, selection, screen, self.name, secret, min_cell)
        return self._sample[1]

    def read_ahead(self, selection: Selection) -> None:
        """Read the columns now that a job will ask for. A fault is left for the job to meet."""
        with suppress(BitlogitError):
            self.tabular.table(selection.reading)

    def matrix(self, state: State, sample: Sample) -> Matrix:
        identity = (model_bytes(state), sample)
        if self._matrix is None or self._matrix[0] != identity:
            self._matrix = identity, Matrix(sample, parse_model(state, sample))
        return self._matrix[1]

    def rows(self, matrix: Matrix, seed: int, site: int) -> Rows:
        identity = (matrix, seed, site)
        if self._rows is None or self._rows[0] != identity:
            self._rows = identity, TableRows(matrix, seed, site)
        return self._rows[1]

    def open(self, request: Request, site: int) -> Rows:
        """With no floor. A node goes through its guard instead."""
        return self.rows(self.matrix(request.state, self.sample(request.state)), request.seed, site)

    def _refuse_site_as_cluster(self, selection: Selection) -> None:
        """A table's own column of that name may hold many clusters."""
        if key(selection.cluster or "") == SITE and SITE not in map(
            key, self.tabular.header(selection.reading)
        ):
            raise InputError(
                "`cluster` can't be the site, as the errors need many clusters, and each site would be one. "
                'To allow for differences between the sites, add "+ site" to the `formula`.'
            )


class MemoryShard(TableShard):
    def __init__(self, columns: Any, name: str = "") -> None:
        super().__init__(TableInMemory(columns), name)


class FileShard(TableShard):
    def __init__(self, path: str | os.PathLike[str], encoding: str | None = None, name: str = "") -> None:
        """`encoding` overrides the one that the run names."""
        super().__init__(TableFile(path, encoding), name)
