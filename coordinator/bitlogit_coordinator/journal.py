"""The journal: every event of a run, in order. Its state is the same whether a record is written or read.

Requests and frames stay on disk. Memory holds only their offsets, however many rows the run has.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from bitlogit.errors import BitlogitError, InputError
from bitlogit.journal.log import Damaged, RecordFile
from bitlogit.protocol import Frame, Kind
from bitlogit_coordinator.settings import Settings
from bitlogit_proto import journal_pb2 as stored
from bitlogit_proto.messages import parse

FORMAT = 1
FILE_NAME = "journal"


@dataclass
class Member:
    name: str
    identity: bytes = b""  # empty for the place of a node that never came
    site: int | None = None  # known from the start of the run
    answered: bool = False
    traffic: list[tuple[int, int, int]] = field(default_factory=list)  # round, uplink and downlink bytes


class Journal:
    settings: Settings

    def __init__(self, folder: Path, writable: bool) -> None:
        self.run = ""  # empty until the run has begun
        self.address = ""
        self.members: list[Member] = []
        self.sites: list[Member] = []  # empty until the run has started
        self.lost: set[int] = set()
        self.outputs: dict[str, str] = {}  # empty until the run has ended
        self._rounds: list[tuple[int, bool]] = []  # offset, and whether it is a survey
        self._frames: defaultdict[tuple[int, int], list[int]] = defaultdict(list)  # by round and site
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

    @property
    def rounds(self) -> int:
        return len(self._rounds)

    @property
    def void(self) -> bool:
        """Whether the run was stopped by its input before any row had answered."""
        return self._bad_input and not self._fitting

    def write(self, record: stored.Record) -> None:
        self._apply(self.file.append(record.SerializeToString()), record)

    def round(self, number: int) -> stored.Round:
        return self._read(self._rounds[number - 1][0]).round

    def frame_count(self, round_number: int, site: int) -> int:
        return len(self._frames.get((round_number, site), ()))

    def frame(self, round_number: int, site: int, index: int) -> Frame:
        frame = self._read(self._frames[round_number, site][index]).frame
        return Frame(site, index, frame.bits, frame.payload)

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
                self.run, self.settings = record.begin.run, Settings.from_json(record.begin.settings)
            case "address":
                self.address = record.address
            case "join":
                if record.join.member == len(self.members):
                    self.members.append(Member(record.join.name))
                self.members[record.join.member].identity = record.join.identity
            case "start":
                self.sites = [self.members[number] for number in record.start.members]
                for site, member in enumerate(self.sites):
                    member.site = site
                self.lost = {site for site, member in enumerate(self.sites) if not member.identity}
            case "round":
                self._rounds.append((offset, record.round.terms.kind == Kind.SURVEY))
            case "frame":
                self.sites[record.frame.site].answered = True
                self._fitting |= not self._rounds[record.frame.round - 1][1]
                self._frames[record.frame.round, record.frame.site].append(offset)
            case "lost":
                self.lost.add(record.lost)
            case "bad_input":
                self._bad_input = True
            case "end":
                self.outputs = dict(record.end.files)
        if record.HasField("traffic"):
            traffic = record.traffic
            entry = (traffic.round, traffic.uplink_bytes, traffic.downlink_bytes)
            self.members[traffic.member].traffic.append(entry)
