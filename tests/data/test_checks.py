"""Ids, frequencies, copies and other codings never pass unnoticed, and ordinary columns fit unasked."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import bitlogit
from bitlogit.data.selection import select
from bitlogit.data.spec import TableSpec
from bitlogit.data.survey import Sites, survey_sites
from bitlogit.errors import InputError
from data.support import patients, save, transport_to

ROWS = 400
A, B = patients(ROWS, seed=1), patients(ROWS, seed=2)


def survey(*sites, allow_copies=False, **spec):
    return survey_sites(
        select(TableSpec("y", **spec)), Sites(transport_to(sites, 1), 0, range(len(sites))), allow_copies
    )


def drawn(column):
    return column(np.random.default_rng(3))


IDS = {
    "row numbers": ("X", lambda random: np.arange(ROWS)),
    "every fourth": ("V1", lambda random: 1001 + 4 * np.arange(ROWS)),
    "shuffled": ("V1", lambda random: 50_000 + random.permutation(3 * ROWS)[:ROWS]),
    "a sample": ("V1", lambda random: np.sort(random.permutation(30 * ROWS)[:ROWS])),
    "eight digits": ("ticket", lambda random: 20_230_001 + np.arange(ROWS)),
    "ten digits": ("order", lambda random: 1_000_000_001 + np.arange(ROWS)),
    "nine digits, in turn": ("nhs", lambda random: 943_476_591 + 2 * np.arange(ROWS)),
    "two rows each": ("pat", lambda random: np.arange(ROWS) // 2),
    "with a t": ("line_t", lambda random: np.arange(ROWS)),
    "stacked": ("level_0", lambda random: np.arange(ROWS) % (ROWS // 2)),
    "sparse": ("PatientID", lambda random: random.integers(10**8, 10**9, ROWS)),
    "repeated": ("subject_no", lambda random: 7 * random.integers(100, size=ROWS)),
    "names": ("who", lambda random: [f"person-{row % 240}" for row in range(ROWS)]),
    "repeated names": ("patient", lambda random: [f"P{row // 8}" for row in range(ROWS)]),
    "four rows a name": ("who", lambda random: [f"person-{row // 4}" for row in range(ROWS)]),
    "ten rows a name": ("Patient Full Name", lambda random: [f"P{row // 10}" for row in range(ROWS)]),
    "declared names": ("who", lambda random: pd.Categorical([f"P{row // 2}" for row in range(ROWS)])),
}


@pytest.mark.parametrize(("name", "column"), IDS.values(), ids=IDS)
def test_an_id_is_refused_by_name_and_both_remedies_work(name, column):
    site = A.assign(**{name: drawn(column)})
    site.loc[::50, "dose"] = np.nan
    with pytest.raises(InputError, match=f'"{name}" .*`ignore="{name}"`, or `as_is="{name}"`'):
        survey(site)
    assert name not in str(survey(site, ignore=(name,)).model.names)
    assert name in str(survey(site, as_is=(name,)).model.names)


ORDINARY = {
    "visits": lambda random, site: random.poisson(3 + site, ROWS),
    "count": lambda random, site: 1 + random.poisson(1 + 3 * site, ROWS),
    "frequency": lambda random, site: random.geometric(0.2, ROWS),
    "seen": lambda random, site: 1_700_000_000 + 60 * (np.arange(ROWS) + ROWS * site),
    "stamp": lambda random, site: 1_700_000_000_000 + np.sort(random.integers(10**10, size=ROWS)),
    "admitted": lambda random, site: pd.date_range(f"{2020 + 2 * site}", periods=ROWS),
    "visited": lambda random, site: pd.date_range("2020", periods=ROWS).strftime("%Y%m%d").astype(int),
    "day": lambda random, site: np.arange(ROWS) + ROWS * site,
    "year": lambda random, site: random.integers(2, size=ROWS) + 2019 + site,
    "income": lambda random, site: np.sort(random.lognormal(10 + site, 0.7, ROWS).astype(int)),
    "beds": lambda random, site: np.full(ROWS, 50 * 30**site),
    "hospital_id": lambda random, site: np.full(ROWS, site),
    "region": lambda random, site: np.full(ROWS, ["north", "south"][site]),
    "years_old": lambda random, site: random.normal(*[(40, 12), (75, 8)][site], ROWS).round(),
    "coded": lambda random, site: np.where(random.random(ROWS) < 0.3 * site, 999, random.normal(size=ROWS)),
    "state": lambda random, site: [f"s{code}" for code in random.integers(50, size=ROWS)],
    "carrier": lambda random, site: random.choice([["AA", "UA", "DL"], ["AA", "US", "B6"]][site], ROWS),
    "grade": lambda random, site: random.integers(1 + site, 4, ROWS),
}


@pytest.mark.parametrize("name", ORDINARY)
@pytest.mark.parametrize("others", [["age", "ward", "dose"], ["ward"], []])
def test_an_ordinary_column_fits_unasked(name, others):
    random = np.random.default_rng(4)
    sites = [
        own[[*others, "y"]].assign(**{name: ORDINARY[name](random, at)}) for at, own in enumerate([A, B])
    ]
    assert name in str(survey(*sites).model.names)


UNLIKE = {
    "children and adults": ("age", lambda random, site: random.integers(*[(1, 18), (18, 90)][site], ROWS)),
    "young and old": ("Age", lambda random, site: random.normal(*[(30, 5), (78, 8)][site], ROWS).round()),
    "visits": ("visits", lambda random, site: random.negative_binomial(2, [0.5, 0.09][site], ROWS)),
    "at least one": ("n_stays", lambda random, site: site + random.poisson(0.15, ROWS)),
    "half zeros": ("cost", lambda random, site: np.maximum(np.arange(ROWS) - 197 + 30 * site, 0) ** 1.5),
    "one sex": ("sex", lambda random, site: random.choice([[0, 1], [1]][site], ROWS)),
    "two doses": ("mg", lambda random, site: random.choice([[10, 20], [20, 40]][site], ROWS)),
    "stages": ("stage", lambda random, site: random.choice([["I", "II"], ["II", "III"]][site], ROWS)),
    "postcodes": ("area", lambda random, site: random.choice([["N1", "N2"], ["SW1", "SW2"]][site], ROWS)),
    "zip codes": ("zip", lambda random, site: pd.Categorical(10001 + 8000 * site + np.arange(ROWS) % 3)),
}


@pytest.mark.parametrize(("name", "column"), UNLIKE.values(), ids=UNLIKE)
def test_sites_may_hold_other_kinds_of_people(name, column):
    random = np.random.default_rng(4)
    sites = [own[["dose", "y"]].assign(**{name: column(random, at)}) for at, own in enumerate([A, B])]
    assert len(survey(*sites).counts) == 2


def test_an_age_in_months_is_another_unit():
    with pytest.raises(InputError, match=r'"age" .*another unit'):
        survey(A, B.assign(age=12 * B.age))


def cross_table(name, *sizes):
    cells = pd.DataFrame(product(*map(range, sizes), (0, 1)), columns=[*"abc"[: len(sizes)], "y"])
    counts = np.random.default_rng(5).integers(1, 90, len(cells))
    return cells.assign(a=cells.a.map("level {}".format), **{name: counts})


COUNTED = {
    "two by two": ("Freq", cross_table("Freq", 2)),
    "any name": ("people", cross_table("people", 3, 2)),
    "empty cells left out": ("k", cross_table("k", 8, 5, 4).sample(frac=0.6, random_state=0)),
    "with shares": ("n", cross_table("n", 3, 2).assign(share=lambda cells: cells.n / cells.n.sum())),
    "fractions": ("Freq", cross_table("Freq", 3, 2).assign(Freq=lambda cells: cells.Freq / 7)),
    "sorted by label": ("m", cross_table("m", 20, 20, 10).sort_values("y")),
}


@pytest.mark.parametrize(("name", "site"), COUNTED.values(), ids=COUNTED)
def test_frequencies_are_refused_and_both_remedies_work(name, site):
    with pytest.raises(InputError, match=f'"{name}" looks like a count.*`weights="{name}"`, or `as_is='):
        survey(site)
    assert name not in survey(site, weights=name).model.names
    assert name in survey(site, as_is=(name,)).model.names


def test_frequencies_that_a_formula_leaves_out_are_refused():
    site = cross_table("Freq", 3, 2)
    with pytest.raises(InputError, match='"Freq" looks like a count'):
        survey(site, formula="y ~ a")
    assert (
        survey(site, formula="y ~ a", as_is=("Freq",)).counts and survey(A.assign(n=1), ignore=("n",)).counts
    )


@pytest.mark.parametrize("name", ["Freq", "n_patients", "PatientCount"])
@pytest.mark.parametrize("model", [{"ignore": ("b",)}, {"formula": "y ~ a + b + c"}, {"formula": "y ~ c"}])
def test_frequencies_are_refused_under_any_model_and_with_a_cell_missing(name, model):
    with pytest.raises(InputError, match=f'"{name}" looks like a count'):
        survey(cross_table(name, 3, 2, 2).drop(index=1), **model)


def test_frequencies_are_refused_where_each_site_has_one_label():
    cells = cross_table("Freq", 3, 2, 2)
    with pytest.raises(InputError, match='"Freq" looks like a count'):
        survey(cells[cells.y == 0], cells[cells.y == 1])


@pytest.mark.parametrize("name", ["chol", "weight", "platelet_count"])
def test_matched_pairs_are_no_frequencies(name):
    random = np.random.default_rng(7)
    pairs = pd.DataFrame({"age": np.repeat(20 + random.permutation(60), 2), "y": [0, 1] * 60})
    assert survey(pairs.assign(**{name: random.integers(150, 300, 120)})).counts
    assert survey(
        pairs.assign(smokes=random.integers(2, size=120), packs=random.integers(40, size=120))
    ).counts


def test_tables_of_counts_are_copies_only_if_their_counts_are_the_same():
    site = cross_table("n", 8, 5, 4)
    assert len(survey(site, site.assign(n=site.n + 1), weights="n").counts) == 2
    with pytest.raises(InputError, match="hold the same rows"):
        survey(site, site, weights="n")


def test_ids_are_refused_at_a_site_of_few_rows():
    with pytest.raises(InputError, match='"who" has another value'):
        survey(A[:12].assign(who=list("abcdefghijkl")))


@pytest.mark.parametrize("step", [1, -1])
def test_sparse_ids_are_refused_in_a_table_that_is_sorted_by_label(step):
    ids = np.sort(np.random.default_rng(8).integers(10**9, 2 * 10**9, ROWS))[::step]
    with pytest.raises(InputError, match=r'"eid" .*sorted by label'):
        survey(A.sort_values("y").assign(eid=ids))
    assert survey(A.assign(eid=ids)).counts and survey(A.sort_values("y")).counts


def test_a_small_site_may_have_few_rows_of_each_county():
    assert survey(A[:60].assign(county=[f"c{row // 2}" for row in range(60)])).counts


def test_a_file_that_pools_the_others_is_refused():
    parts = [patients(2000, seed) for seed in range(4)]
    with pytest.raises(InputError, match="site-e holds the rows of all the other sites"):
        survey(*parts, pd.concat(parts))
    assert len(survey(*parts, patients(8000, 5)).counts) == 5


FEW = A[["ward", "y"]].assign(old=A.age > 50)
COPIES = {
    "exact": (A, A),
    "rearranged": (A, A.sample(frac=1, random_state=0).iloc[:, ::-1].rename(columns=str.upper)),
    "respelt": (A, A.assign(y=A.y.map({0: "no", 1: "yes"}), ward=A.ward.str.title())),
    "an earlier export": (A, A[:-25]),
    "large and edited": (patients(9000)[:8500], patients(9000)[500:]),
    "in single precision": (A, A.astype({"dose": np.float32, "cost": np.float32})),
    "under another name": (A.assign(site="a"), A.assign(site="c")),
    "few levels": (FEW, FEW[::-1]),
    "small": (A[:12], A[:12]),
}


@pytest.mark.parametrize(("site", "copy"), COPIES.values(), ids=COPIES)
def test_a_copied_site_is_refused_unless_it_is_allowed(site, copy):
    other = B.assign(old=B.age > 50, site="b")[site.columns]
    with pytest.raises(InputError, match=r"site-a and site-c hold (mostly )?the same rows.*`allow_copies`"):
        survey(site, other, copy)
    assert len(survey(site, other, copy, allow_copies=True).counts) == 3


def test_small_sites_of_few_levels_may_agree_by_chance():
    for seed in range(20):
        cells = np.random.default_rng(seed).integers(2, size=(6, 10, 2))
        assert len(survey(*(pd.DataFrame(own, columns=["x", "y"]) for own in cells)).counts) == 6


def normal(mean, spread):
    return lambda random: random.normal(mean, spread, ROWS).round(3)


def among(*values, p=None):
    return lambda random: random.choice(values, ROWS, p=p)


RECODED = {
    "0/1 and 1/2": (among(0, 1), among(1, 2)),
    "0/1 and ±1": (among(0, 1), among(-1, 1)),
    "rare": (among(0, 1, p=[0.97, 0.03]), among(1, 2, p=[0.97, 0.03])),
    "with 9 for unknown": (among(0, 1, 9, p=[0.45, 0.45, 0.1]), among(1, 2)),
    "with a rare third": (among(0, 1), among(1, 2, 3, p=[0.49, 0.49, 0.02])),
    "as categories": tuple(
        lambda random, own=own: pd.Categorical(among(*own)(random)) for own in [(0, 1), (1, 2)]
    ),
    "from 0 and from 1": (among(0, 1, 2, 3), among(1, 2, 3, 4)),
    "with a rare code": tuple(among(*range(at, at + 5), p=[0.5, 0.3, 0.14, 0.03, 0.03]) for at in (0, 1)),
    "ten codes": (among(*range(10)), among(*range(1, 11))),
    "0/1 and 0/2": (among(0, 1), among(0, 2)),
    "0/1 and 0/100": (among(0, 1), among(0, 100)),
    "1/2 and 10/20": (among(1, 2), among(10, 20)),
    "0/1 and always 2": (among(0, 1), among(2)),
    "1/2 and always 0": (among(1, 2), among(0)),
    "m/f and m/w": (among("m", "f"), among("m", "w")),
    "yes and si": (among("yes", "no"), among("si", "no")),
    "other words": (among("man", "woman"), among("male", "female")),
    "initials": (among("M", "F", "unknown"), among("male", "female", "unknown")),
    "hyphen": (among("smoker", "non-smoker"), among("smoker", "nonsmoker")),
    "truths": (among(True, False), among("yes", "no")),
    "m and cm": (normal(1.7, 0.1), normal(168, 9)),
    "in and cm": (normal(67, 4), normal(168, 9)),
    "kg and lb": (normal(75, 14), normal(170, 33)),
    "°C and °F": (normal(37, 0.7), normal(98.6, 1.2)),
    "thousands": (lambda random: random.lognormal(3, 1, ROWS), lambda random: random.lognormal(10, 1, ROWS)),
    "standardised": (normal(0, 1), normal(55, 10)),
    "age and year of birth": (normal(55, 10), normal(1965, 10)),
}


@pytest.mark.parametrize(("here", "there"), RECODED.values(), ids=RECODED)
def test_sites_that_code_a_column_differently_are_refused_unless_it_is_so(here, there):
    sites = A.assign(v=drawn(here)), B.assign(v=drawn(there))
    with pytest.raises(InputError, match=r'"v" .* at site-a, but .* at site-b, .*`as_is="v"`'):
        survey(*sites)
    assert len(survey(*sites, as_is=("v",)).counts) == 2


def test_a_drift_from_site_to_site_is_no_other_unit():
    random = np.random.default_rng(6)
    sites = [patients(ROWS, at).assign(v=random.normal(1, 0.1, ROWS) * 1.25**at) for at in range(6)]
    assert len(survey(*sites).counts) == 6
    with pytest.raises(InputError, match="another unit"):
        survey(sites[0], sites[-1])


def test_under_a_reference_a_site_refuses_another_coding_and_local_copies_are_found(tmp_path):
    sexes = drawn(among(0, 1))
    public = {"reference": patients(ROWS, 3).assign(sex=sexes).drop(columns="y"), "bits": 32}
    with pytest.raises(InputError, match=r'site-2: .*"sex" is 1/2 at this site, but 0/1 at the reference'):
        bitlogit.fit([A.assign(sex=sexes), B.assign(sex=sexes + 1)], "y", **public)
    files = [save(tmp_path, A.assign(sex=sexes), name) for name in ("a.csv", "b.csv")]
    with pytest.raises(InputError, match="hold the same rows"):
        bitlogit.fit(files, "y", **public)


def test_a_site_sends_nothing_for_a_check_that_is_waived():
    def sent(*sites, allow_copies=False, **spec):
        transport = transport_to(sites, 1)
        survey_sites(select(TableSpec("y", **spec)), Sites(transport, 0, range(len(sites))), allow_copies)
        return transport.ledger.total().summary_bits

    assert sent(A, B, allow_copies=True, as_is=("*",)) < sent(A, B, allow_copies=True) < sent(A, B)
