"""What each site sent and received in each round, counted from real bytes."""

from collections import defaultdict
from dataclasses import dataclass, fields

from bitlogit.protocol.budget import Kind
from bitlogit.protocol.request import Frame, Request


@dataclass
class Entry:
    messages: int = 0
    message_bits: int = 0
    summary_bits: int = 0
    uplink_bytes: int = 0  # serialised gRPC messages, repeats included; zero in the simulator
    downlink_bytes: int = 0


class Ledger:
    def __init__(self) -> None:
        self.entries: defaultdict[tuple[int, int], Entry] = defaultdict(Entry)
        """By (site, round). Requests are rounds 1, 2 and so on; round 0 holds joining and leaving."""
        self.requests: dict[int, Request] = {}
        """By round, those that were answered."""

    def count(self, round_number: int, request: Request, frame: Frame) -> None:
        """Enter a checked frame. The caller enters each one once, however often it arrived."""
        entry, self.requests[round_number] = self.entries[frame.site, round_number], request
        if request.state.get("all_rows"):  # only how many messages will follow; its bytes count as any do
            return
        if request.budget.kind in (Kind.SUMMARY, Kind.SURVEY):
            entry.summary_bits += frame.bits
        else:
            rows = len(frame.tickets) // 8 or len(request.frame_span(frame.site, frame.index))
            entry.messages += request.budget.messages(rows)
            entry.message_bits += frame.bits

    def total(self, site: int | None = None) -> Entry:
        """The sum over rounds, for one site or for all."""
        entries = [entry for (owner, _), entry in list(self.entries.items()) if site in (None, owner)]
        return Entry(*(sum(getattr(entry, column.name) for entry in entries) for column in fields(Entry)))
