"""Where a sweep's runs are made: on this machine's cores, or on a Dask cluster."""

import logging
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection
from threading import Thread
from typing import Any

from bitlogit.errors import BitlogitError, InputError
from bitlogit.protocol.limits import require_range

MAX_JOBS = 1024
CONNECT_SECONDS = 10


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def local_processes(jobs: int | None = None) -> Iterator[Executor]:
    """Processes that end at once when the block is left, and also when this process is killed."""
    jobs = usable_cores() if jobs is None else jobs
    require_range("`jobs`", jobs, 1, MAX_JOBS)
    lifeline, held_end = multiprocessing.Pipe(duplex=False)  # never written to: the processes await its end
    pool = _Pool(jobs, multiprocessing.get_context("spawn"), _watch, (lifeline,))
    try:
        yield pool
    finally:
        held_end.close()
        pool.shutdown()
        lifeline.close()


@contextmanager
def dask_cluster(address: str, log: Callable[[str], None]) -> Iterator[Executor]:
    """The workers of the scheduler at `address`. Leaving the block withdraws the runs that are left."""
    try:
        import distributed
    except ImportError:
        raise InputError("`dask` needs an extra. Install it with: pip install 'bitlogit[dask]'") from None
    connect: Any = distributed.Client
    try:
        if not address:  # Dask would start a cluster of its own
            raise ValueError("the address is empty")
        client = connect(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise InputError(f"`dask={address!r}`: {error}. Give one such as tcp://127.0.0.1:8786.") from None
    except OSError:
        raise BitlogitError(f"No Dask scheduler answers at {address}. Start one, or drop `dask`.") from None
    logging.disable()  # a lost scheduler or an interrupt would log a traceback for each run
    try:
        with client:
            if not client.nthreads():
                log(f"Waiting for a worker to join the Dask scheduler at {address}.")
            yield client.get_executor(pure=False)
    finally:
        logging.disable(logging.NOTSET)


class _Pool(ProcessPoolExecutor):
    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        """Processes start here and inherit the mask, so Ctrl-C reaches only us, even while they start."""
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            return super().submit(function, *arguments, **keywords)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _watch(lifeline: Connection) -> None:
    def end_with_it() -> None:
        lifeline.poll(None)
        os._exit(0)

    Thread(target=end_with_it, daemon=True).start()
