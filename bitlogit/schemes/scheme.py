"""A scheme is two halves with no I/O: an encoder on each node, and an estimator at the coordinator."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from bitlogit.arrays import Bits, Floats
from bitlogit.data.designs import Design
from bitlogit.data.source import Source
from bitlogit.errors import InputError, ProtocolError
from bitlogit.protocol import Block, Request
from bitlogit.protocol.plugins import Parameters
from bitlogit.protocol.query import NAME, Query, RowQuery, SumQuery
from bitlogit.schemes.fit import Fit
from bitlogit.schemes.options import Options
from bitlogit.schemes.task import Task

POOLED_ONLY = ("weights", "trials", "offset", "cluster", "robust", "firth")


@dataclass(frozen=True)
class Scheme:
    estimate: Callable[[Task], Fit]
    encoder: Callable[[Request], Callable[[Block], Bits]] | None = None
    """For requests with a plain `State`. Its result maps a block to (messages, k) bits."""
    summarise: Callable[[Request, Iterator[Block]], bytes] | None = None
    """Answers SUMS and SUMMARY requests with a plain `State`."""
    predict: Callable[[Options, Design, Floats, int], Floats] | None = None
    """E[(θ̂ − θ)(θ̂ − θ)ᵀ] for (options, design, θ, rows), by calculation. No estimator calls it."""
    least_bits: int | None = 1  # None if the scheme takes no bits
    takes: frozenset[str] = (
        frozenset()
    )  # "files", and the options that it honours, such as "rows-per-message"
    queries: tuple[type[Query], ...] = ()
    parameters: Parameters = field(default_factory=dict)  # its own, with defaults
    revision: int = 1
    """Raised whenever the same frames would lead to other requests or another estimate."""

    def check(self, options: Options, source: Source) -> None:
        """Refuse a run that this scheme can't do, before any node is asked."""
        name = options.scheme
        if self.least_bits is None and options.bits is not None:
            raise InputError(f"The {name} scheme takes no `bits`. Drop it, or pass `scheme='score'`.")
        if self.least_bits is not None and (options.bits or 0) < self.least_bits:
            raise InputError(f"The {name} scheme needs `bits` of {self.least_bits} or more.")
        for need in (*source.needs, *options.needs):
            if need in self.takes:
                continue
            if need == "files":
                raise InputError(
                    f"The {name} scheme is for synthetic designs. For files, use score or pooled."
                )
            other = (
                "leave out `bits` for the pooled scheme" if need in POOLED_ONLY else "pass `scheme='score'`"
            )
            raise InputError(f"The {name} scheme takes no `{need.replace('-', '_')}`. Drop it, or {other}.")

    def query(self, request: Request) -> Query | None:
        """What the request asks, or None if its state is a plain one."""
        if not self.queries or NAME not in request.state:
            return None
        for kind in self.queries:
            if kind.__name__ == str(request.state[NAME]):
                return kind.from_state(request.state)
        raise ProtocolError(
            f"The scheme {request.scheme!r} has no such query. Install one release on both ends."
        )

    def encoder_for(self, request: Request) -> Callable[[Block], Bits]:
        query = self.query(request)
        if isinstance(query, RowQuery):
            return query.encoder(request.budget)
        if query or self.encoder is None:
            raise ProtocolError(f"The scheme {request.scheme!r} sends no such messages for single rows.")
        return self.encoder(request)

    def answer(self, request: Request, blocks: Iterable[Block]) -> bytes:
        """For a SUMS or SUMMARY request."""
        query = self.query(request)
        if isinstance(query, SumQuery) and query.kind is request.budget.kind:
            return query.answer(blocks)
        if query or self.summarise is None:
            raise ProtocolError(f"The scheme {request.scheme!r} sends no such sums or summaries.")
        return self.summarise(request, iter(blocks))
