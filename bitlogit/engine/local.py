"""A whole run in one process: the same two halves as on the network, with no sockets between them."""

import os
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache

from threadpoolctl import ThreadpoolController

from bitlogit.data.synthetic import site_name
from bitlogit.engine.job import Job
from bitlogit.engine.policy import LOCAL, Policy
from bitlogit.engine.responder import Responder
from bitlogit.engine.result import Observer, Result
from bitlogit.engine.run import run_job
from bitlogit.errors import BitlogitError
from bitlogit.protocol import Frame, Kind, Request, Shard
from bitlogit.protocol.ledger import Ledger

THREADED_ROWS = 20_000
"""For a request about fewer rows, threads would spend more on waiting for Python's lock than they save."""


class LocalTransport:
    """Sites are numbered in the order of their names, as on the network, and work side by side."""

    def __init__(self, shards: Mapping[str, Shard], policy: Policy = LOCAL) -> None:
        self.names = sorted(shards)
        self.ledger = Ledger()
        self.lost: set[int] = set()
        self._responders = [Responder(shards[name], policy) for name in self.names]
        self.ended, self.sizes = False, None
        self._rounds = 0

    def ask(self, request: Request) -> Iterator[Frame]:
        self._rounds += 1
        answers = {site: self._frames(request, site) for site in sorted(request.spans.keys() - self.lost)}
        threads = min(len(answers), os.cpu_count() or 1)
        is_large = request.budget.kind is Kind.SURVEY or sum(map(len, request.spans.values())) > THREADED_ROWS
        with ExitStack() as stack:
            if threads > 1 and is_large:
                stack.enter_context(_libraries().limit(limits=1, user_api="blas"))
                pool = ThreadPoolExecutor(threads)
                stack.callback(pool.shutdown, cancel_futures=True)
                answers = {site: _one_ahead(frames, pool) for site, frames in answers.items()}
            for site, _ in request.frame_order():
                if site not in self.lost:
                    frame = next(answers[site])
                    request.check(frame)
                    self.ledger.count(self._rounds, request, frame)
                    yield frame
        for site in answers:
            for remark in self._responders[site].take_remarks():
                warnings.warn(f"{self.names[site]}: {remark}", stacklevel=2)

    def close(self) -> None:
        """Let the tables go now. A finished run refers to itself, so it waits for the garbage collector."""
        self._responders.clear()

    def _frames(self, request: Request, site: int) -> Iterator[Frame]:
        try:
            yield from self._responders[site].answer(request, site)
        except BitlogitError as error:
            raise error.revealed().at(self.names[site]) from None


def simulate(job: Job, observer: Observer | None = None) -> Result:
    """Run a synthetic job. For files or arrays, give `run_job` a `LocalTransport` over their shards."""
    shards = {site_name(site): shard for site, shard in enumerate(job.data.drawn_shards(job.seed))}
    return run_job(job, LocalTransport(shards, Policy(min_cell=1, min_rows=0)), observer)


def _one_ahead(frames: Iterator[Frame], pool: ThreadPoolExecutor) -> Iterator[Frame]:
    """The pool starts on the first frame now, and on each later one while the one before is being read."""
    coming = pool.submit(next, frames, None)

    def take() -> Frame | None:
        nonlocal coming
        frame = coming.result()
        coming = pool.submit(next, frames, None)
        return frame

    return iter(take, None)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
