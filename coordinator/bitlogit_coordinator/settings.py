"""All that fixes a run's answer, but for the nodes' rows. A run resumes only with the same settings."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bitlogit.engine.job import Job
from bitlogit.errors import InputError
from bitlogit.protocol.limits import MAX_NODES, require_range


@dataclass(frozen=True)
class Settings:
    job: Job
    workers: int
    files: tuple[str, ...] = ()  # the sites' names, where they are known beforehand
    reference_content: str | None = None  # SHA-256

    def __post_init__(self) -> None:
        require_range("The number of nodes", self.workers, 1, MAX_NODES)

    @classmethod
    def of(cls, job: Job, workers: int, files: tuple[str, ...] = ()) -> "Settings":
        """With the reference file as it is now."""
        reference = job.data.reference
        if reference and not Path(reference).is_file():
            raise InputError(f"The reference {reference} is not a file. Check the path.")
        return cls(job, workers, files, file_digest(Path(reference)) if reference else None)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Settings":
        stored = json.loads(text)
        return cls(**stored | {"job": Job.from_json(stored["job"]), "files": tuple(stored["files"])})

    def differences(self, other: "Settings") -> list[str]:
        """Such as "bits is 8, not 4", where 8 is this one's value."""
        if type(self.job.data) is not type(other.job.data):
            return [f"its rows are {'synthetic' if self.job.data.design else 'in files'}"]
        pairs = zip(_leaves("", asdict(self)), _leaves("", asdict(other)), strict=True)
        found = (
            f"{name} is {ours!r}, not {theirs!r}" for (name, ours), (_, theirs) in pairs if ours != theirs
        )
        return list(dict.fromkeys(found))


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, part in value.items():
            yield from _leaves(name if key == "name" else key, part)
    else:
        yield name.replace("_", " "), value
