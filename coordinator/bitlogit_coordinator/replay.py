"""A link that serves a journal's frames. An audit is just that; a live run adds to it as it goes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bitlogit.engine.result import Observer, Result, enter_traffic
from bitlogit.engine.run import run_job
from bitlogit.errors import BitlogitError
from bitlogit.protocol import Frame, Request
from bitlogit.protocol.ledger import Ledger
from bitlogit_coordinator.journal import Journal
from bitlogit_proto.messages import decode_request
from bitlogit_proto.state import StateReader

ROUNDING = 1e-3
"""How far, relative to its length, a recomputed vector may lie from one that another CPU computed."""


class Replay:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.ledger = Ledger()
        self.lost: set[int] = set()
        self.ended, self.sizes = False, None
        self.rounds = 0
        self._reader = StateReader()

    @property
    def names(self) -> Sequence[str]:
        return [member.name for member in self.journal.sites]

    def run(self, observer: Observer | None = None) -> Result:
        settings = self.journal.settings
        result = run_job(settings.job, self, observer)
        if absent := settings.workers - len(self.names):
            joined = ", ".join(self.names)
            warning = (
                f"{absent} of {settings.workers} sites never joined. The result rests on {joined} alone."
            )
            result["warnings"].insert(0, warning)
        return result

    def enter_traffic(self, result: Result) -> None:
        """Add the serialised bytes to the ledger and the result. Call it once, after the last of them."""
        for site, member in enumerate(self.journal.sites):
            for round_number, uplink, downlink in member.traffic:
                entry = self.ledger.entries[site, round_number]
                entry.uplink_bytes += uplink
                entry.downlink_bytes += downlink
        enter_traffic(result, self)

    def ask(self, request: Request) -> Iterator[Frame]:
        number = self.rounds = self.rounds + 1
        if number <= self.journal.rounds:
            request = self._recall(number, request)
        self._begin(number, request)
        for site, index in request.frame_order():
            if site in self.lost:
                continue
            # A site is lost from its first missing frame on, so a replay loses it at the same point.
            if not self._await(number, site, index):
                self.lost.add(site)
                continue
            frame = self.journal.frame(number, site, index)
            self._check(request, frame)
            self.ledger.count(number, request, frame)
            yield frame

    def _recall(self, number: int, request: Request) -> Request:
        """The request as the nodes got it, which must be the recomputed one but for rounding."""
        stored = self.journal.round(number)
        sent = decode_request(stored.terms, stored.spans, self._reader.read(stored.state))
        recalled = replace(request, state=sent.state)
        same = (
            replace(request, state={}) == replace(sent, state={})
            and sent.state.keys() == request.state.keys()
        )
        if not (same and all(agree(value, request.state[name]) for name, value in sent.state.items())):
            raise BitlogitError(
                f"{self.journal.file.path}: round {number} is not the request that the frames lead to. "
                "The journal was altered, or written by another release of the scheme."
            )
        return recalled

    def _begin(self, number: int, request: Request) -> None:
        if number > self.journal.rounds:
            raise BitlogitError(f"{self.journal.file.path} lacks round {number}.")

    def _await(self, number: int, site: int, index: int) -> bool:
        """True once the journal has the frame, and False if its site is lost."""
        present = index < self.journal.frame_count(number, site)
        if not present and site not in self.journal.lost:
            raise BitlogitError(f"{self.journal.file.path} lacks a frame of round {number}.")
        return present

    def _check(self, request: Request, frame: Frame) -> None:
        request.check(frame)


def agree(first: Any, second: Any) -> bool:
    """Equal, or for real numbers equal but for rounding."""
    ours, theirs = np.asarray(first), np.asarray(second)
    if ours.dtype.kind != "f" or theirs.dtype.kind != "f" or ours.shape != theirs.shape:
        return np.array_equal(ours, theirs)
    size = np.linalg.norm(ours[np.isfinite(ours)].astype(float))
    return np.allclose(ours, theirs, rtol=0, atol=ROUNDING * size + 1e-12, equal_nan=True)
