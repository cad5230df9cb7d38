"""Checking a finished run: its journal's chain, its outputs, its bit counts and its estimate."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bitlogit.engine.result import Result
from bitlogit.errors import BitlogitError, InputError
from bitlogit_coordinator.folder import LEDGER, RESULT, ledger_csv
from bitlogit_coordinator.journal import FILE_NAME, Journal
from bitlogit_coordinator.replay import Replay, agree
from bitlogit_coordinator.settings import Settings, file_digest


@dataclass(frozen=True)
class Audit:
    result: Result  # recomputed
    digest: str  # of the whole journal
    checked: list[str]  # the outputs that were there to check


def audit(folder: Path, reference: Path | None = None) -> Audit:
    """Raises at the first thing that doesn't hold. `reference` is where the reference file is now."""
    if not (folder / FILE_NAME).is_file():
        raise InputError(f"{folder} has no journal. Pass the folder of a run.")
    with Journal(folder, writable=False) as journal:
        if journal.file.torn:
            raise BitlogitError(f"{journal.file.path} was changed or cut short in its last record.")
        if not journal.outputs:
            raise BitlogitError(f"The run in {folder} is unfinished, or its journal was cut short.")
        present = sorted(name for name in journal.outputs if (folder / name).is_file())
        for name in present:
            if file_digest(folder / name) != journal.outputs[name]:
                raise BitlogitError(f"{folder / name} was changed after the run.")
        journal.settings = _with_reference(journal.settings, reference)
        transport = Replay(journal)
        result = transport.run()
        transport.enter_traffic(result)
    if transport.rounds != journal.rounds:
        raise BitlogitError(
            f"{journal.file.path} has {journal.rounds} rounds, but the run takes {transport.rounds}."
        )
    if LEDGER in present and (folder / LEDGER).read_bytes() != ledger_csv(transport.ledger):
        raise BitlogitError(f"{folder / LEDGER} differs from a recount of the journal.")
    if RESULT in present:
        _compare(folder / RESULT, result)
    return Audit(result, journal.file.digest.hex(), present)


def _with_reference(settings: Settings, moved: Path | None) -> Settings:
    job = settings.job
    if job.data.design is not None or not job.data.reference:
        return settings
    path = moved or Path(job.data.reference)
    if not path.is_file():
        raise InputError(f"The run's reference file is not at {path}. Pass `reference` with its place.")
    if file_digest(path) != settings.reference_content:
        raise BitlogitError(f"{path} is not the reference file as the run read it.")
    return replace(settings, job=replace(job, data=replace(job.data, reference=str(path))))


def _compare(path: Path, recomputed: Result) -> None:
    claimed = json.loads(path.read_bytes())
    for key in ("rows", "converged", "uplink", "downlink"):
        if claimed[key] != recomputed[key]:
            raise BitlogitError(
                f"{path} gives {key} as {claimed[key]}, but the journal as {recomputed[key]}."
            )
    for key in ("estimate", "std_error"):
        ours, theirs = (
            np.array([row[key] for row in result["coefficients"]], float) for result in (recomputed, claimed)
        )
        # Each coefficient has its own scale, so each is judged against its own size and standard error.
        errors = np.array([row["std_error"] or 0 for row in recomputed["coefficients"]], float)
        same = ours.shape == theirs.shape and all(
            agree([one, error], [other, error])
            for one, other, error in zip(ours, theirs, errors, strict=True)
        )
        if not same:
            raise BitlogitError(f"{path} has another {key} than the one that the journal's frames give.")
