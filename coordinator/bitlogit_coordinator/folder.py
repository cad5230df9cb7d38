"""A run's folder: finding one, opening it without harm to what it holds, and writing the outputs."""

import time
from contextlib import suppress
from itertools import count
from pathlib import Path

from bitlogit.engine.result import Result, result_json
from bitlogit.errors import BitlogitError, InputError
from bitlogit.journal.log import replace_file
from bitlogit.journal.verify import file_digest, ledger_csv
from bitlogit.protocol.ledger import Ledger
from bitlogit_coordinator.journal import FILE_NAME, Journal
from bitlogit_coordinator.settings import Settings
from bitlogit_proto import journal_pb2 as stored

RESULT, LEDGER, COEFFICIENTS = "result.json", "ledger.csv", "coefficients.csv"
OUTPUTS = (RESULT, LEDGER, COEFFICIENTS, FILE_NAME)
INVITE, INVITES, LOG, QUEUE = "invite", "invites", "run.log", "queue"
FAILURE = "failure.txt"


def fresh_folder(parent: Path) -> Path:
    """A new folder, named by the time."""
    parent.mkdir(parents=True, exist_ok=True)
    stamp = time.strftime("%Y%m%d-%H%M%S")
    for attempt in count(1):
        folder = parent / (stamp if attempt == 1 else f"{stamp}-{attempt}")
        with suppress(FileExistsError):
            folder.mkdir()
            return folder
    raise AssertionError


def unfinished_folder(parent: Path, settings: Settings) -> Path | None:
    """The latest run under `parent` that has these settings and can be resumed."""
    for path in sorted(parent.glob(f"*/{FILE_NAME}"), key=lambda path: path.parent.name, reverse=True):
        if not (path.parent / RESULT).exists():
            with suppress(BitlogitError), Journal(path.parent, writable=False) as journal:
                if journal.run and not (journal.void or journal.outputs or _obstacle(journal, settings)):
                    return path.parent
    return None


def open_journal(folder: Path, settings: Settings) -> Journal:
    """An empty journal, or that of an earlier attempt with the same settings."""
    require_unused(folder, unless=FILE_NAME)
    journal = Journal(folder, writable=True)
    if not journal.run or not (journal.void or _obstacle(journal, settings)):
        return journal
    with journal:
        if not journal.void:
            raise InputError(f"{folder} holds {_obstacle(journal, settings)}")
        # Nothing was fitted, so the mended command or file starts afresh.
        journal.file.path.rename(folder / f"{FILE_NAME}.refused-{time.time_ns()}")
    return Journal(folder, writable=True)


def require_unused(folder: Path, unless: str) -> None:
    """Make the folder. It may hold a run's files only beside the file `unless`, which accounts for them."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Pass another `out`.")
    for name in () if (folder / unless).exists() else (*OUTPUTS, QUEUE):
        if (folder / name).is_file():
            raise InputError(f"{folder} holds a {name} that a run would overwrite. Pass another `out`.")
    folder.mkdir(parents=True, exist_ok=True)


def write_outputs(journal: Journal, result: Result, ledger: Ledger) -> None:
    """Write the result and the ledger, and seal the journal with their digests."""
    folder, names = journal.folder, [LEDGER, RESULT]
    replace_file(folder / LEDGER, ledger_csv(ledger))
    if not journal.settings.job.data.design and journal.settings.job.kind == "fit":
        write_coefficients(result, folder)
        names.append(COEFFICIENTS)
    replace_file(folder / RESULT, f"{result_json(result)}\n".encode())
    _seal(journal, names)


def write_failure(journal: Journal, reason: str) -> None:
    """Close the journal of a job that will never be resumed."""
    replace_file(journal.folder / FAILURE, f"{reason}\n".encode())
    _seal(journal, [FAILURE])


def read_failure(journal: Journal) -> str:
    """Why the job failed, or nothing if it didn't."""
    if FAILURE not in journal.outputs:
        return ""
    path = journal.folder / FAILURE
    return path.read_text(encoding="utf-8").strip() if path.is_file() else f"Its {FAILURE} was removed."


def _seal(journal: Journal, names: list[str]) -> None:
    files = {name: file_digest(journal.folder / name) for name in names}
    journal.write(stored.Record(end=stored.End(files=files)))
    journal.file.sync()


def write_coefficients(result: Result, folder: Path) -> None:
    from bitlogit.engine.coefficients import write_csv

    write_csv(result, folder / COEFFICIENTS)


def _obstacle(journal: Journal, settings: Settings) -> str:
    """Why a run with these settings can't take the journal up, if it can't."""
    scheme = journal.stored_settings["job"]["options"]["scheme"]
    if (
        not journal.outputs
        and scheme == settings.job.options.scheme
        and journal.revision != settings.revision
    ):
        return (
            f"an unfinished run of another revision ({journal.revision}, not {settings.revision}), with "
            f"{journal.rounds} rounds. It is left as it is. To finish it, repeat the command with the "
            f"bitlogit {journal.release} that began it. To start afresh, pass another `out`."
        )
    if differences := "; ".join(journal.settings.differences(settings)):
        return f"a run with other settings: {differences}. Repeat those to resume it, or pass another `out`."
    return ""
