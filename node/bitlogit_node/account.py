"""What a node has sent under one invite. It is on disk before the bytes leave, so a restart gains nothing."""

import hashlib
import json
import os
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from bitlogit.engine.disclosed import Disclosed
from bitlogit.errors import InputError
from bitlogit.journal.log import InUse, RecordFile, note

FORMAT = 2


class Account:
    def __init__(self, path: Path) -> None:
        self.identity = os.urandom(8)
        self.sent_bytes = 0
        self.disclosed = Disclosed()
        self.versions: dict[str, str] = {}  # by job: the fingerprint of the rows that have answered it
        self._file = RecordFile(path, writable=True)
        entries = [json.loads(body) for _, body in self._file.scan()]
        if not entries:
            self._append({"format": FORMAT, "identity": self.identity.hex()})
        for entry in entries:
            self._restore(entry)

    @classmethod
    def open(cls, state: Path, run: str, name: str) -> "Account":
        """A nameless node takes the first account that no live process holds: a dead node's, or a new one."""
        folder = state / run
        folder.mkdir(parents=True, exist_ok=True)
        if name:
            try:
                return cls(folder / hashlib.sha256(name.encode()).hexdigest()[:16])
            except InUse:
                raise InputError(
                    f"A node named {name!r} is in this run already. Pass another `name`."
                ) from None
        for number in count(1):
            with suppress(InUse):
                return cls(folder / f"nameless-{number}")
        raise AssertionError

    @property
    def log_path(self) -> Path:
        return self._file.path.with_suffix(".log")

    def note(self, line: str) -> None:
        """Keep a line for the site's owner."""
        note(self.log_path, line)

    def close(self) -> None:
        self._file.close()

    def pay(self, size: int, job: str = "", version: str | None = None) -> None:
        """Record that `size` bytes are about to leave, with all that they disclose of the rows `version`."""
        for disclosure in self.disclosed.take_new():
            self._append(disclosure)
        self.sent_bytes += size
        entry: dict[str, Any] = {"sent_bytes": self.sent_bytes}
        if version is not None and job not in self.versions:
            self.versions[job] = version
            entry |= {"job": job, "data": version}
        self._append(entry)
        self._file.sync()

    def _append(self, entry: dict[str, Any]) -> None:
        self._file.append(json.dumps(entry).encode())

    def _restore(self, entry: dict[str, Any]) -> None:
        if entry.get("format", FORMAT) > FORMAT:
            raise InputError(f"{self._file.path} is from a later release of bitlogit. Upgrade this one.")
        self.identity = bytes.fromhex(entry.get("identity", self.identity.hex()))
        self.sent_bytes = entry.get("sent_bytes", self.sent_bytes)
        if "sent_bytes" in entry and "data" in entry:
            self.versions[entry.get("job", "")] = entry["data"]
        self.disclosed.restore(entry)
