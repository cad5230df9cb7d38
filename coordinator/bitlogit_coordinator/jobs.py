"""A standing study's log: its identity, where it listens, and its jobs in the order that they were asked."""

import json
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from threading import Condition
from typing import Any

from bitlogit.errors import BitlogitError, InputError
from bitlogit.journal.log import RecordFile
from bitlogit_coordinator.folder import QUEUE
from bitlogit_proto import study_pb2 as wire

FORMAT = 1


@dataclass
class QueuedJob:
    number: int
    request: dict[str, Any]  # the fields of the analyst's `JobRequest`
    sites: list[str]
    folder: Path
    ended: bool = False
    failure: wire.JobFailure | None = None
    cancelled: bool = False
    updates: list[wire.JobUpdate] = field(default_factory=list)  # of this attempt, while it runs


class JobQueue:
    """All state is guarded by `changed`, and is on disk before anyone hears of it."""

    def __init__(self, folder: Path) -> None:
        self.changed = Condition()
        self.study = self.address = ""
        self.jobs: dict[str, QueuedJob] = {}  # by the analyst's id
        self._folder, self._file = folder, RecordFile(folder / QUEUE, writable=True)
        for _, body in self._file.scan():
            self._apply(json.loads(body))
        if not self.study:
            self._write({"format": FORMAT, "study": secrets.token_hex(8)})

    def close(self) -> None:
        self._file.close()

    def pending(self) -> list[QueuedJob]:
        return [job for job in self.jobs.values() if not job.ended]

    def listen_at(self, address: object) -> None:
        self._write({"address": str(address)})

    def add(self, request: wire.JobRequest, sites: list[str]) -> QueuedJob:
        kept = {name: getattr(request, name) for name in ("id", "job", "asker", "deadline", "flags")}
        self._write({"asked": kept, "sites": sites})
        return self.jobs[request.id]

    def end(self, job: QueuedJob, error: BitlogitError | None) -> None:
        for earlier in self.jobs.values():
            if earlier.ended:  # its followers have had the time of a whole job to catch up
                earlier.updates = []
        failure = error and {"reason": str(error), "bad_input": isinstance(error, InputError)}
        self._write({"ended": job.request["id"], "failure": failure})

    def tell(self, job: QueuedJob, update: wire.JobUpdate) -> None:
        with self.changed:
            job.updates.append(update)
            self.changed.notify_all()

    def _write(self, entry: dict[str, Any]) -> None:
        with self.changed:
            self._file.append(json.dumps(entry).encode())
            self._file.sync()
            self._apply(entry)
            self.changed.notify_all()

    def _apply(self, entry: dict[str, Any]) -> None:
        if entry.get("format", FORMAT) > FORMAT:
            raise InputError(f"{self._file.path} is from a later release of bitlogit. Upgrade this one.")
        self.study, self.address = entry.get("study", self.study), entry.get("address", self.address)
        if "asked" in entry:
            number = len(self.jobs) + 1
            folder = self._folder / "jobs" / f"{number:04}"
            self.jobs[entry["asked"]["id"]] = QueuedJob(number, entry["asked"], entry["sites"], folder)
        if "ended" in entry:
            job = self.jobs[entry["ended"]]
            job.ended, job.failure = True, entry["failure"] and wire.JobFailure(**entry["failure"])
