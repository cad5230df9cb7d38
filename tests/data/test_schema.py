"""The public schema: reading it, drafting it, and a row's place under it."""

import numpy as np
import pytest

import bitlogit
from bitlogit.data.matrix import Matrix
from bitlogit.data.readers.memory import TableInMemory
from bitlogit.data.sample import Sample
from bitlogit.data.schema import Schema, parse_schema
from bitlogit.data.selection import select
from bitlogit.data.spec import TableSpec
from bitlogit.errors import InputError
from bitlogit.protocol import Block

HEAD = 'label = "late"\nclasses = ["0", "1"]\n[columns]\n'
TYPED = HEAD + 'distance = { range = [0, 5000] }\ncarrier = { levels = ["UA", "AA", "7"] }\n'


def test_a_typed_schema_gives_the_model_in_its_own_order():
    schema = parse_schema("\ufeff" + TYPED)
    assert schema.model.names == ("intercept", "distance", "carrier=AA", "carrier=7")
    assert Schema.from_json(schema.to_json()) == schema


def test_a_device_and_a_file_lay_a_row_out_alike():
    columns = {
        "late": ["1", "0", "1", "1", "1", "maybe", "1", ""],
        "distance": ["250.5", "5000", "5001", "", "far", "10", "10", "10"],
        "carrier": ["aa ", "7.0", "AA", "AA", "AA", "AA", "ZZ", "UA"],
    }
    schema = parse_schema(TYPED)
    selection = select(TableSpec(schema=TYPED)).under(schema.model, every_row=True)
    matrix = Matrix(Sample(TableInMemory(columns).table(selection.reading), selection), schema.model)
    block = Block(chunk := matrix.read(range(8)), chunk.labels, 0, 0, 0)
    rows = [
        schema.encode(dict(zip(columns, cells, strict=True))) for cells in zip(*columns.values(), strict=True)
    ]
    assert np.array_equal([features for features, _ in rows], block.features)
    assert [label for _, label in rows] == block.labels.tolist()
    assert block.features.any(axis=1).tolist() == [True, True, *[False] * 6]


def test_a_row_may_hold_python_values_but_must_have_every_column():
    schema = parse_schema(TYPED)
    features, label = schema.encode({"late": True, "distance": np.float32(1024), "carrier": 7, "note": "x"})
    assert (features.tolist(), label) == ([1, 1, 0, 1], 1)
    assert not schema.encode({"late": 1, "distance": float("nan"), "carrier": "AA"})[0].any()
    with pytest.raises(InputError, match='no "distance"'):
        schema.encode({"late": 1, "distanse": 3, "carrier": "AA"})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("label = late", "not TOML"),
        (TYPED.replace('label = "late"', ""), "no label"),
        (TYPED.replace('"0", "1"', '"1", "1.0"'), "read as one value"),
        (TYPED.replace('"0", "1"', '"0", "1", "2"'), "negative value and the positive"),
        (HEAD, "no columns"),
        (HEAD + "Late = { range = [0, 1] }", "is the label"),
        (HEAD + "x = { range = [1, 1] }", "lower first"),
        (HEAD + "x = { range = [0, inf] }", "finite"),
        (HEAD + "x = { range = [0, 1], scale = 0 }", "scale"),
        (HEAD + "x = { range = [0, 1], center = 0 }", '"center"'),
        (HEAD + 'x = { levels = ["a"] }', "two levels"),
        (HEAD + "x = [0, 1]", "either"),
    ],
)
def test_a_faulty_schema_is_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_schema(text)


def test_a_draft_holds_its_own_rows_with_room_to_spare():
    rng = np.random.default_rng(0)
    columns = {
        "año €": rng.normal(2015, 3, 300),
        "tiny": rng.exponential(1e-7, 300),
        "same": np.ones(300),
        "ward": rng.choice(['North "A"', "Süd\\"], 300),
        "y": rng.choice(["no", "yes"], 300),
    }
    schema = parse_schema(bitlogit.schema([columns], "y"))
    assert schema.classes == ("no", "yes")
    assert schema.model.names == ("intercept", "año €", "tiny", "ward=Süd\\")
    low, high = schema.variables[0].bounds
    assert low < columns["año €"].min() - 3 and columns["año €"].max() + 3 < high
    assert all(
        schema.encode({name: cells[row] for name, cells in columns.items()})[0][0] for row in range(300)
    )
