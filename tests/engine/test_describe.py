"""The cohort table, against pandas; and its hidden cells, against subtraction."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

from bitlogit.data.cohort_cells import hidden_cells
from bitlogit.data.spec import TableSpec
from bitlogit.engine.describe import describe_job
from bitlogit.engine.describe_site import CohortQuery
from bitlogit.engine.policy import LOCAL
from bitlogit.errors import InputError
from bitlogit.report.sections import text_of
from data.support import patients, with_cell
from engine.guarded import Study

A, B = patients(300, 1), patients(400, 2)


def describe(study, **spec):
    return json.loads(json.dumps(study.run(describe_job(TableSpec("y", **spec))), allow_nan=False))


def column(part, name):
    return next(entry for entry in part["columns"] if entry["name"] == name)


def assert_describes(part, frame):
    frame = frame[frame.y.notna()]
    assert (part["rows"], part["events"]) == (len(frame), frame.y.sum())
    assert [entry["name"] for entry in part["columns"]] == ["age", "ward", "dose", "cost"]
    for entry in part["columns"]:
        for group, rows in {
            "all": frame,
            "negative": frame[frame.y == 0],
            "positive": frame[frame.y == 1],
        }.items():
            figures, values = entry[group], rows[entry["name"]]
            assert (figures["rows"], figures["missing"]) == (len(rows), values.isna().sum())
            if entry["kind"] == "text":
                assert {
                    level: n for level, n in figures["levels"].items() if n
                } == values.value_counts().to_dict()
            else:
                assert (figures["mean"], figures["sd"]) == pytest.approx(
                    (values.mean(), values.std()), rel=1e-7
                )


@pytest.mark.parametrize("settings", [{}, {"policy": LOCAL}])
def test_the_table_matches_pandas(settings):
    first = A.assign(dose=A.dose.where(A.index % 10 > 0), y=A.y.where(A.index % 37 > 0), cost=A.cost + 1e9)
    second = B.assign(ward=B.ward.where(B.index % 9 > 0).replace("east", "south"), cost=B.cost + 1e9)
    result = describe(Study(first, second, **settings))
    assert_describes(result, pd.concat([first, second]))
    for site, frame in zip(result["sites"], (first, second), strict=True):
        assert_describes(site, frame)
    assert [site["dropped"] for site in result["sites"]] == [9, 0] and not result["warnings"]
    assert f"{second.age.mean():.1f} ({second.age.std():.1f})" in text_of(result)


def test_small_cells_are_hidden_with_others_beside_them():
    frame = with_cell(A, 0, "ward", "rare-disease")
    frame.loc[[*A.index[A.y == 0][1:6], A.index[A.y == 1][1]], "ward"] = "annex"
    frame["flag"] = (A.index == 50) * 1.0
    result = describe(Study(frame, B.assign(flag=B.index % 2)))
    assert "rare-disease" not in json.dumps(result)
    ward = column(result["sites"][0], "ward")
    assert ward["all"]["other"] is None and ward["all"]["levels"]["annex"] is None
    assert list(ward["positive"]["levels"].values()).count(None) == 2
    assert column(result["sites"][0], "flag")["all"]["mean"] is None
    flag = column(result, "flag")["all"]
    assert flag["mean"] is None and flag["given"]["mean"] == pytest.approx(0.5)
    assert "hidden" in text_of(result) and "0.500 (0.501)*" in text_of(result)


def test_a_mean_and_a_deviation_don_t_give_away_one_of_three_values():
    frame = A.assign(grade=np.where(A.index == 5, 1, 2 * (A.index % 2)))
    assert column(describe(Study(frame)), "grade")["all"]["mean"] is None


def test_a_few_missing_cells_are_hidden_but_the_mean_is_not():
    frame = A.assign(dose=A.dose.where(A.index != 7))
    dose = column(describe(Study(frame)), "dose")["all"]
    assert dose["missing"] is None and dose["mean"] == pytest.approx(
        frame.dose.mean(), abs=0.005 * A.dose.std()
    )


def test_missing_cells_by_class_don_t_follow_from_their_total():
    def answer(events):
        absent = [*A.index[A.y == 1][:events], *A.index[A.y == 0][: 9 - events]]
        frame = A.assign(dose=A.dose.drop(absent))
        study = Study(frame)
        dose = column(describe(study), "dose")
        assert dose["all"]["mean"] == pytest.approx(frame.dose.mean(), abs=0.005 * A.dose.std())
        parts = CohortQuery().read(study.frames[0].payload).columns[2].parts
        return [dose[group]["missing"] for group in ("all", "negative", "positive")], [
            p.weight for p in parts
        ]

    assert answer(1) == answer(2) and answer(1)[0] == [9, None, None]


def test_a_site_with_a_small_class_gives_nothing_by_class():
    site = describe(Study(A, B.assign(y=(B.index > 0) * 1)))["sites"][1]
    assert site["events"] is None and column(site, "age")["all"]["mean"] == pytest.approx(B.age.mean())
    assert column(site, "age")["positive"]["mean"] is None
    assert set(column(site, "ward")["positive"]["levels"].values()) == {None}


@pytest.mark.parametrize("seed", range(25))
def test_no_small_cell_follows_from_the_counts_that_are_shown(seed):
    random = np.random.default_rng(seed)
    counts = random.choice([0, 0, 1, 2, 3, 4, 9, 30], (random.integers(2, 6), 2))
    counts[0] += 3  # a site splits by class only if neither class is small
    no_total, no_split = hidden_cells(counts, 3)
    cells = np.eye(counts.size).reshape(*counts.shape, -1)
    shown = np.concatenate([cells.sum(axis=0), cells.sum(axis=1)[~no_total], *cells[~no_split]])
    for sought in (*cells.reshape(-1, counts.size), *cells.sum(axis=1)):
        if 0 < sought @ counts.ravel() < 3:
            low, high = (
                linprog(sign * sought, A_eq=shown, b_eq=shown @ counts.ravel()).fun for sign in (1, -1)
            )
            assert -high - low >= 1


def test_a_table_and_a_fit_can_t_be_subtracted_to_find_a_row():
    study = Study(A.assign(dose=A.dose.where(A.index != 7)))
    assert describe(study)["rows"] == 300
    assert 290 < study.fit()["rows"] <= 296  # 3 or more from the 300 rows, and from the 299 with a dose
    study = Study(with_cell(A, 0, "ward", "annex"))
    assert study.fit()["rows"] == describe(study)["rows"] == 299


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"sex": B.index % 2 + 1}, '"sex" is 0/1 at a, but 1/2 at b'),
        ({"cost": B.cost * 100}, "another unit"),
        ({"sex": np.where(B.index % 2, "m", "f")}, '"sex" is numeric at a, but text at b'),
        ({"cost": 0}, '"cost" is 0 in every row at b'),
        ({"extra": B.age}, '"extra" is not at "a"'),
    ],
)
def test_a_column_that_differs_between_sites_is_pointed_out(changes, words):
    result = describe(Study(A.assign(sex=A.index % 2), B.assign(sex=B.index % 2).assign(**changes)))
    assert len(result["warnings"]) == 1 and words in result["warnings"][0] and words in text_of(result)


def test_a_label_in_doubt_is_refused():
    named = A.assign(y=A.y.map({0: "well", 1: "ill"}))
    with pytest.raises(InputError, match="Pass `positive`"):
        describe(Study(named))
    assert describe(Study(named), positive="ill")["events"] == A.y.sum()
