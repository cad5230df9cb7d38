"""The floor: rare rows stay at the node, small sites refuse, and no two sums differ by a few rows."""

import zlib
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from bitlogit.data.passes import Derived
from bitlogit.data.withholding import without_small_cells
from bitlogit.engine.compare import compare
from bitlogit.engine.policy import Policy
from bitlogit.errors import InputError, ProtocolError
from data.support import assert_pooled_fit, by_name, patients, with_cell
from engine.guarded import Study

A, B = patients(300, 1), patients(300, 2)


def withheld(result):
    return [site["withheld"] for site in result["sites"]]


def assert_apart(site, floor=3):
    sets = site.row_sets()
    assert len(sets) > 1
    assert all(np.count_nonzero(one ^ other) not in range(1, floor) for one, other in combinations(sets, 2))


def first_sum(study):
    """A gradient, without the coordinator's own check of the answer."""
    return replace(next(asked for asked in study.requests if asked.state["query"] == "Derivatives"), vet=None)


def test_a_rare_level_stays_with_its_name_and_its_row():
    study = Study(with_cell(A, 10, "ward", "rare-disease"), B)
    result = study.fit()
    assert withheld(result) == [1, 0] and "withholds 1 of its rows" in result["warnings"][0]
    assert_pooled_fit(result, A.drop(10), B)
    surveys = [zlib.decompress(frame.payload, -15) for frame in study.frames[:4]]
    assert any(b"north" in text for text in surveys) and not any(b"rare" in text for text in surveys)


def test_withholding_goes_on_until_no_cell_is_small():
    frame = A.assign(flag=0.0, unit="main")
    frame.loc[[0, 1], "flag"] = 1
    frame.loc[[1, 2, 3], "ward"] = "annex"  # rare once row 1 has gone
    frame.loc[[3, 4, 5], "unit"] = "side"  # and this once row 3 has
    result = Study(frame).fit()
    assert withheld(result) == [6]
    assert_pooled_fit(result, A.iloc[6:])
    assert withheld(Study(frame, policy=Policy(min_cell=1)).fit()) == [0]


@pytest.mark.parametrize("seed", range(20))
def test_the_rows_kept_are_those_of_a_plain_loop(seed):
    random, floor = np.random.default_rng(seed), 3 + seed % 3
    frame = pd.DataFrame(
        {name: random.geometric(0.45, 120) for name in "ab"} | {"c": 7.0 * (random.random(120) < 0.1)}
    )
    a, b = (
        Derived(name, ["level"] * 40, lambda rows, name=name: frame[name].to_numpy()[rows]) for name in "ab"
    )
    c, left = Derived("c", (), lambda rows: frame.c.to_numpy()[rows]), frame
    for _ in frame.index:
        sizes = [left.groupby(list(term)).a.transform("size") for term in ("a", "b", "c", "ac")]
        if (keep := np.min(sizes, axis=0, initial=floor) >= floor).all():
            break
        left = left[keep]
    kept = without_small_cells(np.ones(120, bool), [(a,), (b,), (c,), (a, c)], floor)
    assert np.flatnonzero(kept).tolist() == left.index.tolist()


def test_the_floor_covers_the_cells_of_an_interaction():
    frame = A.assign(sex=np.arange(300) % 2)
    frame.loc[frame.index[(frame.ward == "west") & (frame.sex == 1)][2:], "sex"] = 0
    other = B.assign(sex=np.arange(300) % 2)
    assert withheld(Study(frame, other).fit("y ~ ward + sex")) == [0, 0]
    assert withheld(Study(frame, other).fit("y ~ ward * sex")) == [2, 0]


@pytest.mark.parametrize("term", ["dose:sex", "dose * sex", "dose:leave"])
@pytest.mark.parametrize(("treated", "expected"), [(1, 1), (2, 2), (3, 0)])
def test_the_floor_covers_a_number_within_each_cell_of_its_interaction(term, treated, expected):
    women = A.index >= 150
    frame = A.assign(
        sex=np.where(women, "f", "m"), dose=A.cost * (A.index < 150 + treated), leave=A.age * women
    )
    assert withheld(Study(frame).fit(f"y ~ age + {term}")) == [expected]


@pytest.mark.parametrize("events", [1, 2])
@pytest.mark.parametrize("bits", [None, 8])
def test_a_site_with_a_small_class_refuses_until_its_owner_says(events, bits):
    few = B.assign(y=(np.arange(300) < events).astype(int))
    with pytest.raises(InputError, match=r"^b: .*fewer than 3 rows of one class.*`min_cell=1`"):
        Study(A, few).fit(bits=bits)
    assert_pooled_fit(Study(A, few, policy=Policy(min_cell=1)).fit(), A, few)


def test_a_label_value_that_one_row_has_stays_at_the_node():
    study = Study(with_cell(A.assign(y="well"), 4, "y", "secret"))
    with pytest.raises(InputError, match="fewer than 3 rows of one class"):
        study.fit()
    assert not any(b"secret" in zlib.decompress(frame.payload, -15) for frame in study.frames)


def test_a_site_with_one_class_takes_part():
    assert_pooled_fit(Study(A, B.assign(y=1)).fit(), A, B.assign(y=1))


def test_a_site_needs_three_rows_for_each_column_that_varies_there():
    random = np.random.default_rng(0)
    large, small = (
        pd.DataFrame(random.normal(size=(rows, 6)), columns=list("abcdef")).assign(y=np.arange(rows) % 2)
        for rows in (200, 17)
    )
    with pytest.raises(InputError, match=r"^b: .*17 rows, which is under 3 for each of the 6 columns"):
        Study(large, small).fit()
    assert_pooled_fit(Study(large, small.assign(f=0.0)).fit(), large, small.assign(f=0.0))


def test_a_next_model_with_one_missing_cell_keeps_back_further_rows():
    study = Study(with_cell(A, 7, "dose", None).astype({"dose": float}), B)
    assert withheld(study.fit("y ~ age")) == [0, 0]
    result, site = study.fit("y ~ age + dose"), study.sites[0]
    assert withheld(result) == [2, 0] and result["sites"][0]["dropped"] == 1
    assert_apart(site)
    gone = ~site.row_sets()[-1]
    assert A.y[gone].nunique() == 1  # or the sums by class would still single the row out
    assert_pooled_fit(result, *(frame[["age", "dose", "y"]] for frame in (A[~gone], B)))
    site.restart()
    nested = study.fit("y ~ cost", complete=("dose",))
    assert nested["sites"][0]["rows_digest"] == result["sites"][0]["rows_digest"]
    assert by_name(study.fit("y ~ age + dose")) == by_name(result)


@pytest.mark.parametrize("small", ["y ~ dose", "y ~ dose + `age now`"])
@pytest.mark.parametrize("spline", ["ns(`age now`, df=3)", "ns(`age now`, df=3):dose"])
def test_the_remedy_gives_a_model_the_rows_that_a_spline_leaves(small, spline):
    older = B.head(100).assign(age=np.where(np.arange(100) < 2, 21, 60 + B.age[:100] // 4))
    study = Study(*(frame.rename(columns={"age": "age now"}) for frame in (A, older)))
    large = study.fit(f"y ~ dose + ns(`age now`, df=3) + {spline}")
    assert withheld(large)[1] >= 2
    with pytest.raises(InputError, match="different rows") as refusal:
        compare(study.fit(small), large)
    complete = str(refusal.value).split('"')[1].split(",")
    assert compare(study.fit(small, complete=tuple(complete)), large)["rows"] == large["rows"]


def test_no_run_of_models_gives_two_sums_that_are_near():
    random, names = np.random.default_rng(3), list("pqrstu")
    frame = A.assign(**{name: random.normal(size=300) for name in names})
    for number, name in enumerate(names):
        frame.loc[random.choice(8, 1 + number % 3, replace=False), name] = np.nan
    study = Study(frame, policy=Policy(min_cell=4))
    for seed in range(12):
        columns = tuple(random.choice(names, random.integers(1, 4), replace=False).tolist())
        assert study.fit(columns=columns, seed=seed)["rows"] > 270
        study.sites[0].restart()
    assert_apart(study.sites[0], 4)


def test_a_file_that_gains_a_row_gives_no_sum_over_just_that_row_more():
    study = Study(A.head(299))
    study.fit()
    site = study.sites[0]
    site.frame, site.version = A, "second"
    site.restart()
    assert study.fit()["rows"] == 296
    site.frame, site.version = pd.concat([A, B]), "third"
    site.restart()
    assert study.fit()["rows"] == 600


@pytest.mark.parametrize(
    "spans",
    [
        [range(299)],
        [range(2, 300)],
        [range(100), range(101)],
        [range(100), range(100, 200), range(201)],
    ],
)
def test_spans_that_would_single_rows_out_are_refused_after_a_restart_too(spans):
    study = Study(A)
    study.fit()
    site, request = study.sites[0], first_sum(study)
    for span in spans[:-1]:
        site.answer(request, spans={0: span})
    site.restart()
    with pytest.raises(InputError, match="differ by fewer than 3"):
        site.answer(request, spans={0: spans[-1]})


def test_another_model_of_the_same_rows_shares_their_cuts():
    study = Study(A)
    for formula, span in (("y ~ age", range(100)), ("y ~ dose", range(100, 200)), ("y ~ cost", None)):
        study.requests.clear()
        study.fit(formula)
        study.sites[0].answer(first_sum(study), spans={0: span or range(300)})
    with pytest.raises(InputError, match="differ by fewer than 3"):
        study.sites[0].answer(first_sum(study), spans={0: range(201)})


def test_other_seeds_give_no_two_sums_that_are_near():
    study = Study(pd.DataFrame({"x": np.random.default_rng(0).normal(size=16), "y": np.arange(16) % 2}))
    study.fit()
    for seed in range(60):  # there are so few sets of 10 rows that many draws lie near an earlier one
        try:
            study.sites[0].answer(first_sum(study), spans={0: range(10)}, seed=seed)
        except InputError:
            continue
    assert_apart(study.sites[0])


def test_part_of_a_site_has_no_small_cell_inside_it_or_outside():
    frame = A.copy()
    frame.loc[:4, "ward"] = "annex"
    study = Study(frame, B)
    study.fit()
    site, payloads = study.sites[0], set()
    for seed in range(12):
        payloads.add(site.answer(first_sum(study), spans={0: range(150)}, seed=seed)[0].payload)
    inside = {int(rows[:5].sum()) for rows in site.row_sets()}
    assert len(payloads) == 12 and inside == {0, 5}


def test_the_blanked_rows_add_nothing_to_the_sum():
    def answer(dose):
        frame = A.copy()
        frame.loc[:2, "ward"], frame.loc[:2, "dose"] = "annex", dose
        study.sites[0].frame = frame
        study.sites[0].restart()
        return [study.sites[0].answer(request, spans={0: range(150)}, seed=seed)[0].payload for seed in seeds]

    study = Study(A.assign(ward=["annex"] * 3 + A.ward.tolist()[3:]))
    study.fit()
    request, seeds = first_sum(study), range(6)
    one, other = answer(-3.0), answer(3.0)
    whole = [rows[:3].all() for rows in study.sites[0].row_sets()[1:]]
    assert [mine != theirs for mine, theirs in zip(one, other, strict=True)] == whole and not all(whole)


def test_score_works_behind_the_floor():
    frames = [with_cell(patients(3001, 3), 5, "ward", "annex"), patients(2050, 4), patients(47, 5)]
    study = Study(*frames)
    result = study.fit(bits=32)
    assert withheld(result) == [1, 0, 0]
    assert_pooled_fit(result, frames[0].drop(5), *frames[1:])
    assert study.fit(bits=16, seed=1)["converged"] and study.fit()["converged"]
    assert_apart(study.sites[0])


def test_a_row_speaks_once_in_a_job_whatever_order_is_asked_for():
    study = Study(patients(2000))
    study.fit(bits=16)
    request = next(request for request in study.requests if request.budget.kind.spends_rows)
    site = study.sites[0]
    site.begin("another")
    assert site.answer(request) == site.answer(request)
    later = range(1900, 2000)
    for changes in (
        {"seed": 1, "spans": {0: later}},
        {"site": 1, "spans": {1: later}},
        {"spans": {0: range(5)}},
    ):
        with pytest.raises(ProtocolError, match="second message"):
            site.answer(request, **changes)


def test_few_clusters_may_not_include_a_small_one():
    frame = A.assign(clinic=np.minimum(np.arange(300), 298) // 100 + (np.arange(300) == 299))
    with pytest.raises(InputError, match="few clusters"):
        Study(frame).fit("y ~ age + ward", cluster="clinic")
    assert Study(frame.assign(clinic=(np.arange(300) + 1) // 2)).fit("y ~ age", cluster="clinic")["converged"]


@pytest.mark.parametrize(
    ("column", "cell"), [("y", "secret"), ("dose", "secret"), ("dose", "12 secret"), ("dose", "-98765")]
)
def test_a_refusal_that_leaves_quotes_no_cell(column, cell):
    frame = with_cell(A.assign(dose=A.dose.abs() + 1), [7, 8, 9], column, cell).astype(str)
    with pytest.raises(InputError) as refusal:
        Study(frame).fit("y ~ log(dose)")
    assert cell not in str(refusal.value) and cell in refusal.value.private
