"""From a file to a fit: what is read gives the model that the file's owner meant."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bitlogit
from bitlogit.errors import InputError
from data.support import assert_pooled_fit, by_name, fit, model_matrix, patients, save, with_cell

FRAME = patients(120)
TWO_BY_TWO = [(0, 0, 8), (0, 1, 4), (1, 0, 4), (1, 1, 8)]


def counted(name, cells):
    return pd.DataFrame([cell[:2] for cell in cells for _ in range(cell[2])], columns=[name, "y"])


def parquet(folder, frame, name="site.parquet"):
    frame.to_parquet(folder / name)
    return folder / name


def test_a_level_named_na_keeps_its_rows(tmp_path):
    cells = [("BW", 0, 50), ("BW", 1, 50), ("ZA", 0, 60), ("ZA", 1, 40), ("NA", 0, 5), ("NA", 1, 15)]
    frame = counted("country", cells)
    for result in fit(parquet(tmp_path, frame)), fit(frame), fit(save(tmp_path, frame), as_is=("country",)):
        assert result["rows"] == 220
        assert by_name(result)["country=NA"] == pytest.approx(math.log(3), abs=0.005)
    assert fit(save(tmp_path, frame))["sites"][0]["dropped_by_column"] == {"country": 20}


def test_durations_in_two_units_have_one_slope(tmp_path):
    frame = patients(1000)
    stays = frame.assign(age=pd.to_timedelta(frame.age, unit="D"))
    files = [
        parquet(tmp_path, stays[start::2].astype({"age": f"timedelta64[{unit}]"}), f"{unit}.parquet")
        for start, unit in enumerate(["ns", "us"])
    ]
    result = fit(*files)
    assert_pooled_fit(result, frame)
    assert result["model"]["variables"][0]["unit"] == "days"
    with pytest.raises(InputError, match=r'"age".* days'):
        fit(files[0], frame[1::2])


def test_declared_categories_set_the_baseline_and_the_index_is_left_out(tmp_path):
    cells = [("3", 0, 50), ("3", 1, 50), ("1", 0, 50), ("1", 1, 50), ("2", 0, 20), ("2", 1, 80)]
    frame = counted("stage", cells).astype({"stage": pd.CategoricalDtype(["3", "2", "1"])})
    frame.index = pd.Index(np.random.default_rng(1).permutation(300) * 7, name="patient")
    polars = pl.DataFrame(
        {"stage": pl.Series(list(frame.stage), dtype=pl.Enum(["3", "2", "1"])), "y": frame.y}
    )
    for site in parquet(tmp_path, frame), frame, pa.table(frame), polars:
        expected = {"intercept": 0, "stage=2": math.log(4), "stage=1": 0}
        assert by_name(fit(site)) == pytest.approx(expected, abs=0.003)


def test_two_codings_of_the_label_and_row_names_without_a_header(tmp_path):
    site = counted("x", TWO_BY_TWO)
    from_r = '"x" "y"\n' + "".join(f'"{row + 1}" {x} {y}\n' for row, x, y in site.itertuples())
    signs = pd.concat(2 * [site.assign(y=2 * site.y - 1)])
    for result in fit(save(tmp_path, from_r)), fit(site, signs):
        assert by_name(result) == pytest.approx({"intercept": -math.log(2), "x": math.log(4)}, abs=0.005)


def test_row_numbers_of_a_sorted_file_are_refused_even_under_a_penalty():
    frame = patients(200).sort_values("y")
    numbered = frame.assign(rownames=range(1, 201))
    with pytest.raises(InputError, match='"rownames"'):
        fit(numbered[::2], numbered[1::2], l2=1.0)
    assert_pooled_fit(fit(numbered[::2], numbered[1::2], ignore=("rownames",)), frame)


def test_every_dropped_row_is_accounted_for_by_column(tmp_path):
    frame = with_cell(with_cell(with_cell(FRAME, 0, "dose", "NA"), 1, "dose", ""), 2, "y", "?")
    (site,) = fit(save(tmp_path, frame.to_csv(index=False) + ",,,,\n"))["sites"]
    assert (site["rows"], site["dropped"], site["dropped_by_column"]) == (117, 3, {"dose": 2, "y": 1})


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"ignore": ("agee",)}, '"agee"`? names no column'),
        ({"categorical": ("agee",)}, '"agee"`? names no column'),
        ({"columns": ("agee",)}, 'no column "agee"'),
        ({"positive": "2"}, '"0", "1", and `positive="2"`'),
    ],
)
def test_a_misspelt_option_is_refused(tmp_path, spec, message):
    with pytest.raises(InputError, match=message):
        model_matrix(save(tmp_path, FRAME), **spec)


@pytest.mark.parametrize("values", [("well", "ill"), (1, 2), (0, -1), ("yes", "no"), ("some", "none")])
def test_any_two_values_make_a_label_with_positive(values):
    frame = FRAME.assign(y=FRAME.y.map(dict(enumerate(values))))
    np.testing.assert_array_equal(
        model_matrix(frame, positive=str(values[1]).upper())[1], model_matrix(FRAME)[1]
    )
    if values[0] != "yes":
        with pytest.raises(InputError, match="Pass `positive`"):
            model_matrix(frame)


def test_levels_that_are_numbers_sort_by_value(tmp_path):
    path = save(tmp_path, FRAME.assign(ward=FRAME.ward.map({"east": "10", "north": "02", "west": "3.0"})))
    assert model_matrix(path, categorical=("ward",))[0].model.variables[1].levels == ("02", "3", "10")


def test_features_and_labels_whose_indexes_are_in_different_orders_are_refused():
    features = FRAME[["age"]].sort_values("age")
    with pytest.raises(InputError, match=r"site-1: .*same index in different orders"):
        bitlogit.fit([(features, FRAME.y)])
    joined = bitlogit.fit([(features, FRAME.y.loc[features.index])])
    assert joined.log_likelihood == pytest.approx(bitlogit.fit([FRAME[["age", "y"]]], "y").log_likelihood)


def test_to_ignore_a_column_drops_no_other_that_differs_in_case():
    frame = FRAME.assign(AGE=range(len(FRAME)))
    with pytest.raises(InputError, match='"AGE" and "age" are one name'):
        fit(frame, ignore=("AGE",))
    assert by_name(fit(frame, ignore=("AGE", "age"))).keys() == by_name(fit(FRAME)).keys() - {"age"}
