"""Running under `ulimit -v`, which also counts memory that is reserved and never used."""

import os
import resource
import sys
import threading
from types import TracebackType

from bitlogit.errors import BitlogitError
from bitlogit_cli.terminal import log

LEAST_BYTES = 480 * 2**20
"""With less, NumPy, PyArrow or gRPC may fail to map its code or start a thread, and gRPC then hangs."""
STACK_BYTES = 2**20
M_ARENA_MAX = -8


def fit_address_space() -> None:
    """Under a limit, reserve little, and end with one line if it is reached. Call it before any thread."""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY:
        return
    remedy = f"`ulimit -v` allows each process {limit >> 20} MB. Raise it."
    if limit < LEAST_BYTES:
        raise BitlogitError(f"Each process needs at least {LEAST_BYTES >> 20} MB, but {remedy}")
    _reserve_less()

    def give_up(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        # A library that can't be mapped is an ImportError, and a thread that can't start a RuntimeError.
        if not isinstance(error, MemoryError | ImportError | RuntimeError):
            sys.__excepthook__(kind, error, trace)
            return
        cause, *_ = str(error).strip().splitlines() or [kind.__name__]
        log(f"bitlogit: Out of memory ({cause}): {remedy}")
        os._exit(1)  # others would wait for the thread that has failed

    sys.excepthook = give_up
    threading.excepthook = lambda failed: give_up(
        failed.exc_type, failed.exc_value or failed.exc_type(), failed.exc_traceback
    )


def _reserve_less() -> None:
    """glibc reserves 64 MB of heap and 8 MB of stack for each thread, gRPC's and PyArrow's included."""
    import ctypes

    library = ctypes.CDLL(None)
    if hasattr(library, "gnu_get_libc_version"):
        library.mallopt(M_ARENA_MAX, 1)
        attributes = ctypes.create_string_buffer(128)
        library.pthread_attr_init(attributes)
        library.pthread_attr_setstacksize(attributes, ctypes.c_size_t(STACK_BYTES))
        library.pthread_setattr_default_np(attributes)
