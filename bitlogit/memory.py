"""Fresh memory, whose first touch can cost more than all the arithmetic that is then done in it."""

import ctypes
import mmap
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

MADV_NOHUGEPAGE, MADV_POPULATE_WRITE = 15, 23
LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


def map_pages(array: NDArray[Any]) -> None:
    """Have a new array's pages mapped in one call, which takes a third as long as a fault for each.

    Huge pages are declined. A virtual machine gives its free ones back to the host, and they then take six
    times as long. It is only advice, so a kernel that doesn't know it loses nothing.
    """
    if LIBC:
        offset = array.ctypes.data % mmap.PAGESIZE
        start, size = ctypes.c_void_p(array.ctypes.data - offset), ctypes.c_size_t(offset + array.nbytes)
        for advice in (MADV_NOHUGEPAGE, MADV_POPULATE_WRITE):
            LIBC.madvise(start, size, advice)


def keep_freed_memory() -> None:
    """Spare each block's temporary arrays being mapped and faulted in anew, which triples the time to decode.

    glibc returns a freed allocation of this size to the system, and from then on keeps smaller ones.
    """
    np.empty(2**24, np.uint8)
