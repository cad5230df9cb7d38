"""The append-only log with a line for each record, for a file that people read and may mend."""

from collections.abc import Iterator

from bitlogit.journal.log import RecordFile


class LineFile(RecordFile):
    """No digest links its records. Bytes after the last line break are a torn write."""

    def scan(self) -> Iterator[tuple[int, bytes]]:
        *bodies, rest = self.path.read_bytes().split(b"\n")
        self.torn = bool(rest)
        for body in bodies:
            offset = self._size
            self._advance(self._seal(body))
            yield offset, body

    def _seal(self, body: bytes) -> bytes:
        return body + b"\n"
