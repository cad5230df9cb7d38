"""A node's file: read once, and again only if it changes between the jobs of a study."""

from contextlib import suppress
from pathlib import Path
from threading import Thread

from bitlogit.data.shard import FileShard
from bitlogit.data.spec import TableSpec
from bitlogit.errors import InputError
from bitlogit.protocol import Shard


class SiteFile:
    def __init__(self, path: Path, encoding: str | None, name: str, standing: bool = False) -> None:
        self.path, self._encoding = path, encoding
        self._stamp, self._shard = self._stat(), FileShard(path, encoding)
        self._version: str | None = None
        self._reading: Thread | None = None

    def read_ahead(self, spec: TableSpec) -> None:
        """Begin to read as a run with this spec will ask, and meanwhile let the node join."""
        self._reading = Thread(target=self._read, args=(spec,), daemon=True)
        self._reading.start()

    def refresh(self) -> bool:
        """Whether the file has changed. If so, it will be read again."""
        if (stamp := self._stat()) == self._stamp:
            return False
        self._shard = FileShard(self.path, self._encoding)
        self._stamp, self._version = stamp, None
        return True

    def rows(self, answered: str | None) -> tuple[Shard, str]:
        """The shard and its fingerprint, which must be the one that has `answered` before, if any has."""
        if self._reading:
            self._reading.join()
        self._version = self._version or self._shard.fingerprint()
        if answered not in (None, self._version):
            raise InputError(
                f"{self.path.name} has changed since it answered in this run. "
                "Put the earlier file back, or start a new run with another `out`."
            )
        return self._shard, self._version

    def _read(self, spec: TableSpec) -> None:
        from bitlogit.data.readers.source import Reading

        with suppress(Exception):  # the run meets the same fault, and reports it
            self._version = self._shard.fingerprint()
            if spec.reference is None:
                self._shard.table(Reading(spec))

    def _stat(self) -> object:
        with suppress(OSError):
            status = self.path.stat()
            return status.st_ino, status.st_size, status.st_ctime_ns
        return None
