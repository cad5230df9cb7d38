"""A fleet's journal as a transport. The order of its frames alone says which round heard which message.

A round lasts until it has as many answers to its own plan as it asked for. On the way it passes on the
answers to earlier plans. The run ends at the last device, or where the deadline cut the journal off.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from bitlogit.engine.result import Observer, Result
from bitlogit.journal.log import Damaged
from bitlogit.protocol import Frame, Request
from bitlogit.protocol.budget import FRAME_BITS
from bitlogit.protocol.ledger import Ledger
from bitlogit.protocol.packing import pack, unpack
from bitlogit_coordinator.fleet.tickets import UsedTickets, round_of
from bitlogit_coordinator.journal import Journal
from bitlogit_coordinator.replay import Replay
from bitlogit_proto import journal_pb2 as stored
from bitlogit_proto.device_wire import NUMBER_BYTES


@dataclass
class _Pile:
    """Answers to one plan. The journal may have a frame for each, and they decode far faster together."""

    tickets: bytearray = field(default_factory=bytearray)
    bits: bytearray = field(default_factory=bytearray)  # a byte for each

    def add(self, kept: stored.Frame) -> None:
        self.tickets += kept.tickets
        self.bits += unpack(kept.payload, 0, kept.bits).data

    def frame(self, late: int) -> Frame:
        return Frame(
            0, 0, len(self.bits), pack(np.frombuffer(self.bits, np.uint8)), bytes(self.tickets), late
        )


class FleetReplay(Replay):
    def __init__(self, journal: Journal) -> None:
        super().__init__(journal)
        self.devices = journal.settings.devices
        self.sizes = {0: self.devices}
        self._frames_read = self._heard = 0

    def run(self, observer: Observer | None = None) -> Result:
        result = super().run(observer)
        if self.ended and self._heard < self.devices:
            result["warnings"].insert(
                0, f"The deadline passed when {self._heard:,} of {self.devices:,} devices had answered."
            )
        if self.ended and not self._heard:
            result["reason"] = (
                "No device answered before the deadline. Check that they can reach the address in the invite."
            )
        return result

    def ask(self, request: Request) -> Iterator[Frame]:
        number = self.rounds = self.rounds + 1
        if number <= self.journal.rounds:
            request = self._recall(number, request)
        self._begin(number, request)
        for late, pile in self._piles(number, len(request.spans.get(0, ()))):
            frame = pile.frame(late)
            self.ledger.count(number - late, request, frame)
            yield frame

    def _piles(self, number: int, wanted: int) -> Iterator[tuple[int, _Pile]]:
        piles: defaultdict[int, _Pile] = defaultdict(_Pile)
        while wanted > 0 and not self.ended:
            if not self._await_frame(self._frames_read):
                self.ended = True
                break
            kept = self.journal.frame_at(self.journal.frames[self._frames_read])
            if kept.round > number:
                raise self.disagreement(f"round {number} has too few messages")
            late, count = number - kept.round, len(kept.tickets) // NUMBER_BYTES
            self._frames_read += 1
            self._heard += count
            self.ended = self._heard >= self.devices
            wanted -= 0 if late else count
            piles[late].add(kept)
            if len(piles[late].bits) >= FRAME_BITS:
                yield late, piles.pop(late)
        yield from piles.items()

    def _await_frame(self, index: int) -> bool:
        """True once the journal has the frame, and False if the deadline came first."""
        if index == len(self.journal.frames) and not self.journal.closed:
            raise self.disagreement(f"round {self.rounds} has too few messages")
        return index < len(self.journal.frames)

    def _count_frames(self) -> Ledger:
        return count_tickets(self.journal)[0]


def count_tickets(journal: Journal) -> tuple[Ledger, UsedTickets]:
    """Each message must have k bits, and a ticket of its own round that no other has."""
    ledger, used = Ledger(), UsedTickets()
    requests = [journal.terms(number) for number in range(1, journal.rounds + 1)]
    for kept in map(journal.frame_at, journal.frames):
        request, (count, spare) = requests[kept.round - 1], divmod(len(kept.tickets), NUMBER_BYTES)
        bits, fault = count * request.budget.bits, f"{journal.file.path} was altered in round {kept.round}"
        if spare or not count or kept.bits != bits or len(kept.payload) != -(-bits // 8):
            raise Damaged(f"{fault}: a frame hasn't {request.budget.bits} bits for each ticket.")
        for number in np.frombuffer(kept.tickets, "<u8").tolist():
            if round_of(number) != kept.round or not used.add(number):
                raise Damaged(f"{fault}: a ticket counts twice, or is of another round.")
        ledger.count(kept.round, request, Frame(0, 0, kept.bits, kept.payload, kept.tickets))
    return ledger, used
