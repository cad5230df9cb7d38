"""The journal: every event of a run, in order. Its state is the same whether a record is written or read.

Requests and frames stay on disk. Memory holds only their offsets, however many rows the run has.
"""

import json
import secrets
from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Self

from bitlogit.errors import BitlogitError, InputError
from bitlogit.journal.log import Damaged, RecordFile
from bitlogit.journal.release import RELEASE
from bitlogit.journal.rounding import arithmetic
from bitlogit.protocol import Frame, Kind, Request
from bitlogit_coordinator.settings import Settings
from bitlogit_proto import journal_pb2 as stored
from bitlogit_proto.messages import decode_request, parse

FORMAT = 2
FILE_NAME = "journal"
FIRST_RELEASE, FIRST_REVISION = "0.1.0", "the first"
"""Of format 1, which records neither."""


@dataclass
class Member:
    name: str
    identity: bytes = b""  # empty while no node holds the place
    site: int | None = None  # known from the start of the run
    answered: bool = False
    uplink_bytes: Counter[int] = field(default_factory=Counter)  # by round
    downlink_bytes: Counter[int] = field(default_factory=Counter)


@cache
def platform() -> str:
    """On one platform, the same frames give the same result to the last digit and word."""
    return f"{RELEASE}/{arithmetic()}"


class Journal:
    def __init__(self, folder: Path, writable: bool) -> None:
        self.folder = folder
        self.run = ""  # empty until the run has begun
        self.release = self.revision = self.address = ""
        self.stored_settings: dict[str, Any] = {}  # another revision's may not make a `Settings`
        self.attempts = 0
        self.platforms: set[str] = set()
        self.members: list[Member] = []
        self.sites: list[Member] = []  # empty until the run has started
        self.lost: set[int] = set()
        self.frames = array("q")  # offsets, in the order of writing
        self.closed = False
        self.outputs: dict[str, str] = {}  # empty until the run has ended
        self._rounds: list[tuple[int, bool]] = []  # offset, and whether it is a survey
        self._frames: defaultdict[tuple[int, int], array[int]] = defaultdict(partial(array, "q"))
        self._bad_input = self._fitting = False
        self.file = RecordFile(folder / FILE_NAME, writable)
        try:
            for offset, body in self.file.scan():
                self._load(offset, body)
        except BaseException:
            self.file.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()

    @cached_property
    def settings(self) -> Settings:
        try:
            return Settings.from_json(self.stored_settings)
        except (LookupError, TypeError):
            raise InputError(f"{self.file.path} has settings that this release doesn't know.") from None

    @property
    def rounds(self) -> int:
        return len(self._rounds)

    @property
    def void(self) -> bool:
        """Whether the run was stopped by its input before any row had answered."""
        return self._bad_input and not self._fitting

    def begin(self, settings: Settings) -> None:
        """Write the first record, unless the run is being resumed."""
        if not self.run:
            begin = stored.Begin(format=FORMAT, run=secrets.token_hex(8), settings=settings.to_json())
            begin.release, begin.revision = RELEASE, settings.revision
            self.write(stored.Record(begin=begin))

    def attempt(self, address: object) -> None:
        """Note where, and on what, the run goes on from here."""
        self.write(stored.Record(address=str(address), platform=platform()))
        self.file.sync()

    def write(self, record: stored.Record) -> None:
        self._apply(self.file.append(record.SerializeToString()), record)

    def round(self, number: int) -> stored.Round:
        return self._read(self._rounds[number - 1][0]).round

    def terms(self, number: int) -> Request:
        """A round's request, without its public values but for the one that the ledger reads."""
        asked = self.round(number)
        return decode_request(asked.terms, asked.spans, {"all_rows": asked.all_rows})

    def frame_count(self, round_number: int, site: int) -> int:
        return len(self._frames.get((round_number, site), ()))

    def frame(self, round_number: int, site: int, index: int) -> Frame:
        frame = self.frame_at(self._frames[round_number, site][index])
        return Frame(site, index, frame.bits, frame.payload)

    def frame_at(self, offset: int) -> stored.Frame:
        return self._read(offset).frame

    def _read(self, offset: int) -> stored.Record:
        return parse(stored.Record, self.file.read(offset))

    def _load(self, offset: int, body: bytes) -> None:
        damaged = Damaged(f"{self.file.path} has a record that makes no sense, at byte {offset:,}.")
        try:
            record = parse(stored.Record, body)
            if record.begin.format <= FORMAT and record.HasField("begin") == (offset == 0):
                return self._apply(offset, record)
        except (BitlogitError, ValueError, LookupError, TypeError):
            raise damaged from None
        if record.begin.format > FORMAT:
            raise InputError(f"{self.file.path} is from a later release of bitlogit. Upgrade this one.")
        raise damaged

    def _apply(self, offset: int, record: stored.Record) -> None:
        match record.WhichOneof("event"):
            case "begin":
                begin = record.begin
                self.run, self.stored_settings = begin.run, dict(json.loads(begin.settings))
                self.release, self.revision = begin.release or FIRST_RELEASE, begin.revision or FIRST_REVISION
            case "address":
                self.address = record.address
                self.attempts += 1
                self.platforms.add(record.platform)
            case "join":
                if record.join.member == len(self.members):
                    self.members.append(Member(""))
                member = self.members[record.join.member]
                member.name, member.identity = record.join.name, record.join.identity
            case "start":
                self.sites = [self.members[number] for number in record.start.members]
                for site, member in enumerate(self.sites):
                    member.site = site
                if not self.stored_settings["files"]:  # a site that is known by name may come later
                    self.lost = {site for site, member in enumerate(self.sites) if not member.identity}
            case "round":
                self._rounds.append((offset, record.round.terms.kind == Kind.SURVEY))
            case "frame":
                self.sites[record.frame.site].answered = True
                self._fitting |= not self._rounds[record.frame.round - 1][1]
                self._frames[record.frame.round, record.frame.site].append(offset)
                self.frames.append(offset)
            case "lost":
                self.lost.add(record.lost)
            case "bad_input":
                self._bad_input = True
            case "closed":
                self.closed = True
            case "end":
                self.outputs = dict(record.end.files)
        if record.HasField("traffic"):
            traffic, member = record.traffic, self.members[record.traffic.member]
            member.uplink_bytes[traffic.round] += traffic.uplink_bytes
            member.downlink_bytes[traffic.round] += traffic.downlink_bytes
