"""The model matrix: its order, and what a row's features depend on."""

import numpy as np
import pytest

from bitlogit.data import rows as shuffled
from bitlogit.data.shard import MemoryShard
from bitlogit.protocol import cut
from data.support import model_matrix, open_rows, patients, with_cell

FRAME = patients(2003).assign(y=lambda frame: frame.index % 2, cost=lambda frame: frame.index / 8)
SURVEY, MATRIX = model_matrix(FRAME)


@pytest.fixture(params=["in memory", "on disk"], autouse=True)
def storage(request, monkeypatch):
    monkeypatch.setattr(shuffled, "CHUNK_ROWS", 301)
    if request.param == "on disk":
        monkeypatch.setattr(shuffled, "MEMORY_BYTES", 0)
        monkeypatch.setattr(shuffled, "PAGE_BYTES", 19_000)  # four pages


def read_all(frame, seed=0):
    rows = open_rows(MemoryShard(frame), SURVEY, seed)
    return np.vstack([np.column_stack(rows.read(span)) for span in cut(range(len(rows)), 256)])


def test_every_row_comes_once_in_an_order_that_the_seed_fixes():
    matrix = read_all(FRAME)
    np.testing.assert_array_equal(np.unique(matrix, axis=0), np.unique(MATRIX, axis=0))
    assert len(matrix) == len(FRAME)
    np.testing.assert_array_equal(matrix, read_all(FRAME))
    assert (matrix != read_all(FRAME, seed=1)).any()


def test_any_span_is_a_fair_sample_of_a_sorted_or_alternating_file():
    patterned = read_all(FRAME)[:2000, -2:]  # the row's number, and its label
    errors = (patterned.reshape(20, 100, 2).mean(axis=1) - patterned.mean(axis=0)) / patterned.std(axis=0)
    assert np.abs(errors).max() < 4.5 / np.sqrt(100)


def test_a_changed_row_changes_no_other():
    changed = read_all(with_cell(FRAME, 0, "dose", 1e6 + 0.1)) != read_all(FRAME)
    assert changed.sum() == 1


@pytest.mark.parametrize("span", [range(2002), range(600), range(450, 1100)])
def test_a_scan_has_the_rows_of_its_span_in_the_tables_order(span):
    rows = open_rows(MemoryShard(with_cell(FRAME, 5, "dose", None)), SURVEY)
    origins, hidden = rows.origins(span), np.arange(len(FRAME)) % 7 == 0
    np.testing.assert_array_equal(np.column_stack(rows.read(span)), MATRIX[origins])
    for scan, expected in [(rows.scan(span), origins), (rows.scan(span, hidden), origins[~hidden[origins]])]:
        scanned = np.vstack([np.column_stack([part.matrix.dense(np.float32), part.labels]) for part in scan])
        np.testing.assert_array_equal(scanned, MATRIX[np.sort(expected)])


def test_a_sparse_scan_has_the_same_chunks_from_a_view_as_from_a_copy(monkeypatch):
    """Or the rounding of a site's sums would depend on how its columns happen to lie in memory."""
    monkeypatch.setattr("bitlogit.data.rows.CHUNK_ROWS", 48)
    scans = []
    for is_view in (True, False):
        monkeypatch.setattr("bitlogit.data.matrix.Matrix.is_view", is_view)
        rows = open_rows(MemoryShard(FRAME), SURVEY)
        scans.append([chunk.matrix.dense(np.float32).tolist() for chunk in rows.scan(range(200))])
    assert scans[0] == scans[1] and len(scans[0]) > 3
    np.testing.assert_array_equal(np.vstack(scans[0]), MATRIX[np.sort(rows.origins(range(200))), :-1])
