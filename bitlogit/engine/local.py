"""A whole run in one process: the same two halves as on the network, with no sockets between them."""

from collections.abc import Iterator, Mapping

from bitlogit.data.synthetic import site_name
from bitlogit.engine.job import Job
from bitlogit.engine.responder import DEFAULT_MIN_ROWS, Responder
from bitlogit.engine.result import Observer, Result
from bitlogit.engine.run import run_job
from bitlogit.errors import BitlogitError
from bitlogit.protocol import Frame, Request, Shard
from bitlogit.protocol.ledger import Ledger


class LocalTransport:
    """Sites are numbered in the order of their names, as on the network."""

    def __init__(self, shards: Mapping[str, Shard], min_rows: int = DEFAULT_MIN_ROWS) -> None:
        self.names = sorted(shards)
        self.ledger = Ledger()
        self.lost: set[int] = set()
        self._responders = [Responder(shards[name], min_rows) for name in self.names]
        self.ended, self.sizes = False, None
        self._rounds = 0

    def ask(self, request: Request) -> Iterator[Frame]:
        self._rounds += 1
        answers: dict[int, Iterator[Frame]] = {}
        for site, _ in request.frame_order():
            if site in self.lost:
                continue
            try:
                if site not in answers:
                    answers[site] = self._responders[site].answer(request, site)
                frame = next(answers[site])
            except BitlogitError as error:
                raise error.revealed().at(self.names[site]) from None
            request.check(frame)
            self.ledger.count(self._rounds, request, frame)
            yield frame


def simulate(job: Job, observer: Observer | None = None) -> Result:
    """Run a synthetic job. For files or arrays, give `conduct` a `LocalTransport` over their shards."""
    shards = {site_name(site): shard for site, shard in enumerate(job.data.drawn_shards(job.seed))}
    return run_job(job, LocalTransport(shards, min_rows=0), observer)
