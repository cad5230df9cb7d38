"""A run's folder: finding one, opening it without harm to what it holds, and writing the outputs."""

import csv
import io
import time
from contextlib import suppress
from dataclasses import astuple, fields
from itertools import count
from pathlib import Path

from bitlogit.engine.result import Result, result_json
from bitlogit.errors import BitlogitError, InputError
from bitlogit.journal.log import replace_file
from bitlogit.protocol.ledger import Entry, Ledger
from bitlogit_coordinator.journal import FILE_NAME, Journal
from bitlogit_coordinator.settings import Settings, file_digest
from bitlogit_proto import journal_pb2 as stored

RESULT, LEDGER, COEFFICIENTS, INVITE = "result.json", "ledger.csv", "coefficients.csv", "invite"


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
                if journal.run and journal.settings == settings and not (journal.void or journal.outputs):
                    return path.parent
    return None


def open_journal(folder: Path, settings: Settings) -> Journal:
    """An empty journal, or that of an earlier attempt with the same settings."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Pass another `out`.")
    if not (folder / FILE_NAME).exists():
        for name in (RESULT, LEDGER, COEFFICIENTS):
            if (folder / name).exists():
                raise InputError(f"{folder} holds a {name} that a run would overwrite. Pass another `out`.")
    folder.mkdir(parents=True, exist_ok=True)
    journal = Journal(folder, writable=True)
    if not journal.run or (journal.settings == settings and not journal.void):
        return journal
    with journal:
        if not journal.void:
            differences = "; ".join(journal.settings.differences(settings))
            raise InputError(
                f"{folder} holds a run with other settings: {differences}. "
                "Repeat those to resume it, or pass another `out`."
            )
        # Nothing was fitted, so the mended command or file starts afresh.
        journal.file.path.rename(folder / f"{FILE_NAME}.refused-{time.time_ns()}")
    return Journal(folder, writable=True)


def write_outputs(journal: Journal, result: Result, ledger: Ledger) -> None:
    """Write the result and the ledger, and seal the journal with their digests."""
    folder, names = journal.file.path.parent, [LEDGER, RESULT]
    replace_file(folder / LEDGER, ledger_csv(ledger))
    if not journal.settings.job.data.design:
        from bitlogit.engine.coefficients import write_csv

        write_csv(result, folder / COEFFICIENTS)
        names.append(COEFFICIENTS)
    replace_file(folder / RESULT, f"{result_json(result)}\n".encode())
    journal.write(stored.Record(end=stored.End(files={name: file_digest(folder / name) for name in names})))
    journal.file.sync()


def ledger_csv(ledger: Ledger) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["site", "round", *(column.name for column in fields(Entry))])
    writer.writerows([*key, *astuple(entry)] for key, entry in sorted(ledger.entries.items()))
    return text.getvalue().encode()
