"""What the schemes of one round share: numbering the rows of all sites, and showing progress."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from bitlogit.arrays import Floats, Integers
from bitlogit.errors import ProtocolError
from bitlogit.protocol import Block, Messages
from bitlogit.protocol.query import RowQuery
from bitlogit.schemes.task import Task

REPORTS = 8
"""Interim estimates in a run, at most."""


@dataclass(frozen=True)
class RotaQuery(RowQuery):
    """Numbers the rows through all sites, so that a rota carries on from one site to the next."""

    offsets: Integers  # by site number: the rows of all earlier sites

    def __post_init__(self) -> None:
        if self.offsets.ndim != 1 or self.offsets.dtype.kind not in "iu":
            raise ValueError

    def turns(self, part: Block | Messages, rows: int) -> Integers:
        if part.site >= len(self.offsets):
            raise ProtocolError("The coordinator's rota leaves out this site.")
        start = int(self.offsets[part.site]) + part.first
        return np.arange(start, start + rows)


def site_offsets(task: Task) -> Integers:
    return np.cumsum([0, *(task.rows.get(site, 0) for site in range(max(task.rows)))])


class SingleRound:
    """Asks every row for its message."""

    def __init__(self, task: Task, query: RotaQuery) -> None:
        self._task, self._query = task, query
        self.heard = dict.fromkeys(task.rows, 0)
        """Rows by site number."""

    def listen(self, interim: Callable[[], Floats]) -> Iterator[tuple[Integers, Messages]]:
        """Each block's turns and messages. Now and then, `interim` is asked for an estimate to show."""
        task, total, heard, shown = self._task, sum(self._task.rows.values()), 0, 0
        for messages in task.messages(self._query):
            yield self._query.turns(messages, messages.rows), messages
            self.heard[messages.site] += messages.rows
            heard += messages.rows
            # Only at a frame's end does the estimate rest on all the bits that the ledger has counted.
            if shown + total / REPORTS <= heard < total and heard == task.transport.ledger.total().messages:
                task.report(interim(), heard / total)
                shown = heard
