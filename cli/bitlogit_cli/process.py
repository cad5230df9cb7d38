"""The start and the end of the process, which are most of a small run."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def importing() -> Iterator[None]:
    """Modules stay for good, so the garbage collector needn't search them, now or later."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class QuickExit:
    """Spares the interpreter freeing its objects one by one. Make it first, so that its handler runs last."""

    def __init__(self) -> None:
        self.status: int | None = None  # without one, the process ends in the usual way
        atexit.register(self._leave)

    def _leave(self) -> None:
        if self.status is not None:
            with suppress(OSError):  # the interpreter meets it again, and reports it
                for stream in filter(None, (sys.stdout, sys.stderr)):
                    stream.flush()
                os._exit(self.status)
