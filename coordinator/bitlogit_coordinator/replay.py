"""A transport that serves a journal's frames. An audit is just that; a live run adds to it as it goes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from bitlogit.engine.result import Observer, Result, enter_traffic
from bitlogit.engine.run import run_job
from bitlogit.errors import BitlogitError
from bitlogit.journal.log import Damaged
from bitlogit.journal.rounding import agree
from bitlogit.journal.verify import count_frames
from bitlogit.protocol import Frame, Request, State
from bitlogit.protocol.ledger import Ledger
from bitlogit.schemes import load_scheme
from bitlogit_coordinator.journal import Journal, platform
from bitlogit_proto.messages import decode_request
from bitlogit_proto.state import StateReader


class RoundsOtherwise(BitlogitError):
    """A recomputation differs from a journal of another platform, which proves nothing against it."""


class Replay:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.ledger = Ledger()
        self.lost: set[int] = set()
        self.ended = False
        self.sizes: Mapping[int, int] | None = None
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

    def recount(self) -> Ledger:
        """The bits and bytes of the whole journal, with no estimator."""
        ledger = self._count_frames()
        for site, member in enumerate(self.journal.sites):
            for number, uplink in member.uplink_bytes.items():
                entry = ledger.entries[site, number]
                entry.uplink_bytes, entry.downlink_bytes = uplink, member.downlink_bytes[number]
        return ledger

    def enter_traffic(self, result: Result) -> None:
        """Put the recount into the ledger and the result, once the last byte has passed."""
        self.ledger = self.recount()
        enter_traffic(result, self)

    def disagreement(self, finding: str) -> BitlogitError:
        """What it means that the recomputation has parted from the journal."""
        if self.journal.platforms == {platform()}:
            return Damaged(f"{self.journal.file.path} was altered: {finding}.")
        return RoundsOtherwise(
            f"{self.journal.file.path} is from a machine that rounds otherwise, or from another release, and "
            f"here {finding}. Use bitlogit {self.journal.release} with the same NumPy and kind of CPU."
        )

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

    def _count_frames(self) -> Ledger:
        journal = self.journal
        requests = [journal.terms(number) for number in range(1, journal.rounds + 1)]
        frames = map(journal.frame_at, journal.frames)
        return count_frames(requests, ((kept.round, kept.site, kept.bits, kept.payload) for kept in frames))

    def _recall(self, number: int, request: Request) -> Request:
        """The request as the nodes got it, which must be the recomputed one but for rounding."""
        stored = self.journal.round(number)
        sent = decode_request(stored.terms, stored.spans, self._reader.read(stored.state))
        same = replace(request, state={}) == replace(sent, state={})
        if not (same and (_agree(request.state, sent.state) or _agree(_values(request), _values(sent)))):
            raise self.disagreement(f"round {number} is not the request that the frames lead to")
        return replace(request, state=sent.state)

    def _begin(self, number: int, request: Request) -> None:
        if number > self.journal.rounds:
            raise self.disagreement(f"round {number} is missing")

    def _await(self, number: int, site: int, index: int) -> bool:
        """True once the journal has the frame, and False if its site is lost."""
        present = index < self.journal.frame_count(number, site)
        if not present and site not in self.journal.lost:
            raise Damaged(f"{self.journal.file.path} lacks a frame of round {number}.")
        return present

    def _check(self, request: Request, frame: Frame) -> None:
        request.check(frame)


def _agree(ours: State, sent: State) -> bool:
    return ours.keys() == sent.keys() and all(agree(value, ours[name]) for name, value in sent.items())


def _values(request: Request) -> State:
    """With the values that its query packs in their own form, where rounding can be told from a change."""
    query = load_scheme(request.scheme).query(request) if request.scheme else None
    if query is None:
        return request.state
    own = query.state()
    return {**{name: value for name, value in request.state.items() if name not in own}, **query.values()}
