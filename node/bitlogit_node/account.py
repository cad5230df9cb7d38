"""What a node has spent in one run. It is on disk before the bytes leave, so a restart gains nothing."""

import hashlib
import json
import os
from collections import defaultdict
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from bitlogit.engine.responder import SpentRows
from bitlogit.errors import InputError
from bitlogit.journal.log import InUse, RecordFile

FORMAT = 1


class Account:
    def __init__(self, path: Path) -> None:
        self.identity = os.urandom(8)
        self.sent_bytes = 0
        self.spent: defaultdict[str, SpentRows] = defaultdict(SpentRows)
        """By the fingerprint of the data that has answered."""
        self._saved_claims: set[tuple[str, str]] = set()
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

    def close(self) -> None:
        self._file.close()

    def require_data(self, fingerprint: str, file: Path) -> None:
        if self.spent.keys() - {fingerprint}:
            raise InputError(
                f"{file} has changed since it answered in this run. "
                "Put the earlier file back, or start a new run with another `out`."
            )

    def pay(self, size: int, data: str | None = None) -> None:
        """Record that `size` bytes are about to leave, with the rows of `data` that have been claimed."""
        self.sent_bytes += size
        entry: dict[str, Any] = {"sent_bytes": self.sent_bytes}
        if data is not None:
            spent = self.spent[data]
            claims = {
                key: span for key, span in spent.claims.items() if (data, key) not in self._saved_claims
            }
            self._saved_claims.update((data, key) for key in claims)
            entry |= {"data": data, "seed": spent.seed, "claims": claims}
        self._append(entry)
        self._file.sync()

    def _append(self, entry: dict[str, Any]) -> None:
        self._file.append(json.dumps(entry).encode())

    def _restore(self, entry: dict[str, Any]) -> None:
        if entry.get("format", FORMAT) > FORMAT:
            raise InputError(f"{self._file.path} is from a later release of bitlogit. Upgrade this one.")
        self.identity = bytes.fromhex(entry.get("identity", self.identity.hex()))
        self.sent_bytes = entry.get("sent_bytes", 0)
        if "data" in entry:
            spent = self.spent[entry["data"]]
            spent.seed = entry["seed"]
            spent.claims |= {key: (start, stop) for key, (start, stop) in entry["claims"].items()}
