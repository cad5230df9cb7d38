import mmap
import resource
import sys

import numpy as np
import pytest

from bitlogit.memory import map_pages


def test_mapping_pages_changes_no_value_in_or_beside_the_array():
    values = np.arange(100_000)
    map_pages(values[1001:70_003])
    assert np.array_equal(values, np.arange(100_000))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems are given no advice")
def test_mapped_pages_are_written_with_no_fault():
    pages = 2000
    array = np.frombuffer(mmap.mmap(-1, pages * mmap.PAGESIZE, mmap.MAP_PRIVATE), np.uint8)[100:]
    map_pages(array)
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    array[:] = 1
    assert resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before < pages / 10
