"""A file as people save it gives the very same columns as a clean one, or a refusal with its place."""

import csv
import gzip
import re
import tracemalloc

import numpy as np
import pytest

from bitlogit.data.labels import is_positive
from bitlogit.data.readers import csv as csv_reader
from bitlogit.data.readers import csv_head, store
from bitlogit.errors import InputError
from data.readers.support import read, refusal, table_of
from data.support import patients, save, with_cell

FRAME = patients(120)
CLEAN = FRAME.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines(keepends=True)
NOTED = FRAME.assign(note='said "fine", 5"')


def written(frame=FRAME, **options):
    return frame.to_csv(**{"index": False} | options)


def costs(style, swap="", frame=FRAME):
    """With the cost in this style, and with `swap` for its comma and its point."""
    marks = str.maketrans(",."[: len(swap)], swap)
    return frame.assign(cost=[format(cost, style).translate(marks) for cost in frame.cost])


def assert_as_clean(path, frame=FRAME, **reading):
    """Rows of bare separators keep their places, and are counted."""
    found = read(path, **reading)
    kept = [row for row, label in enumerate(found["y"]) if label is not None]
    assert len(found["y"]) - len(kept) == table_of(path, **reading).blank_rows
    found = {name: [cells[row] for row in kept] for name, cells in found.items()}
    found["y"] = [is_positive(label, None) for label in found["y"]]
    found["ward"] = [ward.lower() for ward in found["ward"]]
    assert found == frame.to_dict("list")


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(csv_reader, "WINDOW_BYTES", 700)
    monkeypatch.setattr(csv_reader, "WINDOW_BYTES_A_COLUMN", 1)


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
    "spaces around quotes": written(quoting=csv.QUOTE_NONNUMERIC).replace(",", " , "),
    "padding before quotes": CLEAN.replace(",east", ',   "east"', 5),
    "capitals": CLEAN.upper(),
    "stray spellings": CLEAN.replace("west", "West", 3).replace("north", "north.", 1),
    "closing separator": CLEAN.replace("\n", ",\n"),
    "closing separator below the header": HEADER + "".join(LINES).replace("\n", ",\n"),
    "row numbers": written(index=True),
    "row numbers that pandas has named": written(index=True, index_label="Unnamed: 0"),
    **{
        f"write.table with {separator!r}": written(
            FRAME.rename(index=str),
            sep=separator,
            index=True,
            index_label=False,
            quoting=csv.QUOTE_NONNUMERIC,
        )
        for separator in " \t,"
    },
    **{
        f"labels {pair}": written(FRAME.assign(y=FRAME.y.map(dict(enumerate(pair)))))
        for pair in [("-1", "+1"), ("No ", " YES"), ("FALSE", "True"), ("0.0", "1.0")]
    },
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
@pytest.mark.slow
def test_a_saved_file_reads_as_the_clean_one(tmp_path, content, request):
    assert_as_clean(save(tmp_path, content))
    request.getfixturevalue("small_windows")
    assert_as_clean(save(tmp_path, content))


@pytest.mark.parametrize(
    "content",
    [
        written(NOTED),
        written(NOTED, doublequote=False, escapechar="\\", quoting=csv.QUOTE_NONNUMERIC),
        written(NOTED, doublequote=False, escapechar="\\", quoting=csv.QUOTE_NONNUMERIC, sep=" "),
    ],
    ids=["doubled", "escaped", "escaped by R"],
)
def test_quotes_in_a_cell(tmp_path, content):
    assert_as_clean(save(tmp_path, content), NOTED)


@pytest.mark.parametrize("note", ['5" nail', '"C:\\notes\\"'])
def test_a_quote_or_backslash_that_escapes_nothing(tmp_path, note):
    content = written(FRAME.assign(note="?")).replace("?", note)
    assert_as_clean(save(tmp_path, content), FRAME.assign(note=note.strip('"')))


@pytest.mark.parametrize("place", [0, 2, 5])
@pytest.mark.parametrize("last", [20, 110])
def test_two_stray_quotes_swallow_no_rows(tmp_path, small_windows, place, last):
    frame = FRAME.copy()
    frame.insert(place, "note", ["@" if row in (19, last) else "ok" for row in frame.index])
    _, message = refusal(save(tmp_path, written(frame).replace("@", '"')), ignore=("note",))
    assert re.search(f"line 21: a quote .* the next {last - 19} lines", message)


def test_a_long_cell_that_is_left_out_does_no_harm(tmp_path):
    noted = with_cell(NOTED, 100, "note", "word " * 200_000)
    assert_as_clean(save(tmp_path, noted), ignore=("note",))


def test_windows_are_cut_between_records(tmp_path, small_windows):
    noted = FRAME.assign(note='said "fine",\nthen, 1, 2, 3, 4, 5\nleft')
    assert_as_clean(save(tmp_path, with_cell(noted, 100, "cost", f"{FRAME.cost[100]:,}")), ignore=("note",))
    assert 'line 334: "age" has "4o"' in refusal(save(tmp_path, with_cell(noted, 110, "age", "4o")))[1]


@pytest.mark.parametrize("swap", ["", ".,"])
def test_a_few_dressed_numbers_among_many_plain_ones(tmp_path, swap):
    frame = patients(900).assign(cost=lambda frame: frame.cost - 1900)
    content = written(costs(",", swap, frame), sep=";", decimal=swap[1:] or ".")
    assert_as_clean(save(tmp_path, content), frame)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_encoding_is_taken_and_never_guessed(tmp_path, encoding):
    path = save(tmp_path, CLEAN.replace("west", "wést").encode(encoding))
    assert re.search(r"line \d+: this is not utf-8 text. Pass `encoding`", refusal(path)[0])
    assert "wést" in read(path, encoding=encoding)["ward"]


def test_a_wrong_byte_far_down_is_placed(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_head, "HEAD_BYTES", 500)
    path = save(tmp_path, written(with_cell(FRAME, 100, "ward", "wést")).encode("cp1252"))
    assert "line 102: this is not utf-8" in refusal(path)[0]


def test_the_usual_spellings_of_missing(tmp_path):
    frame, anywhere = FRAME, ["", " ", "NA", "n/a", "NaN", "NULL", "#N/A", "?", "."]
    gaps = [(column, cell) for column in ("dose", "ward", "y") for cell in anywhere]
    gaps += [(column, cell) for column in ("dose", "y") for cell in ("None", "-")]
    expected = read(save(tmp_path, CLEAN))
    for row, (column, cell) in enumerate(gaps, 60):
        frame, expected[column][row] = with_cell(frame, row, column, cell), None
    assert read(save(tmp_path, frame)) == expected
    assert [column.missing for column in table_of(save(tmp_path, frame)).columns.values()] == [
        0,
        9,
        11,
        0,
        11,
    ]


def test_none_is_a_level_among_text_and_na_is_one_on_request(tmp_path):
    path = save(tmp_path, FRAME.replace({"east": "NA", "west": "None"}))
    assert set(read(path)["ward"]) == {None, "None", "north"}
    assert set(read(path, as_is=("ward",))["ward"]) == {"NA", "None", "north"}


def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path):
    random, refusals = np.random.default_rng(0), 0
    for _ in range(100):
        content = bytearray(CLEAN[:900].rpartition("\n")[0].encode())
        for position in random.integers(len(content), size=2):
            content[position] = random.choice(list(b'\0\n\r\t "",;.-e_\\\xff'))
        try:
            table_of(save(tmp_path, bytes(content)))
        except InputError:
            refusals += 1
    assert 0 < refusals < 100


def test_categorical_keeps_codes_as_written(tmp_path):
    path = save(tmp_path, FRAME.assign(ward=FRAME.ward.map({"east": "10", "north": "02", "west": "3.0"})))
    assert set(read(path, categorical=("ward",))["ward"]) == {"02", "3", "10"}
    genes = save(tmp_path, FRAME.replace({"east": "AA", "north": "Aa", "west": "aa"}))
    public, private = refusal(genes)
    assert "differ in letter case alone" in public and "Aa" not in public and re.search('"AA"|"Aa"', private)
    assert set(read(genes, categorical=("ward",))["ward"]) == {"AA", "Aa", "aa"}


@pytest.mark.parametrize(("group", "decimal"), [(",", "."), (".", ",")])
def test_a_mark_that_may_be_for_thousands_is_asked_about(tmp_path, group, decimal):
    whole = FRAME.drop(columns="dose").assign(cost=FRAME.cost.astype(int))
    path = save(tmp_path, written(costs(",", group, whole), sep=";"))
    assert re.search(r'line \d: "cost" has .* Pass `decimal', refusal(path)[0])
    assert_as_clean(path, whole, decimal=decimal)


REFUSED = {
    "short row": (
        "".join([HEADER, *LINES[:5], "40,east,1\n", *LINES[5:]]),
        "line 7: the header has 5 cells, .* 3",
    ),
    "long row": (CLEAN + "40,east,1,5,900,1\n", "line 122: the header has 5 cells, .* 6"),
    "open quote": ("".join([HEADER, *LINES[:5], '40,"east,1,900,1\n', *LINES[5:]]), "line 7: "),
    "stray quote": ("".join([HEADER, *LINES[:5], '40,"ea"st,1,900,1\n', *LINES[5:]]), "line 7: .*quote"),
    "a name is lost": (CLEAN.replace("dose,", "", 1), "line 2: the header has 4 cells"),
    "title and bad cell": ("Title\n\n" + written(with_cell(FRAME, 0, "dose", "x")), 'line 4: "dose" has "x"'),
    **{
        cell: (written(with_cell(FRAME, 99, "dose", cell)), f'line 101: "dose" has "{cell}"')
        for cell in ("inf", "1_2", "0x10", "#DIV/0!")
    },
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
    "many levels": ("x,y\n" + "".join(f"p{row},1\n" for row in range(1001)), '"x" has over 1,000'),
    "empty": ("", "is empty"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-30], "gzip file that is cut short"),
    "cut parquet": (b"PAR1" + bytes(40), "Parquet file, but is cut short"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_a_doubtful_file_is_refused_with_its_place_and_no_cell_leaves(tmp_path, content, message):
    public, private = refusal(save(tmp_path, content))
    assert re.search(f"site.csv.*{message}", private) and "\n" not in private
    quotes = set(re.findall(r'"([^"]+)"', public.replace('"5"" nail"', "")))
    assert quotes <= {*FRAME.columns, "Age", "x"} - ({"x"} if "Title" in str(content) else set())


@pytest.mark.parametrize("above", [b"", b"x,y\n1,0\n"])
@pytest.mark.parametrize("filling", [b"1", b"1,", b'"'])
def test_one_endless_line_is_refused_in_little_memory(tmp_path, above, filling, monkeypatch):
    monkeypatch.setattr(store, "MEMORY_BYTES", 0)  # which is reserved, but not used
    path = save(tmp_path, gzip.compress(above) + gzip.compress(filling * 2**20) * 500)
    tracemalloc.start()
    message = refusal(path)[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "a line of over 2 MB" in message and peak < 30e6


def test_an_unknown_encoding_is_refused(tmp_path):
    assert '`encoding="utf-9"` is unknown' in refusal(save(tmp_path, CLEAN), encoding="utf-9")[0]


def test_a_lenient_reading_refuses_no_cell(tmp_path):
    rows = [f"p{row},{row},1\n" for row in range(1100)] + ["NA,4o,0\n", "east,inf,maybe\n"]
    path = save(tmp_path, "".join(["ward,x,y\n", *rows]))
    found = read(path, lenient=True, text=("ward",), known_levels=("east", "NA"))
    assert found["ward"][-3:] == [None, "NA", "east"] and found["x"][-3:] == [1099, None, None]


def test_a_line_that_is_longer_than_a_block_is_read_whole(tmp_path, small_windows):
    notes = ["long " * 60 * (row % 7 == 0) for row in range(len(FRAME))]
    assert_as_clean(save(tmp_path, written(FRAME.assign(note=notes))), ignore=("note",))


@pytest.mark.parametrize("blocks", range(8, 14))
def test_a_line_end_that_two_blocks_share_adds_no_row(tmp_path, monkeypatch, small_windows, blocks):
    monkeypatch.setattr(csv_reader, "BLOCKS_A_WINDOW", blocks)
    assert read(save(tmp_path, "y\r\n" + "0\r\n1\r\n" * 200)) == {"y": ["0", "1"] * 200}
