"""What holds of a journal whichever estimator wrote it: each frame's length, and the bits and bytes.

The chain itself is checked as the log is read.
"""

import csv
import hashlib
import io
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from bitlogit.errors import ProtocolError
from bitlogit.journal.log import Damaged
from bitlogit.protocol import Frame, Request
from bitlogit.protocol.ledger import Entry, Ledger

UPLINK = ("messages", "message_bits", "summary_bits", "wire_bytes")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def verify_outputs(folder: Path, digests: Mapping[str, str]) -> list[str]:
    """The names of the outputs that are there. Each must be as the journal sealed it."""
    present = sorted(path.name for path in folder.iterdir() if path.name in digests)
    for name in present:
        if file_digest(folder / name) != digests[name]:
            raise Damaged(f"{folder / name} was changed after the run.")
    return present


def count_frames(requests: Sequence[Request], frames: Iterable[tuple[int, int, int, bytes]]) -> Ledger:
    """The bits of `frames`, which are (round, site, bits, payload) in the order that they were written."""
    ledger, seen = Ledger(), Counter[tuple[int, int]]()
    for number, site, bits, payload in frames:
        request, frame = requests[number - 1], Frame(site, seen[number, site], bits, payload)
        try:
            request.check(frame)
        except ProtocolError as error:
            raise Damaged(f"The journal was altered in round {number}. {error}") from None
        ledger.count(number, request, frame)
        seen[number, site] += 1
    return ledger


def ledger_csv(ledger: Ledger) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["site", "round", *(column.name for column in fields(Entry))])
    writer.writerows([*key, *vars(entry).values()] for key, entry in sorted(ledger.entries.items()))
    return text.getvalue().encode()


def verify_counts(path: Path, result: Mapping[str, Any], ledger: Ledger) -> None:
    """The bits and bytes that a result states, for the run and each site, must be the ledger's."""
    for site, part in [(None, result), *enumerate(result["sites"])]:
        stated = [*(part["uplink"][key] for key in UPLINK), part["downlink"]["wire_bytes"]]
        if stated != (counted := list(vars(ledger.total(site)).values())):
            raise Damaged(f"{path} gives messages, bits and bytes as {stated}, but the journal as {counted}.")
