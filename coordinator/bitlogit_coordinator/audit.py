"""Checking a finished run. Verifying needs no estimator; recomputing needs the run's own revision."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from bitlogit.engine.result import Result, result_json, reworded
from bitlogit.errors import BitlogitError, InputError
from bitlogit.journal.log import Damaged
from bitlogit.journal.rounding import TOLERANCE, differences
from bitlogit.journal.verify import file_digest, ledger_csv, verify_counts, verify_outputs
from bitlogit.protocol.ledger import Ledger
from bitlogit_coordinator.folder import COEFFICIENTS, LEDGER, RESULT, read_failure, write_coefficients
from bitlogit_coordinator.journal import FILE_NAME, Journal, platform
from bitlogit_coordinator.replay import Replay, RoundsOtherwise
from bitlogit_coordinator.settings import Settings

SAME_PLATFORM = 1e-9
"""The tolerance where only the place of an array in memory can change a sum."""
BEYOND_ROUNDING = 0.1
"""No machine's rounding moves the coefficients of a settled fit by this share of their standard errors."""


@dataclass(frozen=True)
class Audit:
    result: Result | None  # recomputed if `obstacle` is empty, and otherwise the stored one if it is there
    obstacle: str  # why it was not recomputed
    sites: list[str]
    ledger: Ledger  # recounted
    digest: str  # of the whole journal
    checked: list[str]  # the outputs that were there to check


def audit(folder: Path, reference: Path | None = None, wording: Callable[[str], str] = str) -> Audit:
    """Raises at the first thing that doesn't hold. `reference` is where the reference file is now."""
    if not (folder / FILE_NAME).is_file():
        raise InputError(f"{folder} has no journal. Pass the folder of a run, or of one job of a study.")
    with Journal(folder, writable=False) as journal:
        if journal.file.torn:
            raise Damaged(f"{journal.file.path} was changed or cut short in its last record.")
        if not journal.outputs:
            raise BitlogitError(
                f"The run in {folder} is unfinished, or its journal was cut short. Its chain is intact as "
                f"far as round {journal.rounds}. To end it, repeat it with bitlogit {journal.release}."
            )
        replay = _replay_of(journal)
        present, ledger = verify_outputs(folder, journal.outputs), replay.recount()
        if LEDGER in present and (folder / LEDGER).read_bytes() != ledger_csv(ledger):
            raise Damaged(f"{folder / LEDGER} differs from a recount of the journal.")
        result = _verified_result(folder / RESULT, ledger) if RESULT in present else None
        if failure := read_failure(journal):
            obstacle = f"The job ended with no result: {wording(failure)}"
        elif not (obstacle := _other_revision(journal)):
            journal.settings = _with_reference(journal.settings, reference)
            try:
                result = _recomputed(replay, result, wording)
            except RoundsOtherwise as difference:
                obstacle = str(difference)
        return Audit(result, obstacle, list(replay.names), ledger, journal.file.digest.hex(), present)


def _replay_of(journal: Journal) -> Replay:
    if not journal.stored_settings.get("devices"):
        return Replay(journal)
    from bitlogit_coordinator.fleet.replay import FleetReplay

    return FleetReplay(journal)


def _verified_result(path: Path, ledger: Ledger) -> Result:
    try:
        result: Result = json.loads(path.read_bytes())
        verify_counts(path, result, ledger)
    except (ValueError, LookupError, TypeError):
        raise Damaged(f"{path} is not the result of a run.") from None
    return result


def _other_revision(journal: Journal) -> str:
    try:
        own = journal.settings.revision
    except InputError as error:  # such as a plug-in that isn't installed here
        return str(error)
    if own == journal.revision:
        return ""
    return f"Its revision is {journal.revision}, not {own}. bitlogit {journal.release} can recompute it."


def _with_reference(settings: Settings, moved: Path | None) -> Settings:
    if not settings.job.data.reference:
        return settings
    path = moved or Path(str(settings.job.data.reference))
    if not path.is_file():
        raise InputError(f"The run's reference file is not at {path}. Pass `reference` with its place.")
    if file_digest(path) != settings.reference_content:
        raise Damaged(f"{path} is not the reference file as the run read it.")
    stored = settings.job.to_json()
    stored["data"]["reference"] = str(path)
    return replace(settings, job=settings.job.from_json(stored))


def _recomputed(replay: Replay, claimed: Result | None, wording: Callable[[str], str]) -> Result:
    journal, result = replay.journal, replay.run()
    if replay.rounds != journal.rounds:
        raise replay.disagreement(f"it has {journal.rounds} rounds, but the run takes {replay.rounds}")
    replay.enter_traffic(result)
    result["job"] = journal.stored_settings["job"]  # with the reference where it then was
    ours: Result = json.loads(result_json(reworded(result, wording)))
    if claimed:
        _compare(replay, reworded(claimed, wording), ours)
    return ours


def _compare(replay: Replay, claimed: Result, ours: Result) -> None:
    folder, alike = replay.journal.folder, replay.journal.platforms == {platform()}
    if place := next(differences(claimed, ours, SAME_PLATFORM if alike else TOLERANCE), None):
        tables = [{"coefficients": result.get("coefficients")} for result in (claimed, ours)]
        gross = ours["converged"] and next(differences(tables[0], tables[1], BEYOND_ROUNDING), None)
        if alike or gross:
            raise Damaged(f"{folder / RESULT} has another {gross or place} than the journal's frames give.")
        raise replay.disagreement(f"its frames give another {place} than {RESULT} has")
    if alike and (folder / COEFFICIENTS).is_file():
        with TemporaryDirectory() as scratch:
            write_coefficients(claimed, Path(scratch))
            if file_digest(Path(scratch, COEFFICIENTS)) != file_digest(folder / COEFFICIENTS):
                raise Damaged(f"{folder / COEFFICIENTS} differs from {RESULT}.")
