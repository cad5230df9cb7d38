"""A file is read once, into memory that doesn't grow with it, and a change to it is noticed."""

import subprocess
import sys

import numpy as np
import pytest

from bitlogit.data.readers import csv as csv_reader
from bitlogit.data.readers import parquet, store
from bitlogit.data.readers.files import TableFile
from bitlogit.data.readers.reading import Reading
from bitlogit.errors import InputError
from data.readers.support import cells, table_of
from data.support import patients, save, with_cell

FRAME = patients(300)


@pytest.fixture
def passes(monkeypatch):
    """The columns of each pass over a CSV file."""
    seen, read = [], csv_reader.CsvSource.read
    monkeypatch.setattr(
        csv_reader.CsvSource, "read", lambda self, at: seen.append(list(at)) or read(self, at)
    )
    return seen


def test_a_later_model_reads_only_its_new_columns(tmp_path, passes):
    file = TableFile(save(tmp_path, FRAME))
    for columns in [("age",), ("age", "dose"), ("dose",)]:
        assert list(file.table(Reading("y", columns)).columns) == [*columns, "y"]
    assert passes == [[0, 4], [2]]


def test_a_standing_node_reads_once_and_a_bad_column_fails_only_its_models(tmp_path, passes):
    file = TableFile(save(tmp_path, with_cell(FRAME, 5, "cost", "4o")), keep_all=True)
    assert cells(file.table(Reading("y", ("age",))).columns["age"]) == FRAME.age.tolist()
    with pytest.raises(InputError, match='line 7: "cost"'):
        file.table(Reading("y"))
    assert cells(file.table(Reading("y", ignore=("cost",))).columns["ward"]) == FRAME.ward.tolist()
    assert (
        cells(file.table(Reading("y", ("ward",), categorical=("ward",))).columns["ward"])
        == FRAME.ward.tolist()
    )
    assert len(passes) == 1


def test_a_change_is_noticed_and_never_mixed_in(tmp_path):
    file = TableFile(save(tmp_path, FRAME))
    before = file.fingerprint()
    assert file.table(Reading("y", ("age",))).rows == 300 and not file.refresh()
    save(tmp_path, FRAME[:200])
    with pytest.raises(InputError, match="changed while it was in use"):
        file.table(Reading("y"))
    assert file.refresh() and file.table(Reading("y")).rows == 200 and file.fingerprint() != before
    assert TableFile(save(tmp_path, FRAME, "other.csv")).fingerprint() == before
    with pytest.raises(InputError, match="No such file"):
        TableFile(tmp_path / "absent.csv")


def test_ids_have_no_limit_and_may_also_be_features(tmp_path):
    frame = patients(3000).assign(patient=np.arange(3000) // 2 + 2**60)
    for site in (frame, save(tmp_path, frame)):
        table = table_of(site, columns=("age",), ids=("patient", "age"))
        assert cells(table.ids["patient"]) == frame.patient.astype(str).tolist()
        assert cells(table.columns["age"]) == list(map(int, cells(table.ids["age"]))) == frame.age.tolist()


def test_columns_past_the_memory_limit_are_read_back_from_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MEMORY_BYTES", 0)
    monkeypatch.setattr(csv_reader, "WINDOW_BYTES", 700)
    monkeypatch.setattr(csv_reader, "WINDOW_BYTES_A_COLUMN", 1)
    table = table_of(save(tmp_path, FRAME))
    columns = [table.columns[name] for name in ("age", "dose")]
    assert all(isinstance(part, store.OnDisk) for part in columns[0].parts)
    for rows in (range(300), range(17, 290, 7), range(3, 300, 101), range(9, 9)):
        np.testing.assert_array_equal(table.numbers(columns, rows), FRAME[["age", "dose"]].to_numpy()[rows])


def test_parquet_columns_of_one_type_make_a_matrix_with_no_further_copy(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "WINDOW_ROWS", 128)
    frame = FRAME.drop(columns="ward").assign(age=FRAME.age / 3)
    frame.to_parquet(tmp_path / "site.parquet")
    table = table_of(tmp_path / "site.parquet")
    *columns, _ = table.columns.values()
    numbers = table.numbers(columns, range(300))
    assert np.shares_memory(numbers, table.numbers(columns, range(5)))
    np.testing.assert_array_equal(numbers, frame.drop(columns="y"))


def test_reading_loads_no_pandas(tmp_path):
    frame = FRAME.assign(cost=FRAME.cost.map("{:,}".format), stay=FRAME.age.astype("timedelta64[s]"))
    frame.to_parquet(tmp_path / "site.parquet")
    program = (
        "import sys; from bitlogit.data.readers.files import TableFile, Reading\n"
        "for path in sys.argv[1:]: TableFile(path).table(Reading('y', decimal='.'))\n"
        "sys.exit('pandas' in sys.modules)"
    )
    files = [tmp_path / "site.parquet", save(tmp_path, frame.drop(columns="stay"))]
    assert subprocess.run([sys.executable, "-c", program, *files], check=False).returncode == 0
