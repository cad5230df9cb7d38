"""All that fixes a run's answer, but for the nodes' rows. A run resumes only with the same settings."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bitlogit.engine.job import Job
from bitlogit.engine.revision import revision
from bitlogit.errors import InputError
from bitlogit.journal.verify import file_digest
from bitlogit.protocol.limits import MAX_NODES, require_range


@dataclass(frozen=True)
class Settings:
    job: Job
    workers: int
    files: tuple[str, ...] = ()  # the sites' names, where they are known beforehand
    reference_content: str | None = None  # SHA-256
    devices: int = 0  # in place of nodes

    def __post_init__(self) -> None:
        require_range("The number of nodes", self.workers, 1, MAX_NODES)

    @classmethod
    def of(cls, job: Job, workers: int, files: tuple[str, ...] = (), devices: int = 0) -> "Settings":
        """With the reference file as it is now."""
        reference = str(job.data.reference or "")
        if reference and not Path(reference).is_file():
            raise InputError(f"The reference {reference} is not a file. Check the path.")
        return cls(job, workers, files, file_digest(Path(reference)) if reference else None, devices)

    @property
    def revision(self) -> str:
        return revision(self.job.options.scheme, files=not self.job.data.design)

    def to_json(self) -> str:
        return json.dumps(self._stored())

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Settings":
        parsed: dict[str, Any] = {"job": Job.from_json(stored["job"]), "files": tuple(stored["files"])}
        return cls(**stored | parsed)

    def differences(self, other: "Settings") -> list[str]:
        """Such as "bits is 8, not 4", where 8 is this one's value."""
        if type(self.job.data) is not type(other.job.data):
            return [f"its rows are {'synthetic' if self.job.data.design else 'in files'}"]
        ours, theirs = (dict(_leaves((), settings._stored())) for settings in (self, other))
        found = (
            f"{path[-2 if path[-1] == 'name' else -1].replace('_', ' ')} is {ours.get(path)!r}, "
            f"not {theirs.get(path)!r}"
            for path in ours | theirs
            if ours.get(path) != theirs.get(path)
        )
        return list(dict.fromkeys(found))

    def _stored(self) -> dict[str, Any]:
        return vars(self) | {"job": self.job.to_json()}


def _leaves(path: tuple[str, ...], value: Any) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict):
        for key, part in value.items():
            yield from _leaves((*path, key), part)
    else:
        yield path, value
