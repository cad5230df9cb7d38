"""Durable files: an append-only chain of records, and whole files that are replaced at one stroke.

A record is MARK, a length, a body and a digest of these and of the digest before it. A bad record that no
other follows is a torn write, which nobody was told of and which can be dropped. Any other is damage.
"""

import fcntl
import hashlib
import mmap
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from bitlogit.errors import BitlogitError, InputError, printable

MARK = b"\xb1tlogit\x1e"
HEAD_BYTES = len(MARK) + 4
DIGEST_BYTES = 16
MAX_RECORD_BYTES = 2**27


class Damaged(BitlogitError):
    """A stored file isn't as it was written."""


class InUse(InputError):
    """Another process is writing to the file."""


class RecordFile:
    """Read `scan()` to its end before the first `append`. Only `read` is safe beside other calls."""

    def __init__(self, path: Path, writable: bool) -> None:
        self.path = path
        self.digest = bytes(DIGEST_BYTES)  # of the last good record, and so of all
        self.torn = False
        self._size = self._synced = 0
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT if writable else os.O_RDONLY, 0o600)
        if writable:
            try:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self.close()
                raise InUse(f"{path.parent} is in use by another process. Stop it, or use another.") from None

    def close(self) -> None:
        os.close(self._descriptor)

    @property
    def unsynced_bytes(self) -> int:
        return self._size - self._synced

    def scan(self) -> Iterator[tuple[int, bytes]]:
        """Each good record's offset and body."""
        end = os.fstat(self._descriptor).st_size
        while self._size < end:
            offset, body = self._size, self.read(self._size)
            record = self._seal(body)
            if os.pread(self._descriptor, len(record), offset) != record:
                self._require_torn(offset)
                return
            self._advance(record)
            yield offset, body

    def read(self, offset: int) -> bytes:
        length = int.from_bytes(os.pread(self._descriptor, 4, offset + len(MARK)), "little")
        return os.pread(self._descriptor, length, offset + HEAD_BYTES) if length <= MAX_RECORD_BYTES else b""

    def append(self, body: bytes) -> int:
        """Write a record, and give its offset. It survives a kill at once, and a power cut after `sync`."""
        offset, record, written = self._size, self._seal(body), 0
        with _writing(self.path):
            if self.torn:
                os.ftruncate(self._descriptor, offset)
            self.torn = True  # if the disk fills half-way
            while written < len(record):
                written += os.pwrite(self._descriptor, record[written:], offset + written)
            self.torn = False
        self._advance(record)
        return offset

    def sync(self) -> None:
        if self.unsynced_bytes:
            with _writing(self.path):
                os.fsync(self._descriptor)
                if not self._synced:
                    _sync_folder(self.path.parent)
            self._synced = self._size

    def _seal(self, body: bytes) -> bytes:
        record = MARK + len(body).to_bytes(4, "little") + body
        return record + hashlib.sha256(self.digest + record).digest()[:DIGEST_BYTES]

    def _advance(self, record: bytes) -> None:
        self.digest = record[-DIGEST_BYTES:]
        self._size += len(record)

    def _require_torn(self, offset: int) -> None:
        with mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ) as content:
            if not MARK.startswith(content[: len(MARK)]) or content.find(MARK, offset + 1) >= 0:
                raise Damaged(f"{self.path} was changed or damaged in the record at byte {offset:,}.")
        self.torn = True


def replace_file(path: Path, content: bytes, mode: int = 0o666) -> None:
    """A reader finds the old content or the new, never a part."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    with _writing(path):
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        _sync_folder(path.parent)


def note(path: Path, line: str) -> None:
    """Add a dated line to a log for people. A full disk is for the next record to report."""
    with suppress(OSError), open(path, "ab", buffering=0, opener=partial(os.open, mode=0o600)) as file:
        file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {printable(line)}\n".encode())


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BitlogitError(f"{path} can't be written: {error.strerror}.") from None


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
