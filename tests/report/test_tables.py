"""What the tables and the forest plot say is true."""

import numpy as np
import pytest

import bitlogit
from bitlogit.engine.coefficients import write_csv
from bitlogit.report import run_figures
from bitlogit.report.fit_tables import coefficient_table
from bitlogit.report.tables import rounded
from bitlogit_cli.flags import as_flags
from data.support import patients

TABLE = patients(2000).assign(
    smoker=lambda rows: rows.index % 2, rare=lambda rows: 1 * (rows.index % 20 == 0)
)


@pytest.mark.parametrize(
    ("value", "uncertainty", "shown"),
    [
        (0.49213, 0.0006, "0.492"),
        (-0.0004, 0.002, "0.00"),
        (1234.5, 3, "1230"),
        (3.14159e-9, 2e-12, "3.14e-09"),
        (2.71e12, 5e10, "2.7e+12"),
    ],
)
def test_a_number_is_cut_at_its_uncertainty(value, uncertainty, shown):
    assert rounded(value, uncertainty) == shown


def test_the_last_digit_shown_is_far_coarser_than_what_the_seed_moves():
    results = [bitlogit.fit([TABLE[:900], TABLE[900:]], "y", seed=seed) for seed in range(4)]
    spreads = np.ptp([result.to_frame().estimate for result in results], axis=0)
    table = coefficient_table(results[0].raw)
    units = [10.0 ** -len(row[table.header.index("Estimate")].partition(".")[2]) for row in table.rows]
    assert np.all(3 * spreads < units) and np.all(units < results[0].to_frame().std_error / 4)


def test_a_penalty_is_stated_and_odds_ratios_have_intervals():
    result = bitlogit.fit([TABLE], "y", l2=2.5)
    west = result.coefficients["ward=west"]
    assert "l2 = 2.5" in result.summary() and "l2" not in bitlogit.fit([TABLE], "y").summary()
    assert f"{west.odds_ratio_low:.2f} to {west.odds_ratio_high:.2f}" in result.summary()


def test_the_forest_plot_shows_the_whole_effect_of_a_0_1_column():
    result = bitlogit.fit([TABLE], "y")
    drawn = {entry["name"]: entry["estimate"] for entry in run_figures._comparable(result.raw)}
    assert all(drawn[name] == result.coefficients[name].estimate for name in ("smoker", "rare"))
    assert drawn["age"] >= 8 * result.coefficients["age"].estimate


def test_the_csv_keeps_no_escape_byte(tmp_path):
    write_csv(bitlogit.fit([TABLE.rename(columns={"age": "\x1b[2Jage"})], "y").raw, tmp_path / "out.csv")
    assert (
        b"\x1b" not in (tmp_path / "out.csv").read_bytes()
        and r"\x1b[2Jage" in (tmp_path / "out.csv").read_text()
    )


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        (
            "`min_cell` is 0. Pass `min_cell=1` or `scheme='score'`.",
            "--min-cell is 0. Pass --min-cell 1 or --scheme score.",
        ),
        ('"`bits`" is an id. Pass `ignore="`bits`"`.', '"`bits`" is an id. Pass --ignore "`bits`".'),
        ("`bitlogit audit` says so, with `robust=True`.", "`bitlogit audit` says so, with --robust."),
    ],
)
def test_keywords_become_flags_and_a_users_text_stays(message, shown):
    assert as_flags(message) == shown
