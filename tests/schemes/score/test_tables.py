"""`score` on tables that are awkward in the ways that real ones are."""

import numpy as np
import pandas as pd
import pytest

from bitlogit.data.designs import Design
from bitlogit.data.shard import MemoryShard
from bitlogit.data.spec import TableSpec
from bitlogit.engine.job import Job
from bitlogit.engine.local import LocalTransport
from bitlogit.engine.policy import Policy
from bitlogit.engine.run import run_job
from bitlogit.schemes.options import Options
from bitlogit.schemes.score.channel import WhitenedScores
from bitlogit.schemes.score.whitening import Whitening
from data.support import by_name, patients, statsmodels_fit, transport_to


def fit(sites, bits, seed=0, transport=None, **options):
    job = Job(Options("score", bits, **options), TableSpec("y"), seed)
    return run_job(job, transport or transport_to(sites))


def noise_scores(result, expected):
    """Distances from the pooled fit, in units of the quantisation error."""
    estimates, errors = by_name(result), by_name(result, "quantisation_error")
    return np.array([(estimates[name] - value) / errors[name] for name, value in expected.params.items()])


def shops(rows, seed):
    """Mostly levels, some rare, with a rare flag and a long-tailed number."""
    random = np.random.default_rng(seed)
    town = np.minimum(random.geometric(0.2, rows), 20)
    frame = pd.DataFrame(
        {
            "town": [f"t{number:02}" for number in town],
            "day": random.choice(list("abcde"), rows),
            "flag": (random.random(rows) < 0.01).astype(int),
            "delay": random.exponential(1, rows) ** 3,
        }
    )
    logits = np.sin(town) + frame.flag + frame.delay / 2 - 2
    return frame.assign(y=(random.logistic(size=rows) < logits).astype(int))


SHOPS = [shops(16_000, seed) for seed in (1, 2)]
PATIENTS = [patients(8000, seed) for seed in (1, 2)]


@pytest.mark.parametrize("bits", [8, 32], ids=["parts by lot", "parts side by side"])
@pytest.mark.slow
def test_named_levels_agree_with_the_pooled_fit_and_beat_a_baseline(bits):
    results, expected = [fit(SHOPS, bits, seed) for seed in range(3)], statsmodels_fit(*SHOPS)
    assert all(result["converged"] for result in results)
    assert np.abs([noise_scores(result, expected) for result in results]).max() < 4.5
    baseline = fit(SHOPS, bits, quantiser="eden")
    ours, theirs = (result["details"]["variance_inflation"] - 1 for result in (results[0], baseline))
    assert ours < theirs / 2


def test_a_table_of_levels_alone():
    sites = [site[["town", "day", "y"]] for site in SHOPS]
    assert np.abs(noise_scores(fit(sites, 12), statsmodels_fit(*sites))).max() < 4.5


@pytest.mark.slow
def test_repeated_rows_sorted_by_label_keep_honest_errors():
    frame = pd.concat(PATIENTS).assign(age=lambda rows: rows.age // 30, dose=lambda rows: np.sign(rows.dose))
    sites = [site for _, site in frame[["age", "dose", "y"]].groupby("y")]
    expected = statsmodels_fit(*sites)
    squares = np.concatenate([noise_scores(fit(sites, 6, seed), expected) for seed in range(8)]) ** 2
    assert squares.mean() < 1 + 4 * np.sqrt(2 / len(squares))


def test_a_site_lost_midway_leaves_the_fit_of_the_others():
    transport = transport_to([*PATIENTS, patients(8000, 3).assign(y=1)])
    ask = transport.ask

    def ask_then_lose(request):
        if transport.ledger.total().messages > 5000:
            transport.lost.add(2)
        return ask(request)

    transport.ask = ask_then_lose
    result = fit(None, 32, transport=transport)
    assert (result["converged"], result["rows"]) == (True, 16_000)
    assert np.abs(noise_scores(result, statsmodels_fit(*PATIENTS))).max() < 4.5


def test_a_two_valued_column_beside_its_product_with_a_year_is_not_held_by_the_prior():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"year": random.integers(2000, 2021, 20_000), "male": random.integers(0, 2, 20_000)})
    labels = random.logistic(size=len(frame)) < 0.1 * (frame.year - 2010) * frame.male
    frame = frame.assign(product=frame.year * frame.male, y=1 * labels)
    result, expected = fit([frame[::2], frame[1::2]], 16), statsmodels_fit(frame)
    assert np.abs(noise_scores(result, expected)).max() < 4.5
    assert by_name(result, "std_error")["product"] == pytest.approx(expected.bse["product"], rel=0.1)


def test_small_sites_answer_every_sum_within_their_floor():
    sites = {f"site-{rows}": MemoryShard(patients(rows, rows)) for rows in (33, 50, 81, 130, 2049)}
    result = fit(None, 32, transport=LocalTransport(sites, Policy(min_cell=3)))
    assert (result["converged"], result["rows"]) == (True, 2343)


def test_the_whitening_takes_under_a_byte_an_entry_and_whitens():
    features = (
        np.random.default_rng(0).normal(size=(500, 60))
        @ Design("gaussian", 60, 0.8).mixing.T
        * np.geomspace(1e-3, 1e3, 60)
    )
    hessian = features.T @ features
    sent = Whitening.of(hessian, np.arange(60), [])
    matrix = Whitening.read(sent.coded.copy()).matrix
    assert 8 * sent.coded.size < 8 * 60 * 61 / 2
    assert np.abs(np.linalg.eigvalsh(matrix.T @ hessian @ matrix) - 1).max() < 0.2


def test_far_messages_are_excused_only_in_the_final_weights(monkeypatch):
    sites = [patients(4000)]
    plain = fit(sites, 8)
    monkeypatch.setattr(WhitenedScores, "usual_share", lambda *_: 0.01)
    excused = fit(sites, 8)
    steps = [[entry["step"] for entry in result["history"]] for result in (plain, excused)]
    assert len(steps[0]) > 3 and steps[0][:-1] == steps[1][:-1]
    assert by_name(plain) != by_name(excused)


def test_sites_are_asked_for_one_correction_for_each_hessian_between_rounds():
    transport = transport_to(PATIENTS)
    fit(None, 8, transport=transport)
    asked = [request.state["query"] for request in transport.ledger.requests.values()]
    interim = asked[: len(asked) - asked[::-1].index("Scores")]
    assert 0 < interim.count("Correction") <= interim.count("Hessian") + 1 < interim.count("Scores") - 1
