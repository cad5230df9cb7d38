"""Declared types mean the same in Parquet, pandas, Polars and PyArrow, in any time zone."""

import datetime as dt
import time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from bitlogit.data.readers import parquet as parquet_reader
from bitlogit.data.readers.memory import TableInMemory
from bitlogit.data.readers.reading import Reading
from bitlogit.errors import InputError
from data.readers.support import cells, read, refusal, table_of
from data.support import patients, save

NOON = pd.Timestamp("1970-01-03 12:00")
TYPED = pd.DataFrame(
    {
        "stage": pd.Categorical(["1", "3", None, "1"], ["3", "2", "1"], ordered=True),
        "country": ["NA", None, "ZA", "ZA"],
        "digits": ["1", "NA", "2.5", None],
        "stay": pd.to_timedelta([36, None, 24, -12], unit="h"),
        "seen": pd.DatetimeIndex([NOON, None, NOON, NOON], tz="UTC").tz_convert("Asia/Tokyo"),
        "born": [dt.date(1970, 1, 11), dt.date(1969, 12, 31), None, dt.date(1970, 1, 1)],
        "visits": pd.array([1, None, 2**40, 0], "Int64"),
        "price": [Decimal("0.30"), Decimal("1.10"), None, Decimal("-2.00")],
        "y": pd.array([True, False, None, True], "boolean"),
    }
)
MEANT = {
    "stage": ["1", "3", None, "1"],
    "country": ["NA", None, "ZA", "ZA"],
    "digits": [1, None, 2.5, None],
    "stay": [1.5, None, 1, -0.5],
    "seen": [2.5, None, 2.5, 2.5],
    "born": [10, -1, None, 0],
    "visits": [1, None, 2**40, 0],
    "price": [0.3, 1.1, None, -2],
    "y": ["true", "false", None, "true"],
}


def as_polars(frame):
    return pl.from_pandas(frame.astype({"stage": str})).cast({"stage": pl.Enum(["3", "2", "1"])})


def written(folder, table, name="site.parquet", **options):
    if isinstance(table, pl.DataFrame):
        table.write_parquet(folder / name, **options)
    else:
        parquet.write_table(pa.table(table), folder / name, **options)
    return folder / name


FORMS = {
    "pandas": lambda folder: TYPED,
    "pandas in other units": lambda folder: TYPED.assign(
        stay=TYPED.stay.dt.as_unit("ns"), seen=TYPED.seen.dt.tz_convert("America/Lima").dt.as_unit("s")
    ),
    "mapping": lambda folder: dict(TYPED),
    "polars": lambda folder: as_polars(TYPED),
    "pyarrow": lambda folder: pa.table(TYPED),
    "pyarrow in slices": lambda folder: pa.concat_tables([pa.table(TYPED)[:1], pa.table(TYPED)[1:]]),
    "record batch": lambda folder: pa.RecordBatch.from_pandas(TYPED),
    "parquet": lambda folder: written(folder, TYPED, row_group_size=1),
    "parquet by polars": lambda folder: written(folder, as_polars(TYPED), row_group_size=2),
}


@pytest.fixture
def far_zone(monkeypatch):
    monkeypatch.setenv("TZ", "Pacific/Kiritimati")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_table_means_the_same(tmp_path, far_zone, form):
    site = form(tmp_path)
    assert read(site) == MEANT
    columns = table_of(site).columns
    assert columns["stage"].declared and not columns["country"].declared
    assert dict(zip(columns["stage"].levels, columns["stage"].counts, strict=True)) == {
        "3": 1,
        "2": 0,
        "1": 2,
    }
    assert columns["stage"].levels == ("3", "2", "1")
    assert (columns["stay"].unit, columns["seen"].unit) == ("days", "days since 1970-01-01 UTC")
    levels = read(site, categorical=("stay", "seen", "born", "visits"))
    first = [levels[name][0] for name in ("stay", "seen", "born", "visits")]
    assert first == ["1.5 days", "1970-01-03 12:00", "1970-01-11", "1"]


@pytest.mark.parametrize("style", [None, "%Y-%m-%dT%H:%M:%S%z"])
def test_iso_dates_in_csv_are_read_as_typed_ones_are(tmp_path, far_zone, style):
    TYPED[["seen", "born", "y"]].to_csv(path := tmp_path / "site.csv", index=False, date_format=style)
    for name in ("seen", "born"):
        column = table_of(path).columns[name]
        assert (cells(column), column.unit) == (MEANT[name], table_of(TYPED).columns[name].unit)
    assert read(path, categorical=("born",))["born"][0] == "1970-01-11"


@pytest.mark.parametrize(
    ("odd", "cause"), [("7", "mixes"), ("2020-01-01 10:00Z", "mixes"), ("2020-02-30", "a date like")]
)
def test_an_odd_cell_among_dates_is_refused(odd, cause):
    assert cause in refusal({"seen": ["2020-01-01", "2020-01-02 10:00", odd], "y": [0, 1, 1]})[0]


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "W", "D", "h", "min", "s"])
def test_a_period_is_read_as_its_start(tmp_path, frequency):
    periods = pd.PeriodIndex(["1969-05-07 10:00", None, "2024-02-29 23:00"], freq=frequency)
    frame = pd.DataFrame({"seen": periods, "y": [0, 1, 1]})
    meant, table = read(frame.assign(seen=periods.start_time)), pa.table(frame)
    ordinals = table.set_column(0, "seen", table["seen"].chunk(0).storage)  # as it is read without pandas
    parquet.write_table(ordinals, tmp_path / "plain.parquet")
    assert read(frame) == read(written(tmp_path, frame)) == read(tmp_path / "plain.parquet") == meant
    assert read(table[1:])["seen"] == meant["seen"][1:]


def test_categories_of_numbers_and_bands_are_levels(tmp_path):
    frame = pd.DataFrame({"ward": pd.Categorical([7, 20, 7]), "y": [0, 1, 1]})
    assert read(frame)["ward"] == read(written(tmp_path, frame))["ward"] == ["7", "20", "7"]
    bands = table_of(frame.assign(age=pd.cut([5, 70, 20], [0, 9, 65, 99]))).columns["age"]
    assert bands.declared and bands.levels == ("(0, 9]", "(9, 65]", "(65, 99]")


def test_the_order_in_which_polars_met_its_categories_is_no_declared_order(tmp_path):
    frame = pl.DataFrame({"ward": pl.Series(["2", "1"], dtype=pl.Categorical), "y": [0, 1]})
    for site in (frame, frame.to_arrow(), written(tmp_path, frame)):
        ward = table_of(site).columns["ward"]
        assert cells(ward) == ["2", "1"] and not ward.declared


@pytest.mark.parametrize("form", [lambda _, frame: frame, lambda _, frame: pa.table(frame), written])
def test_a_stored_index_is_read_only_if_it_is_named(tmp_path, form):
    frame = pd.DataFrame({"x": [1, 2], "y": [0, 1]}, pd.Index([70, 14], name="patient"))
    table = table_of(form(tmp_path, frame))
    assert (list(table.columns), table.stored_index, table.unnamed) == (["x", "y"], ["patient"], 0)
    assert read(form(tmp_path, frame), columns=("patient",))["patient"] == [70, 14]
    assert list(read(form(tmp_path, frame.rename_axis(None)))) == ["x", "y"]


def test_parquet_reads_as_csv_in_windows_and_under_any_name(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_reader, "WINDOW_ROWS", 250)
    frame = patients(600)
    path = written(tmp_path, frame.astype({"cost": str}), "it's [a]*.parquet")
    assert read(path) == read(save(tmp_path, frame))


@pytest.mark.parametrize(
    "options", [{"compression": "brotli"}, {"compression": "lz4"}, {"use_byte_stream_split": ["a.b"]}]
)
def test_any_valid_parquet_is_read(tmp_path, options):
    table = pa.table(
        {
            "a": pa.array([{"b": 1, "c": [2]}, None]),
            "a.b": [1.5, 2.5],
            "file_row_number": pa.array(np.array([3, 4], np.float16)),
            "blob": pa.array([b"\xff", b"ok"]),
            "far": pa.array([2**62, None], pa.timestamp("ms")),
            "nothing": pa.nulls(2),
            "y": pa.array([2**64 - 1, 0], pa.uint64()),
        }
    )
    path = written(tmp_path, table, use_dictionary=False, **options)
    assert '"a" holds lists, records or the like. Pass `ignore="a"`' in refusal(path)[0]
    assert read(path, ignore=("a",)) == {
        "a.b": [1.5, 2.5],
        "file_row_number": [3, 4],
        "blob": ["\\xff", "ok"],
        "far": [pytest.approx(2**62 / 86_400_000), None],
        "nothing": [None, None],
        "y": [str(2**64 - 1), "0"],
    }
    assert table_of(written(tmp_path, table[:0]), ignore=("a",)).rows == 0


def test_a_folder_of_parts_is_one_table(tmp_path):
    frame = patients(120)
    for number in range(12):
        written(tmp_path, frame[10 * number :][:10].iloc[:, :: (-1) ** number], f"part-{number}.parquet")
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".part-0.parquet.crc").write_text("x")
    assert read(tmp_path) == read(frame)
    written(tmp_path, frame.assign(dose="x"), "part-12.parquet")
    assert 'part 13, row 1: "dose"' in refusal(tmp_path)[0]
    written(tmp_path, frame.astype({"age": "timedelta64[s]"}), "part-12.parquet")
    assert 'part 13 has another type for "age"' in refusal(tmp_path)[0]
    written(tmp_path, frame.drop(columns="age"), "part-12.parquet")
    assert "part 13 has other columns" in refusal(tmp_path)[0]
    save(tmp_path, frame)
    assert "not one of Parquet parts alone" in refusal(tmp_path)[0]


def test_the_names_of_partitions_are_a_column(tmp_path):
    frame = patients(60).replace({"east": "a/b", "west": None}).sort_values("ward", na_position="first")
    frame.to_parquet(tmp_path / "site", partition_cols=["ward"], index=False)
    assert read(tmp_path / "site") == read(frame)
    (tmp_path / "site" / "_delta_log").mkdir()
    assert "a log of versions" in refusal(tmp_path / "site")[0]


def test_lists_and_arrays_of_any_type():
    columns = {
        "mixed": [1, "2.5", None, float("nan")],
        "masked": np.ma.masked_array([1.0, 2, 3, 4], [0, 1, 0, 0]),
        "words": np.array(["a", "b", "", "a"]),
        "flags": np.array([True, False, True, True]),
        "swapped": np.array([1, 2, 3, 4], ">f8"),
        "waits": np.array([1, "NaT", 2, 3], "timedelta64[D]"),
        "days": np.array([1, "NaT", 2, 3], "datetime64[D]"),
        "y": (1, 0, 0, 1.0),
    }
    assert list(read(columns).values()) == [
        [1, 2.5, None, None],
        [1, None, 3, 4],
        ["a", "b", None, "a"],
        ["true", "false", "true", "true"],
        [1, 2, 3, 4],
        [1, None, 2, 3],
        [1, None, 2, 3],
        ["1", "0", "0", "1"],
    ]
    assert "holds lists" in refusal(columns | {"mixed": [1, [2], 3, 4]})[0]
    assert 'Row 1 (counting from 0): "mixed" has "inf"' in refusal(columns | {"mixed": [1, np.inf, 3, 4]})[1]
    with pytest.raises(InputError, match="of one length"):
        TableInMemory(columns | {"y": [1]})


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", [np.asarray, lambda matrix: pd.DataFrame(matrix, copy=False)])
def test_a_matrix_is_used_where_it_lies(order, dtype, form):
    matrix = np.asarray(np.random.default_rng(0).normal(size=(50, 4)), dtype, order)
    matrix[7, 1] = np.nan
    table = TableInMemory(form(matrix), {"y": np.arange(50) % 2}).table(Reading("y"))
    *features, _ = table.columns.values()
    numbers = table.numbers(features, range(5, 40, 2))
    assert np.shares_memory(numbers, matrix) and [column.missing for column in features] == [0, 1, 0, 0]
    np.testing.assert_array_equal(numbers, matrix[5:40:2])
    np.testing.assert_array_equal(
        table.numbers([features[at] for at in (3, 0, 1)], range(50)), matrix[:, [3, 0, 1]]
    )
    assert all(np.array([column.largest for column in features]) >= np.nanmax(np.abs(matrix), axis=0))
