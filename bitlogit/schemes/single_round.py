"""What the schemes of one round share: numbering the rows of all sites, and showing progress."""

from collections.abc import Callable, Iterator

import numpy as np

from bitlogit.arrays import Floats, Integers
from bitlogit.protocol import Messages, State
from bitlogit.schemes.task import Task

REPORTS = 8
"""Interim estimates in a run, at most."""


def turns(state: State, site: int, first: int, rows: int) -> Integers:
    """A block's rows, numbered through all sites, so that a rota carries on from one site to the next."""
    start = int(state["offsets"][site]) + first
    return np.arange(start, start + rows)


class SingleRound:
    """Asks every row for its message."""

    def __init__(self, task: Task, state: State) -> None:
        sizes = [task.rows.get(site, 0) for site in range(max(task.rows) + 1)]
        self._task = task
        self._state = {**state, "offsets": np.cumsum([0, *sizes[:-1]])}
        self.heard = dict.fromkeys(task.rows, 0)
        """Rows by site number."""

    def listen(self, interim: Callable[[], Floats]) -> Iterator[tuple[Integers, Messages]]:
        """Each block's turns and messages. Now and then, `interim` is asked for an estimate to show."""
        task, total, heard, shown = self._task, sum(self._task.rows.values()), 0, 0
        for messages in task.messages(self._state):
            yield turns(self._state, messages.site, messages.first, messages.rows), messages
            self.heard[messages.site] += messages.rows
            heard += messages.rows
            # Only at a frame's end does the estimate rest on all the bits that the ledger has counted.
            if shown + total / REPORTS <= heard < total and heard == task.transport.ledger.total().messages:
                task.report(interim(), heard / total)
                shown = heard
