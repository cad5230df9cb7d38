"""A device: one row, one message. It loads no third-party package but NumPy and gRPC.

Invariants:
- The invite alone says which columns are read. An offer may lower its k and ε, and never raise them.
- A message is on the device's disk before it leaves, and a row that has one is never encoded again.
- Nothing that the coordinator can see, but the message itself, depends on the row's values.
"""

import fcntl
import hashlib
import json
import math
import os
import sqlite3
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import grpc
import numpy as np
from grpc import StatusCode

from bitlogit.arrays import Floats
from bitlogit.data.schema import Schema
from bitlogit.errors import BitlogitError, InputError, ProtocolError, printable
from bitlogit.journal.invite import Invite, state_folder
from bitlogit.protocol.blocks import Block
from bitlogit.protocol.budget import Budget, Kind
from bitlogit.quantisers.privacy import private_encoder
from bitlogit.schemes.score.learning.query import PlanQuery
from bitlogit_proto import device_wire as wire
from bitlogit_proto.channels import Backoff, open_channel

__all__ = ["RunEnded", "send"]

DEFAULT_DEADLINE = 60.0
CALL_SECONDS = 20.0
MAX_REASON = 300
ENDED = "The run has ended, and takes no more messages."
PASSING = {
    StatusCode.UNAVAILABLE,
    StatusCode.DEADLINE_EXCEEDED,
    StatusCode.RESOURCE_EXHAUSTED,
    StatusCode.CANCELLED,
}
"""After these a call is made again."""


class RunEnded(BitlogitError):
    """The run takes no more messages."""


def send(
    invite: str | os.PathLike[str],
    row: Mapping[str, object],
    *,
    name: str | None = None,
    state: str | os.PathLike[str] | None = None,
    deadline: float = DEFAULT_DEADLINE,
) -> bool:
    """Send the message of `row`, which maps the schema's columns and its label to their values.

    A row speaks once in a run, however often this is called. It is known by its `name`, or else by all its
    keys and values. The result is True once the coordinator has the message, and False if an earlier call
    had already heard so. `state` is the folder that keeps the message, and `deadline` is in seconds.
    """
    identity = sorted((str(key), str(value)) for key, value in row.items()) if name is None else str(name)
    with closing(Sender(Path(invite), Path(state) if state else None, deadline)) as sender:
        features, label = sender.schema.encode(row)
        sender.deliver([row_key(json.dumps(identity).encode())], features[None], np.array([label]))
    if not sender.acknowledged and name is None:
        warning = (
            "This row has been sent already, and counts once. Give rows that may be equal a `name` each."
        )
        warnings.warn(warning, stacklevel=2)
    return bool(sender.acknowledged)


def row_key(identity: bytes) -> bytes:
    return hashlib.blake2b(identity, digest_size=16).digest()


class Sender:
    """Speaks for any number of rows. Each has a ticket and calls of its own."""

    def __init__(
        self, invite: Path, state: Path | None, deadline: float, log: Callable[[str], None] = lambda _: None
    ) -> None:
        self.acknowledged = 0  # rows, to this sender
        self._path, self._timeout = invite, min(deadline, CALL_SECONDS)
        self._backoff, self._obstacle = Backoff(deadline, log), ""
        while not (found := Invite.read(invite, roles=("device",))):
            self._backoff.pause(f"there is no invite at {invite}")
        self._invite = found
        self._refusal: BitlogitError | None = RunEnded(ENDED) if found.outcome else None
        self.schema, self._bits, self._epsilon = _read_terms(found, invite)
        self._columns = wire.columns_digest(self.schema.label, self.schema.model.names)
        self._outbox = _Outbox((state or state_folder()) / f"{found.run}.sent")
        self._channel = open_channel(found)

    def close(self) -> None:
        self._channel.close()
        self._outbox.close()

    def deliver(self, keys: Sequence[bytes], features: Floats, labels: Floats) -> None:
        """Return once the coordinator has the message of each row. `keys` name the rows, and differ."""
        greeting = wire.join_fields(self._invite.token.encode())
        self._backoff.reset()
        while owed := self._outbox.owed(keys):
            if self._refusal:
                raise self._refusal
            if offers := self._call(wire.FETCH, {row: greeting for row in owed if not owed[row]}):
                self._outbox.keep(
                    (keys[row], answer) for row, answer in self._answer(offers, features, labels)
                )
                owed = self._outbox.owed(keys)  # another process may have kept its own first
            receipts = self._call(wire.SEND, {row: answer for row, answer in owed.items() if answer})
            self._outbox.settle(keys[row] for row in receipts)
            self.acknowledged += len(receipts)
            if receipts:
                self._backoff.reset()
            elif not self._refusal:
                self._backoff.pause(self._obstacle)
                self._reconnect()

    def _call(self, method: str, calls: Mapping[int, bytes]) -> dict[int, bytes]:
        """Make the calls side by side. The result has the replies that came."""
        stub: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(
            f"/{wire.SERVICE}/{method}"
        )
        futures = {row: stub.future(call, timeout=self._timeout) for row, call in calls.items()}
        replies = {}
        for row, future in futures.items():
            if (code := future.code()) is StatusCode.OK:
                replies[row] = future.result()
                continue
            self._obstacle = printable(future.details() or code.name)[:MAX_REASON]
            if code is StatusCode.FAILED_PRECONDITION:
                self._refusal = RunEnded(ENDED)
            elif code not in PASSING:
                self._refusal = BitlogitError(f"The coordinator refused this device: {self._obstacle}")
        return replies

    def _answer(
        self, offers: Mapping[int, bytes], features: Floats, labels: Floats
    ) -> Iterator[tuple[int, bytes]]:
        """Each row's Answer. Rows that were offered the same plan are encoded together."""
        groups: defaultdict[tuple[bytes, bytes], dict[int, bytes]] = defaultdict(dict)
        for row, offer in offers.items():
            ticket, terms, plan = wire.split_fields(offer, 3)
            groups[terms, plan][row] = ticket
        for (terms, plan), tickets in groups.items():
            offered, rows = wire.OfferTerms.from_bytes(terms), list(tickets)
            budget, query = self._agree(offered), PlanQuery.from_bytes(plan)
            encode = query.encoder(budget) if budget.epsilon is None else private_encoder(query, budget)
            numbers = np.array([wire.ticket_number(ticket) for ticket in tickets.values()], np.uint64)
            messages = np.packbits(
                encode(Block(features[rows], labels[rows], 0, 0, offered.seed, numbers)), axis=1
            )
            for row, message in zip(rows, messages, strict=True):
                yield row, wire.join_fields(tickets[row], message.tobytes())

    def _agree(self, offered: wire.OfferTerms) -> Budget:
        if not offered.epsilon <= self._epsilon:
            wanted = "no ε" if offered.epsilon == math.inf else f"ε = {offered.epsilon:g}"
            excess = f"{wanted}, but the invite states ε = {self._epsilon:g}"
        elif offered.bits > self._bits:
            excess = f"{offered.bits:,} bits, but the invite states {self._bits:,}"
        elif offered.columns != self._columns:
            excess = "other columns than the invite states"
        else:
            return Budget(
                Kind.STRICT, offered.bits, epsilon=None if offered.epsilon == math.inf else offered.epsilon
            )
        raise ProtocolError(f"The coordinator asks for {excess}. Nothing was sent. Ask it for a new invite.")

    def _reconnect(self) -> None:
        """A coordinator that is restarted or ends writes so in its invite. The terms stay as first read."""
        self._invite, run = Invite.read(self._path) or self._invite, self._invite.run
        if self._invite.outcome or self._invite.run != run:
            self._refusal = RunEnded(ENDED)
        self._channel.close()
        self._channel = open_channel(self._invite)


def _read_terms(invite: Invite, path: Path) -> tuple[Schema, int, float]:
    terms = invite.terms or {}
    try:
        epsilon = math.inf if terms["epsilon"] is None else float(terms["epsilon"])
        return Schema.from_json(terms["schema"]), int(terms["bits"]), epsilon
    except (LookupError, TypeError, ValueError):
        raise InputError(f"The terms in the invite {path} are damaged. Copy it anew.") from None


class _Outbox:
    """Every Answer that was made in one run, by its row's key. Processes may share it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._explained():
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with path.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)  # SQLite waits for no other process to change the mode
                path.touch(0o600)
                self._database = sqlite3.connect(path, timeout=DEFAULT_DEADLINE)
                self._database.executescript(
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                    "CREATE TABLE IF NOT EXISTS answers (key UNIQUE, answer, acknowledged DEFAULT 0)"
                )

    def close(self) -> None:
        self._database.close()

    def owed(self, keys: Sequence[bytes]) -> dict[int, bytes]:
        """The places of the keys that await a receipt, with their Answers: empty until they are made."""
        query = f"SELECT key, answer, acknowledged FROM answers WHERE key IN ({','.join('?' * len(keys))})"
        with self._explained():
            found = {
                key: None if done else answer for key, answer, done in self._database.execute(query, keys)
            }
        return {row: answer for row, key in enumerate(keys) if (answer := found.get(key, b"")) is not None}

    def keep(self, answers: Iterable[tuple[bytes, bytes]]) -> None:
        """A key that has an Answer keeps that one."""
        self._write("INSERT OR IGNORE INTO answers (key, answer) VALUES (?, ?)", list(answers))

    def settle(self, keys: Iterable[bytes]) -> None:
        self._write("UPDATE answers SET acknowledged = 1 WHERE key = ?", [(key,) for key in keys])

    def _write(self, statement: str, rows: Sequence[tuple[bytes, ...]]) -> None:
        with self._explained(), self._database:
            self._database.executemany(statement, rows)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise BitlogitError(
                f"{self._path} can't keep the message: {error}. Mend it, or pass another `state`."
            ) from None
