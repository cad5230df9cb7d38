"""A node's file: read once, and again only if it changes between the jobs of a study."""

from contextlib import suppress
from pathlib import Path
from threading import Thread

from bitlogit.data.readers.files import TableFile
from bitlogit.data.selection import Selection
from bitlogit.data.shard import TableShard
from bitlogit.errors import InputError


class SiteFile:
    def __init__(self, path: Path, encoding: str | None, name: str, standing: bool = False) -> None:
        self.path, self._file = path, TableFile(path, encoding, keep_all=standing)
        self._shard = TableShard(self._file, name)
        self._version: str | None = None
        self._reading: Thread | None = None

    def read_ahead(self, selection: Selection) -> None:
        """Begin to read what the run will ask for, and meanwhile let the node join."""
        self._reading = Thread(target=self._read, args=(selection,), daemon=True)
        self._reading.start()

    def refresh(self) -> bool:
        """Whether the file has changed. If so, it will be read again."""
        if changed := self._file.refresh():
            self._shard.forget()
            self._version = None
        return changed

    def rows(self, answered: str | None) -> tuple[TableShard, str]:
        """The shard and its fingerprint, which must be the one that has `answered` before, if any has."""
        if self._reading:
            self._reading.join()
        self._version = self._version or self._file.fingerprint()
        if answered not in (None, self._version):
            raise InputError(
                f"{self.path.name} has changed since it answered in this run. "
                "Put the earlier file back, or start a new run with another `out`."
            )
        return self._shard, self._version

    def _read(self, selection: Selection) -> None:
        with suppress(Exception):  # the run meets the same fault, and reports it
            self._version = self._file.fingerprint()
            self._shard.read_ahead(selection)
