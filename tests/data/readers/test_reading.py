"""A file as people save it gives the very same model matrix as a clean one, or a refusal with its place."""

import csv
import gzip

import duckdb
import numpy as np
import pytest

from bitlogit.data.readers import csv_source, parquet_source
from bitlogit.data.shard import FileShard
from bitlogit.errors import InputError
from data.support import model_matrix, patients, save, with_cell

FRAME = patients(120)
CLEAN = FRAME.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines(keepends=True)
SURVEY, MATRIX = model_matrix(FRAME)


def written(frame=FRAME, **options):
    return frame.to_csv(**{"index": False} | options)


def costs(style, swap=""):
    """With the cost in this style, and with `swap` for its comma and its point."""
    return FRAME.assign(
        cost=[format(cost, style).translate(str.maketrans(",."[: len(swap)], swap)) for cost in FRAME.cost]
    )


def to_parquet(frame, path, select="*"):
    text = save(path.parent, frame, "source.csv")
    duckdb.sql(f"COPY (SELECT {select} FROM '{text}') TO '{path.parent}/made.parquet'")
    return (path.parent / "made.parquet").rename(path)


def assert_as_clean(path, **spec):
    survey, matrix = model_matrix(path, **spec)
    assert [name.lower() for name in survey.model_spec.names] == list(SURVEY.model_spec.names)
    assert survey.dropped == {0: 0}
    np.testing.assert_array_equal(matrix, MATRIX)


SAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    **{f"separator {separator!r}": written(sep=separator) for separator in ";\t| "},
    "decimal comma": written(sep=";", decimal=","),
    "decimal comma in quotes": written(decimal=","),
    "thousands commas": written(costs(",")),
    "thousands points": written(costs(",", ".,"), sep=";", decimal=","),
    "thousands spaces": written(costs(",", "\u202f,"), sep=";", decimal=","),
    "exponents": written(float_format="%.6E"),
    "minus sign": CLEAN.replace("-", "−"),
    "byte order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 40).rstrip(),
    "empty rows": "".join([HEADER, "\n", *LINES[:9], "  \n,,,,\n,,\n", *LINES[9:], ",,,,\n\n"]),
    "title": "Patients by y,,,,\nOutcome,y\n\n" + CLEAN,
    "sep line": "sep=;\n" + written(sep=";"),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": written(quoting=csv.QUOTE_NONNUMERIC).replace(",", ", "),
    "padding before quotes": CLEAN.replace(",east", ',   "east"', 5),
    "capitals": CLEAN.upper(),
    "stray spellings": CLEAN.replace("west", "West", 3).replace("north", "north.", 1),
    "closing separator": CLEAN.replace("\n", ",\n"),
    "row numbers": written(index=True),
    **{
        f"labels {pair}": written(FRAME.assign(y=FRAME.y.map(dict(enumerate(pair)))))
        for pair in [("-1", "+1"), ("No ", " YES"), ("FALSE", "True"), ("0.0", "1.0")]
    },
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_saved_file_reads_as_the_clean_one(tmp_path, content):
    assert_as_clean(save(tmp_path, content))


@pytest.mark.parametrize(
    "select", ["*", "* REPLACE (y = 1 AS y, cost::DECIMAL(9, 1) AS cost, age::VARCHAR AS age)"]
)
def test_parquet_reads_as_csv_in_windows_and_under_any_name(tmp_path, monkeypatch, select):
    monkeypatch.setattr(parquet_source, "WINDOW_CELLS", 50)
    to_parquet(FRAME.head(20), tmp_path / "it's a1.parquet")
    assert_as_clean(to_parquet(FRAME, tmp_path / "it's [a]*.parquet", select))


def test_windows_are_cut_between_records(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_source, "WINDOW_CHARACTERS", 700)
    monkeypatch.setattr(csv_source, "WINDOW_CHARACTERS_A_COLUMN", 1)
    noted = FRAME.assign(note='said "fine",\nthen\nleft')
    assert_as_clean(save(tmp_path, with_cell(noted, 100, "cost", f"{FRAME.cost[100]:,}")), ignore=("note",))
    with pytest.raises(InputError, match='line 334: "age" has "4o"'):
        model_matrix(save(tmp_path, with_cell(noted, 110, "age", "4o")), ignore=("note",))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_encoding_is_taken_and_never_guessed(tmp_path, encoding):
    path = save(tmp_path, CLEAN.replace("west", "wést").encode(encoding))
    with pytest.raises(InputError, match=r"line \d+: this is not utf-8 text. Pass `encoding`"):
        model_matrix(path)
    assert "ward=wést" in model_matrix(path, encoding=encoding)[0].model_spec.names


def test_the_usual_spellings_of_missing(tmp_path):
    frame, anywhere = FRAME, ["", " ", "NA", "n/a", "NaN", "NULL", "#N/A", "?", "."]
    cells = [(column, cell) for column in ("dose", "ward", "y") for cell in anywhere]
    cells += [(column, cell) for column in ("dose", "y") for cell in ("None", "-")]
    for row, (column, cell) in enumerate(cells):
        frame = with_cell(frame, row, column, cell)
    survey, matrix = model_matrix(save(tmp_path, frame))
    assert survey.dropped == {0: len(cells)}
    np.testing.assert_array_equal(matrix, model_matrix(FRAME[len(cells) :])[1])


def test_none_is_a_level_among_text():
    assert "ward=None" in model_matrix(FRAME.replace({"east": "Annex", "west": "None"}))[0].model_spec.names


def test_data_frame_columns_of_any_type():
    frame = FRAME.astype({"age": "Int64", "ward": "category", "dose": "Float64", "y": "boolean"})
    assert_as_clean(frame)
    for row, column in enumerate(frame):
        frame.loc[row, column] = np.nan
    np.testing.assert_array_equal(model_matrix(frame)[1], model_matrix(FRAME[5:])[1])


def test_a_frame_may_declare_levels_or_hide_cells():
    frame = FRAME.assign(ward=(FRAME.age % 3).astype("category"), smoker=FRAME.age % 2 == 0)
    survey, _ = model_matrix({**frame, "dose": np.ma.masked_array(FRAME.dose, FRAME.index < 4)})
    assert survey.model_spec.names == ("intercept", "age", "ward=1", "ward=2", "dose", "cost", "smoker=true")
    assert survey.dropped == {0: 4}


def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path):
    random, refusals = np.random.default_rng(0), 0
    for _ in range(40):
        content = bytearray(CLEAN[:900].rpartition("\n")[0].encode())
        for position in random.integers(len(content), size=2):
            content[position] = random.choice(list(b'\0\n\r\t ",;.-e_\xff'))
        try:
            model_matrix(save(tmp_path, bytes(content)))
        except InputError:
            refusals += 1
    assert 0 < refusals < 40


def test_categorical_keeps_codes_as_written(tmp_path):
    path = save(tmp_path, FRAME.assign(ward=FRAME.ward.map({"east": "10", "north": "02", "west": "3.0"})))
    assert model_matrix(path, categorical=("ward",))[0].model_spec.terms[1].levels == ("02", "3", "10")
    genes = FRAME.replace({"east": "AA", "north": "Aa", "west": "aa"})
    with pytest.raises(InputError, match="differ in letter case alone"):
        model_matrix(genes)
    assert model_matrix(genes, categorical=("ward",))[0].model_spec.terms[1].levels == ("AA", "Aa", "aa")


@pytest.mark.parametrize(("group", "decimal"), [(",", "."), (".", ",")])
def test_a_mark_that_may_be_for_thousands_is_asked_about(tmp_path, group, decimal):
    whole = FRAME.drop(columns="dose").assign(cost=FRAME.cost.astype(int))
    path = save(
        tmp_path,
        written(whole.assign(cost=[f"{cost:,}".replace(",", group) for cost in whole.cost]), sep=";"),
    )
    with pytest.raises(InputError, match=r'line \d: "cost" has .* Pass `decimal='):
        model_matrix(path)
    np.testing.assert_array_equal(model_matrix(path, decimal=decimal)[1], model_matrix(whole)[1])


REFUSED = {
    "short row": (
        "".join([HEADER, *LINES[:5], "40,east,1\n", *LINES[5:]]),
        "line 7: the header has 5 cells, .* 3",
    ),
    "long row": (CLEAN + "40,east,1,5,900,1\n", "line 122: the header has 5 cells, .* 6"),
    "open quote": ("".join([HEADER, *LINES[:5], '40,"east,1,900,1\n', *LINES[5:]]), "line 7: "),
    "stray quote": ("".join([HEADER, *LINES[:5], '40,"ea"st,1,900,1\n', *LINES[5:]]), "line 7: .*quote"),
    "title and bad cell": ("Title\n\n" + written(with_cell(FRAME, 0, "dose", "x")), 'line 4: "dose" has "x"'),
    "second header": (CLEAN + CLEAN, 'line 122: "age" has "age"'),
    "number among text": (written(with_cell(FRAME, 3, "ward", 7)), 'line 5: "ward" has a number here'),
    "units": (
        written(FRAME.assign(age=FRAME.age.map("{} years".format))),
        'line 2: "age" has .*plain numbers',
    ),
    "money": (
        written(FRAME.assign(cost=FRAME.cost.map("${:,}".format))),
        'line 2: "cost" has .*plain numbers',
    ),
    "both marks": (
        written(costs("", ",,"), sep=";").replace(";0\n", ";0.0\n"),
        'line \\d+: "(cost|dose)" has',
    ),
    "same name": (CLEAN.replace("cost", "Age", 1), 'columns 1 and 4 are both named "Age"'),
    "no header": ("".join(LINES), 'has no column "y"'),
    "label only as a value": (CLEAN.replace(",y", ",z").replace("west", "y"), 'has no column "y"'),
    "free text": (CLEAN.replace("west", "w" * 501), '"ward" has text of over 500 characters'),
    "empty": ("", "is empty"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-30], "gzip file that is cut short"),
    "cut parquet": (b"PAR1" + bytes(40), "Parquet file, but is cut short"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_a_doubtful_file_is_refused_with_its_place(tmp_path, content, message):
    with pytest.raises(InputError, match=f"site.csv.*{message}") as refusal:
        model_matrix(save(tmp_path, content))
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"ignore": ("agee",)}, '`ignore="agee"` names no column'),
        ({"categorical": ("agee",)}, '`categorical="agee"` names no column'),
        ({"columns": ("agee",)}, 'no column "agee"'),
        ({"encoding": "utf-9"}, '`encoding="utf-9"` is unknown'),
        ({"positive": "2"}, '"0", "1", and `positive="2"`'),
    ],
)
def test_a_misspelt_option_is_refused(tmp_path, spec, message):
    with pytest.raises(InputError, match=message):
        model_matrix(save(tmp_path, CLEAN), **spec)


@pytest.mark.parametrize("values", [("well", "ill"), (1, 2), (0, -1), ("yes", "no")])
def test_any_two_values_make_a_label_with_positive(values):
    frame = FRAME.assign(y=FRAME.y.map(dict(enumerate(values))))
    assert_as_clean(frame, positive=str(values[1]).upper())
    if values[0] != "yes":
        with pytest.raises(InputError, match="Pass `positive`"):
            model_matrix(frame)


def test_a_file_is_checked_at_once_and_known_by_its_bytes(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        FileShard(tmp_path / "absent.csv")
    prints = [FileShard(save(tmp_path, text)).fingerprint() for text in (CLEAN, CLEAN, CLEAN + LINES[0])]
    assert prints[0] == prints[1] != prints[2]
