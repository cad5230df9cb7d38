import json
import subprocess
import sys

import numpy as np
import pytest

from bitlogit.data.designs import Design
from bitlogit.data.synthetic import Experiment
from bitlogit.engine.job import Job
from bitlogit.engine.local import simulate
from bitlogit.experiments import traffic
from bitlogit.experiments.plan import Question, plan
from bitlogit.experiments.search import least_enough, round_numbers
from bitlogit.schemes.options import Options


def ask(bitlogit, options, status=0):
    outcome = bitlogit(f"plan {options} --json")
    assert outcome[0] == status
    report = json.loads(outcome[1])
    return report, {answer["scheme"]: answer for answer in report["schemes"]}


def test_each_of_the_three_follows_from_the_other_two(bitlogit):
    grouped = "--scheme grouped --dim 28 --signal 0"
    error = 4 * 28**2 / (7 * 10**6)
    assert ask(bitlogit, f"{grouped} --rows 1e6 --bits 8")[1]["grouped"]["errors"] == pytest.approx(
        {"squared_error": error, "excess_risk": error / 8}
    )
    assert ask(bitlogit, f"{grouped} --rows 1e6 --error {1.01 * error}")[1]["grouped"]["bits"] == 8
    rows = ask(bitlogit, f"{grouped} --bits 8 --error {error / 8} --loss excess-risk")[1]["grouped"]["rows"]
    assert 10**6 <= rows <= 1.03 * 10**6


@pytest.mark.slow
def test_the_planned_rows_give_the_target_error():
    question = Question(Design("uniform", 20), 1.5, bits=3, error=0.05)
    (answer,) = plan(question, ["moment"])
    jobs = (Job(question.options("moment", 3), question.experiment(answer.rows), seed) for seed in range(40))
    errors = [simulate(job)["truth"]["squared_error"] for job in jobs]
    assert abs(np.mean(errors) - 0.05) < 4 * np.std(errors) / np.sqrt(len(errors))


@pytest.mark.parametrize("scheme", ["grouped", "moment", "score", "pooled"])
@pytest.mark.slow
def test_the_planned_bytes_are_those_of_a_real_run(bitlogit, scheme):
    setting = f"--design gaussian --dim 24 --signal 1 --rows 30000 --workers 2 --scheme {scheme}"
    answer = ask(bitlogit, f"{setting} --bits 7")[1][scheme]
    line = f"run {setting} --json {'--bits 7' * (scheme != 'pooled')}"
    run = subprocess.run(
        [sys.executable, "-m", "bitlogit_cli", *line.split()], capture_output=True, check=True
    )
    up, down = (json.loads(run.stdout)[way]["wire_bytes"] for way in ("uplink", "downlink"))
    assert answer["uplink_bytes"] == pytest.approx(up, rel=0.25 if scheme == "pooled" else 0.01)
    assert answer["downlink_bytes"] == pytest.approx(down, rel=0.25)


@pytest.mark.parametrize(
    ("scheme", "bits", "downlink"), [("score", 1, 200), ("score", 8, 100), ("moment", 1, 100)]
)
@pytest.mark.slow
def test_a_downlink_is_planned_by_its_mean_where_rounds_may_ask_for_signs(
    monkeypatch, scheme, bits, downlink
):
    def meter(job, exchanges):
        return traffic.Traffic(0, 100 * (job.seed + 1))

    monkeypatch.setattr(traffic, "MIXED_REHEARSALS", 3)
    experiment = Experiment(Design("gaussian", 4), 20_000, 0.1, workers=1)
    assert traffic.expected_traffic(Options(scheme, bits), experiment, meter).downlink == downlink


def test_pooled_is_chosen_for_large_shards_only(bitlogit):
    setting = "--scheme moment pooled --dim 10 --bits 1"
    large, small = (
        ask(bitlogit, f"{setting} {size}")[0] for size in ("--rows 1e6", "--rows 5000 --workers 50")
    )
    assert large["choice"] == "pooled" and "cheaper" in large["advice"][0]
    assert small["choice"] == "moment"


def test_a_target_out_of_reach_says_what_would_do(bitlogit):
    status, output, _ = bitlogit("plan --rows 1e4 --error 1e-4 --signal 0 --dim 25 --scheme moment pooled")
    assert status == 3 and "can't be reached" in output and "it takes 1,0" in output
    report, answers = ask(
        bitlogit, "--design uniform --signal 2 --bits 4 --error 0.01 --scheme grouped moment"
    )
    assert report["choice"] == "moment" and answers["grouped"]["rows"] is None
    assert answers["grouped"]["errors"]["squared_error"] > 0.1


def test_too_few_rows_are_not_planned_for(bitlogit):
    assert "Unreliable" in ask(bitlogit, "--rows 100 --bits 2 --scheme moment", status=3)[1]["moment"]["note"]
    answer = ask(bitlogit, "--error 100 --bits 2 --scheme moment")[1]["moment"]
    assert answer["errors"]["squared_error"] < 1 and "fail to settle" in answer["note"]


@pytest.mark.parametrize(
    "options",
    [
        "--rows 100",
        "--rows 100 --bits 2 --error 1",
        "--bits 8 --error 0",
        "--bits 8 --error nan",
        "--rows 0 --bits 8",
        "--rows 99 --bits 0",
        "--rows 99 --bits 8 --signal 50",
    ],
)
def test_a_bad_question_gets_one_line(bitlogit, options):
    status, output, log = bitlogit(f"plan {options}")
    assert (status, output, log.count("\n")) == (2, "", 1)


@pytest.mark.parametrize(
    "strain", [lambda n: 0.3 + 500 / n, lambda n: 1.5 - (n > 700), lambda n: (90 / n) ** 5]
)
def test_the_search_finds_the_least_value_in_few_tries(strain):
    values, tried = round_numbers(1, 10**12, 3), []
    found = least_enough(values, lambda n: tried.append(n) or strain(n), lambda n: 1 / n)
    assert found == next(n for n in values if strain(n) <= 1) and len(tried) < 50
