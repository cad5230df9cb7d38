"""A standing study, as its analyst sees it."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self, Unpack

from bitlogit.api import jobs
from bitlogit.api.jobs import FitOptions, ReadingOptions, TableOptions
from bitlogit.api.result import Description, FitResult, Saved, Validation, delivered
from bitlogit.engine.job import Job
from bitlogit.engine.result import Observer, Result
from bitlogit_coordinator.client import ask_study
from bitlogit_proto.channels import DEFAULT_DEADLINE

Folder = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Study:
    """Each call is one job, with the options of the function of its name. `out` gets a copy of its folder.

    It holds no connection between calls, so it outlives a restart of the study and needs no closing.
    """

    invite: Path
    deadline: float

    def fit(
        self,
        label: str | None = None,
        *,
        progress: Observer | None = None,
        out: Folder = None,
        **options: Unpack[FitOptions],
    ) -> FitResult:
        return delivered(FitResult, self._ask(jobs.fit(label, options), out, progress))

    def describe(self, label: str, *, out: Folder = None, **options: Unpack[TableOptions]) -> Description:
        return delivered(Description, self._ask(jobs.describe(label, options), out))

    def validate(self, model: Saved, *, out: Folder = None, **options: Unpack[ReadingOptions]) -> Validation:
        return delivered(Validation, self._ask(jobs.validate(model, options), out))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def _ask(self, job: Job, out: Folder, progress: Observer | None = None) -> Result:
        folder = None if out is None else Path(out)
        return ask_study(
            self.invite, job, self.deadline, progress, logging.getLogger("bitlogit").info, folder
        )


def connect(invite: str | os.PathLike[str], deadline: float = DEFAULT_DEADLINE) -> Study:
    """From the analyst's invite. A call waits up to `deadline` seconds for the invite and the sites."""
    return Study(Path(invite).absolute(), deadline)
