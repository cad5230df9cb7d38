import json
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from bitlogit.data.designs import DESIGNS, Design
from bitlogit_cli.main import main
from bitlogit_cli.showing import show
from bounds.support import PAPER, run


def test_bounds_agrees_with_a_run(capsys):
    assert main(["bounds", "--rows", "40000", "--json"]) == 0
    report, result = json.loads(capsys.readouterr().out), run("grouped", PAPER, 8, 40_000)
    assert {key: report[key] for key in result["bounds"]} == result["bounds"]
    assert report["certificate"] == result["certificate"] is not None


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("budget", [[], ["--average"], ["--bits", "4096", "--dim", "1", "--rows", "1"]])
def test_bounds_shows_every_result(capsys, design, budget):
    assert main(["bounds", "--design", design, *budget]) == 0
    shown = capsys.readouterr().out
    numbered = [f"{kind} {number}" for kind in ("Lemma", "Theorem") for number in (1, 2, 3)]
    for name in (*numbered, "Corollary 1", "Sharp Gaussian", "van Trees", "Section 2.1", "does not apply"):
        assert name in shown


def test_bounds_measures_an_encoder_on_request(capsys):
    assert main(["bounds", "--scheme", "moment", "--signal", "0"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["Kept", "by", "moment", "2"] in [line[:4] for line in lines]
    assert sum(line[:1] == ["Proposition"] for line in lines) == 3


@pytest.mark.parametrize(
    "option", ["--bits=0", "--rows=0", "--box=0", "--delta=1", "--delta=nan", "--scheme=x"]
)
def test_bounds_refuses_bad_input_in_one_line(capsys, option):
    assert main(["bounds", option]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_the_closing_table_sets_the_error_beside_the_theory(capsys):
    result = run("grouped", PAPER, 8, 40_000)
    show(result)
    shown = capsys.readouterr().out
    assert "320,000" in shown
    for part in ("truth", "predicted", "unlimited", "bounds", "certificate"):
        assert f"{result[part]['squared_error']:.2e}" in shown


@pytest.mark.parametrize("name", DESIGNS)
@pytest.mark.parametrize("scheme", ["grouped", "moment"])
def test_a_hopeless_run_still_gives_strict_json_and_a_table(capsys, name, scheme):
    result = run(scheme, Design(name, 3), 4, 30, signal=50)
    json.dumps(result, allow_nan=False)
    show(result)
    assert "Measured" in capsys.readouterr().out


def test_a_run_imports_no_scipy():
    code = """
import sys
from bitlogit import simulate
for scheme in ("grouped", "moment"):
    for name in ("class-conditional", "laplace"):
        simulate(name, scheme=scheme, bits=3, dim=4, rows=5000, signal=1)
sys.exit("scipy" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_theory_page_names_only_functions_and_tests_that_exist():
    here = Path(__file__).parent
    page = (here.parents[1] / "docs" / "theory.md").read_text(encoding="utf-8")
    table = page.partition("## From each result to its code")[2].partition("\n## ")[0].partition("| --- |")[2]
    tests = "".join(path.read_text(encoding="utf-8") for path in here.glob("test_*.py"))
    functions, named = re.findall(r"`(\w+)\.(\w+)`", table), re.findall(r"`(test_\w+)`", table)
    assert functions and named
    assert all(hasattr(import_module(f"bitlogit.bounds.{module}"), name) for module, name in functions)
    assert [name for name in named if f"def {name}(" not in tests] == []
