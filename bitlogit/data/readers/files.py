"""A table on disk: a CSV, gzipped CSV or Parquet file, or a folder of Parquet parts."""

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xxhash

from bitlogit.data.readers.cells import Fault, Source
from bitlogit.data.readers.columns import Column
from bitlogit.data.readers.csv_head import Head
from bitlogit.data.readers.reading import Reading
from bitlogit.data.readers.spelling import key
from bitlogit.data.readers.store import Keeper, Store
from bitlogit.data.readers.tables import Tabular, Wanted
from bitlogit.errors import InputError

PARQUET_MAGIC = b"PAR1"
TABLE_LOGS = ("_delta_log", ".hoodie")
"""A folder with one of these also holds parts whose rows have since been replaced."""


class TableFile(Tabular):
    def __init__(
        self, path: str | os.PathLike[str], encoding: str | None = None, keep_all: bool = False
    ) -> None:
        """`encoding` overrides the one that a reading names. Nothing is read until a table is asked for."""
        super().__init__()
        self.path, self._encoding, self.keep_all = Path(path), encoding, keep_all
        self._store, self._state = Store(), self._look()
        self._head: Head | None = None

    def refresh(self) -> bool:
        """Whether the file has changed. If so, what was read of it is forgotten."""
        state, self._state = self._state, self._look()
        if state != self._state:
            self._known, self._store, self._head = None, Store(), None
        return state != self._state

    def fingerprint(self) -> str:
        """Changes when the file's bytes do. It guards against accidents, so the hash is a quick one."""
        digest = xxhash.xxh3_128()
        with self._unchanged():
            for path in self._state:
                digest.update(b"" if path == self.path else bytes(path.relative_to(self.path)))
                with path.open("rb", buffering=0) as file:
                    hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()

    def _keeper(self, source: Source) -> Keeper:
        return self._store.keeper(source.likely_rows)

    def _open(self, reading: Reading) -> tuple[object, Source]:
        # The formats are imported here, so that a process that reads no file never loads PyArrow.
        with self._unchanged():
            if self.path not in self._state or _is_parquet(self.path):
                from bitlogit.data.readers.parquet import ParquetSource

                return reading.decimal, ParquetSource(self.path, list(self._state), reading.decimal)
            from bitlogit.data.readers.csv import CsvSource

            encoding, wanted = self._encoding or reading.encoding, set(map(key, reading.required))
            if not (self._head and self._head.serves(encoding, wanted)):
                self._head = Head(self.path, encoding, wanted)
            source = CsvSource(self._head, reading)
            return (encoding, self._head.header, source.decimal), source

    def _read(self, source: Source, wanted: list[Wanted]) -> dict[Wanted, Column | Fault]:
        with self._unchanged():
            return super()._read(source, wanted)

    def _look(self) -> dict[Path, tuple[int, ...]]:
        """Each file, with what changes when it is written or replaced."""
        with self._readable():
            statuses = {
                path: path.stat() for path in (_parts(self.path) if self.path.is_dir() else [self.path])
            }
        if not all(stat.S_ISREG(status.st_mode) for status in statuses.values()):
            raise InputError(f"{self.path} is not a plain file. Give a CSV, gzipped CSV or Parquet file.")
        return {
            path: (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            for path, status in statuses.items()
        }

    @contextmanager
    def _readable(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"{self.path} can't be read: {error.strerror}. Check the path.") from None

    @contextmanager
    def _unchanged(self) -> Iterator[None]:
        """The fingerprint and all the columns must be those of one version of the file."""
        with self._readable():
            yield
        if self._look() != self._state:
            raise InputError(
                f"{self.path.name} changed while it was in use. Start again when it is complete."
            )


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC


def _parts(folder: Path) -> list[Path]:
    """In the order of their numbers. Names that start with _ or a full stop are the writer's own records."""
    if any((folder / name).exists() for name in TABLE_LOGS):
        raise InputError(f"{folder} is a table with a log of versions. Export its current rows as Parquet.")
    parts = [
        path
        for path in folder.rglob("*")
        if not path.is_dir()
        and not any(name.startswith(("_", ".")) for name in path.relative_to(folder).parts)
    ]
    if not parts or not all(path.is_file() and _is_parquet(path) for path in parts):
        raise InputError(
            f"{folder} is a folder, but not one of Parquet parts alone. Name each site's file by itself."
        )
    return sorted(
        parts, key=lambda path: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)), path)
    )
