import base64
import json
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import bitlogit as library
from bitlogit.data.designs import Design
from bitlogit.data.shard import MemoryShard
from bitlogit.data.spec import TableSpec
from bitlogit.data.synthetic import Experiment
from bitlogit.engine.job import Job
from bitlogit.engine.local import LocalTransport, simulate
from bitlogit.engine.run import run_job
from bitlogit.experiments.grid import Grid
from bitlogit.experiments.store import Sweep
from bitlogit.experiments.sweep import run_sweep
from bitlogit.report import drawing
from bitlogit.schemes.options import Options
from bitlogit_cli.flags import as_flags
from data.support import patients

NAMES = ["<script>alert(1)</script>", r"$\broken{ in $", '"><img src=x>', "年齢 & co"]


class Read(HTMLParser):
    """A page's tags and texts, and the texts in each of its figures."""

    def __init__(self, folder):
        super().__init__()
        self.tags, self.texts, self.figures = set(), [], []
        self.feed(Path(folder, "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        assert "href" not in dict(attributes)
        if source := dict(attributes).get("src"):
            svg = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"), validate=True)
            self.figures.append([node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")])

    def handle_data(self, data):
        self.texts.append(data)


def report_on(bitlogit, result):
    Path("result.json").write_text(json.dumps(result))
    assert bitlogit("report .")[0] == 0
    return Read(".")


def test_names_stay_text_in_the_page_and_the_figures(bitlogit):
    generator = np.random.default_rng(0)
    columns = {name: generator.normal(size=300) for name in [*NAMES, "bell\x07"]}
    columns |= {"copy": columns[NAMES[0]], "<b>y": generator.integers(0, 2, 300)}
    transport = LocalTransport({"<i>$a$": MemoryShard(columns)})
    page = report_on(bitlogit, run_job(Job(Options("pooled"), TableSpec("<b>y")), transport))
    assert not page.tags & {"script", "b", "i"}
    assert {*NAMES, "<i>$a$", "redundant"} <= set(page.texts)
    coefficients, _, traffic = page.figures
    assert {f"{name} (+1)" for name in NAMES} | {"no estimate"} <= set(coefficients) and "<i>$a$" in traffic
    assert {path.name for path in Path("figures").iterdir()} == {
        f"{name}.{kind}" for name in ("coefficients", "progress", "traffic") for kind in ("png", "svg", "pdf")
    }


def test_a_run_that_failed_shows_its_reason_and_no_intervals(bitlogit):
    result = simulate(Job(Options("grouped", 8), Experiment(Design("class-conditional", 70), 60, 1.0)))
    page = report_on(bitlogit, result)
    assert f"Not converged: {as_flags(result['reason'])}" in page.texts and "95% interval" not in page.texts
    assert "Last values, not estimates: the run didn't converge" in page.figures[0]
    assert {"x70", "Theorem 1", f"{result['truth']['squared_error']:.2e}"} <= set(page.texts)
    assert "lower bound: Theorem 1" in page.figures[1]


@pytest.mark.slow
def test_a_sweep_shows_the_slopes_of_its_own_cells(bitlogit, tmp_path):
    cells, skipped = Grid(dim=[4], scheme=["grouped", "pooled"], bits=[1, 2, 4], rows=[1000, 10_000]).cells()
    sweep = Sweep(cells, 3, skipped=dict(skipped))
    with ThreadPoolExecutor(1) as executor:
        run_sweep(sweep, tmp_path, executor)
    assert bitlogit("report . --out elsewhere")[0] == 0
    page = Read("elsewhere")
    means = [np.mean([run["squared_error"] for run in sweep.runs_of(cell).values()]) for cell in cells[:2]]
    slope = f"grouped: slope −{np.log10(means[0] / means[1]):.2f} ±"
    assert len(page.figures) == 4 and any(text.startswith(slope) for text in page.figures[0])
    assert all(
        "lower bound: Theorem 1" in figure and any("pooled" in text for text in figure)
        for figure in page.figures
    )
    assert " k = d" in page.figures[-1] and any("Skipped 2" in text for text in page.texts)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("other", "", "no run and no sweep"),
        ("journal", "", "no result yet"),
        ("sweep.jsonl", "", "no finished run"),
        ("result.json", "{", "not a run's result"),
        ("result.json", '{"format": 1}', "not a run's result"),
        ("result.json", '{"format": 99}', "later release"),
    ],
)
def test_a_wrong_folder_gets_one_line(bitlogit, name, content, message):
    Path(name).write_text(content)
    status, _, log = bitlogit("report .")
    assert status == 2 and message in log and [path.name for path in Path().iterdir()] == [name]


@pytest.mark.slow
def test_a_studys_results_make_one_page(bitlogit):
    sites = {name: patients(500, seed) for seed, name in enumerate(["north", "south"])}
    fit = library.fit(sites, "y")
    for name, result in [
        ("v", library.validate(fit, sites)),
        ("f", fit),
        ("d", library.describe(sites, "y")),
    ]:
        result.save(f"{name}.json")
    assert bitlogit("report v.json f.json d.json")[0] == 0
    page = Read(".")
    headings = [text for text in page.texts if text in ("Cohort", "Coefficients", "Validation")]
    assert list(dict.fromkeys(headings)) == ["Cohort", "Coefficients", "Validation"]
    assert {"Each site's own estimates, with standard errors", "Its 95% interval"} <= set(page.texts)
    drawn = {text for figure in page.figures for text in figure}
    assert {"Calibration", "ROC curve", "Odds ratio", "All sites: slope 1.00"} <= drawn
    assert Path("figures/1-roc.pdf").read_bytes().startswith(b"%PDF")


def test_each_bound_is_drawn_only_where_it_applies():
    _, (axes,) = drawing.panels("", 1)
    drawing.draw_bounds(
        axes,
        [1, 2, 3],
        [{"weak": 1, "never best": 0.1}, {"weak": 0.5, "sharp": 9}, {"weak": 0.3, "sharp": 6}],
    )
    lines = {line.get_label(): list(line.get_ydata()) for line in axes.lines}
    assert lines == {
        "lower bound: weak": [1, 0.5, 0.3],
        "lower bound: sharp": [pytest.approx(np.nan, nan_ok=True), 9, 6],
    }
