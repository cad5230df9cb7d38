"""A live run: a replay that waits for what its journal lacks, and knows when to stop waiting."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from grpc import StatusCode

from bitlogit.engine.result import Observer, Result
from bitlogit.errors import BitlogitError
from bitlogit.protocol import Frame, Request
from bitlogit_coordinator import roster
from bitlogit_coordinator.dispatcher import PAUSED, Dispatcher
from bitlogit_coordinator.replay import Replay
from bitlogit_proto import journal_pb2 as stored

TICK = 0.25
FIRST_NOTICE, LATER_NOTICES = 3.0, 15.0
REFUSAL_GRACE = 1.0
"""Seconds that a refusal waits for earlier sites, so that the same fault gives the same message."""
LINGER = 5.0
"""Seconds for a node that is away at the end to come back and hear of it."""


@dataclass(frozen=True)
class WaitLimits:
    deadline: float  # seconds for the nodes to join, and then for each frame
    min_workers: int


class LiveTransport(Replay):
    def __init__(self, dispatcher: Dispatcher, waiting: WaitLimits) -> None:
        super().__init__(dispatcher.journal)
        self._dispatcher, self._waiting = dispatcher, waiting
        self._heard: dict[int, float] = {}  # when each site's latest frame of this round was taken
        self._posted = 0.0

    def collect(self, observer: Observer | None) -> Result:
        """Run the job, let the nodes go, and count the bytes."""
        self._gather()
        result = self.run(observer)
        self._dismiss()
        self.enter_traffic(result)
        return result

    def _gather(self) -> None:
        """Wait until the sites are known."""
        journal, workers = self.journal, self.journal.settings.workers

        def absent() -> str:
            joined = roster.joined(journal)
            names = ", ".join(joined) or "none"
            return f"{workers - len(joined)} of {workers} nodes to join (joined: {names})"

        with self._dispatcher.changed:
            if journal.sites:
                return
            if not self._wait(lambda: len(roster.joined(journal)) == workers, time.monotonic(), absent):
                self._require_quorum(len(roster.joined(journal)), absent())
            roster.start(journal)

    def _dismiss(self) -> None:
        dispatcher, journal = self._dispatcher, self.journal
        dispatcher.finish()
        with dispatcher.changed:
            present = {
                number
                for number, member in enumerate(journal.members)
                if member.identity and member.site not in journal.lost
            }
            # A standing node stays for the next job, so it need not hear that this one has ended.
            dispatcher.changed.wait_for(
                lambda: not dispatcher.outboxes if dispatcher.job else present <= dispatcher.left, LINGER
            )
        dispatcher.shut(PAUSED)

    def _begin(self, number: int, request: Request) -> None:
        if self._dispatcher.failure:
            raise self._dispatcher.failure
        self._dispatcher.post(number, request)
        self._heard, self._posted = {}, time.monotonic()

    def _await(self, number: int, site: int, index: int) -> bool:
        dispatcher, journal = self._dispatcher, self.journal

        def arrived() -> bool:
            return index < journal.frame_count(number, site)

        with dispatcher.changed:
            if not arrived() and site not in journal.lost:
                member, since = self._member(site), self._heard.get(site, self._posted)
                if not self._wait(arrived, since, lambda: self._debtors(number), member):
                    self._give_up(site, number)
            self._heard[site] = time.monotonic()
            return arrived()

    def _check(self, request: Request, frame: Frame) -> None:
        """Frames were checked on arrival."""

    def _wait(
        self, done: Callable[[], bool], since: float, whom: Callable[[], str], member: int | None = None
    ) -> bool:
        """False at the deadline. A refusal or a failure is raised."""
        dispatcher, began = self._dispatcher, time.monotonic()
        notice = began + (LATER_NOTICES if member in dispatcher.outboxes else FIRST_NOTICE)
        while not done():
            now = time.monotonic()
            if dispatcher.refusals and (member in dispatcher.refusals or now > began + REFUSAL_GRACE):
                raise dispatcher.refusals[
                    member if member in dispatcher.refusals else min(dispatcher.refusals)
                ]
            if dispatcher.failure:
                raise dispatcher.failure
            if now > since + self._waiting.deadline:
                return False
            if now > notice:
                dispatcher.log(f"Waiting for {whom()}.")
                notice = now + LATER_NOTICES
            dispatcher.changed.wait(TICK)
        return True

    def _give_up(self, site: int, number: int) -> None:
        dispatcher, journal = self._dispatcher, self.journal
        self._require_quorum(len(journal.sites) - len(journal.lost) - 1, self._debtors(number))
        journal.write(stored.Record(lost=site))
        verdict = f"The run has gone on without {self.names[site]}."
        dispatcher.log(verdict)
        if outbox := dispatcher.outboxes.get(self._member(site)):
            dispatcher.close(outbox, roster.Refused(StatusCode.PERMISSION_DENIED, verdict))

    def _require_quorum(self, remaining: int, whom: str) -> None:
        if remaining < self._waiting.min_workers:
            raise BitlogitError(f"Stopped after waiting {self._waiting.deadline:g} s for {whom}.")

    def _member(self, site: int) -> int:
        return next(number for number, member in enumerate(self.journal.members) if member.site == site)

    def _debtors(self, number: int) -> str:
        def state(site: int) -> str:
            if self._member(site) in self._dispatcher.outboxes:
                return ""
            return " (away)" if self.journal.sites[site].identity else " (not joined)"

        owing = [self.names[site] + state(site) for site in self._dispatcher.debtors()]
        return f"{', '.join(owing)} in round {number}"
