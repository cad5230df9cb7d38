"""A site's table as a shard: a file, or columns in memory."""

import hashlib
import os
import stat
import weakref
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path
from typing import Any

import xxhash

from bitlogit.data import answers
from bitlogit.data.matrix import Matrix
from bitlogit.data.readers.memory_source import MemorySource
from bitlogit.data.readers.source import Reading
from bitlogit.data.readers.spool import Spool, no_room
from bitlogit.data.readers.table import Table
from bitlogit.data.rows import shuffle
from bitlogit.data.wire import Question, deflate, parse_spec, spec_bytes
from bitlogit.errors import InputError, ProtocolError
from bitlogit.protocol import Request, Rows

PARQUET_MAGIC = b"PAR1"
SMALL_TABLE_BYTES = 2**23


class TableShard(ABC):
    """It answers any request from that request's own state, and remembers the last only to save time."""

    _table: Table | None = None
    _opened: tuple[tuple[bytes, int, int], Rows] | None = None

    @abstractmethod
    def _load(self, reading: Reading) -> Table: ...

    def table(self, reading: Reading) -> Table:
        if self._table is None or self._table.reading != reading:
            self._table = self._load(reading)
        return self._table

    def survey(self, request: Request, min_rows: int) -> bytes:
        model_spec = parse_spec(spec_bytes(request.state))
        table = self.table(model_spec.reading)
        match str(request.state.get("question")):
            case Question.OUTLINE:
                return deflate(astuple(answers.outline(table, min_rows)))
            case Question.CONTENTS:
                return deflate(answers.contents(table, min_rows))
            case Question.COUNTS:
                return deflate(astuple(answers.counts(Matrix(table, model_spec))))
        raise ProtocolError("The coordinator asked a question about the table that this node doesn't know.")

    def open(self, request: Request, site: int) -> Rows:
        identity = (spec_bytes(request.state), request.seed, site)
        if self._opened is None or self._opened[0] != identity:
            model_spec = parse_spec(identity[0])
            self._opened = (
                identity,
                shuffle(Matrix(self.table(model_spec.reading), model_spec), request.seed, site),
            )
        return self._opened[1]


class MemoryShard(TableShard):
    def __init__(self, columns: Mapping[str, Any]) -> None:
        """`columns` maps names to flat arrays or lists. A pandas data frame will do."""
        self._columns = columns

    def _load(self, reading: Reading) -> Table:
        return Table(MemorySource(self._columns, reading), reading, Spool(memory_bytes=0))


class FileShard(TableShard):
    def __init__(self, path: str | os.PathLike[str], encoding: str | None = None) -> None:
        """A CSV, gzipped CSV or Parquet file. `encoding` overrides the one that the run names."""
        self.path, self._encoding = Path(path), encoding
        try:
            if not stat.S_ISREG(self.path.stat().st_mode):
                raise InputError(f"{self.path} is not a plain file. Give a CSV, gzipped CSV or Parquet file.")
            # Held open, so that the fingerprint and the rows are of one file even if it is replaced.
            self._file = self.path.open("rb", buffering=0)
        except OSError as error:
            raise InputError(f"{self.path} can't be read: {error.strerror}. Check the path.") from None
        weakref.finalize(self, self._file.close)

    def fingerprint(self) -> str:
        """Changes when the file's bytes do. It guards against accidents, so the hash is a quick one."""
        self._file.seek(0)
        return hashlib.file_digest(self._file, xxhash.xxh3_128).hexdigest()

    def preload(self) -> None:
        """Start the reader while the node waits. Rows can't be read before the run names its columns."""
        from bitlogit.data.readers.database import connection

        connection()

    def _load(self, reading: Reading) -> Table:
        # Imported here, so that tables in memory never load DuckDB.
        from bitlogit.data.readers.csv_source import CsvSource
        from bitlogit.data.readers.parquet_source import ParquetSource

        title, spool = self.path.name, Spool(SMALL_TABLE_BYTES)
        try:
            if os.pread(self._file.fileno(), len(PARQUET_MAGIC), 0) == PARQUET_MAGIC:
                return Table(ParquetSource(self._file, title, reading), reading, spool)
            encoding = self._encoding or reading.spec.encoding
            return Table(CsvSource(self._file, title, reading, encoding), reading, spool)
        except OSError as error:
            raise no_room(error) from None
