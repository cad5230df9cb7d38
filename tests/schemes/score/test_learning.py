"""`score` from messages alone: under a schema, a reference or an unknown law, and under local privacy."""

import re

import numpy as np
import pytest
import statsmodels.api as sm

import bitlogit
from bitlogit.arrays import sigmoid
from bitlogit.data.designs import Design
from bitlogit.data.shard import MemoryShard
from bitlogit.data.spec import TableSpec
from bitlogit.engine.job import Job
from bitlogit.engine.local import LocalTransport
from bitlogit.engine.run import run_job
from bitlogit.errors import InputError
from bitlogit.protocol import Block, Budget, Frame, Kind, Messages
from bitlogit.quantisers import privacy
from bitlogit.schemes.options import Options
from bitlogit.schemes.score.learning.channel import write_plan
from bitlogit.schemes.score.learning.codes import choose_codes
from bitlogit.schemes.score.learning.hessian import whitening_frame
from bitlogit.schemes.score.learning.prediction import predict
from bitlogit.schemes.score.learning.rounds import Tally
from bitlogit.schemes.score.privacy import privunit_cap

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:.*rows are incomplete")

WARDS = list("ABCDEFGH")
SCHEMA = f"""
label = "y"
classes = ["0", "1"]
[columns]
year = {{ range = [0, 10000] }}
dose = {{ range = [0, 1e6] }}
twin = {{ range = [-50, 50] }}
ward = {{ levels = {WARDS} }}
"""


@pytest.fixture(autouse=True)
def seeded_noise(monkeypatch):
    monkeypatch.setattr(privacy, "private_uniforms", np.random.default_rng(0).random)


def table(rows, seed=0):
    """Its ranges are up to 10⁵ times its spreads, two columns are alike, and the wards are uneven."""
    rng = np.random.default_rng(seed)
    year, dose = rng.standard_normal(rows), rng.exponential(size=rows)
    twin, ward = year + 0.3 * rng.standard_normal(rows), rng.geometric(0.3, rows) % len(WARDS)
    labels = rng.random(rows) < sigmoid(year - 0.5 * twin + 0.7 * dose - 0.2 * ward - 1)
    return {
        "year": 2000 + 5 * year,
        "dose": 3 * dose,
        "twin": twin,
        "ward": np.array(WARDS)[ward],
        "y": 1 * labels,
    }


def pooled_fit(columns, names):
    features = [
        columns["ward"] == name[5:] if name.startswith("ward=") else columns[name] for name in names[1:]
    ]
    return sm.Logit(columns["y"], sm.add_constant(np.column_stack(features).astype(float))).fit(disp=0).params


def noise_scores(result, columns):
    """How far each estimate is from the pooled fit, in its quantisation errors."""
    estimates, errors, names = (
        [entry[key] for entry in result["coefficients"]] for key in ("estimate", "quantisation_error", "name")
    )
    return (estimates - pooled_fit(columns, names)) / errors


def assert_standard(scores):
    """Their mean square is 1, to within four of its standard errors. Half count, as they are correlated."""
    squares = np.concatenate(scores) ** 2
    assert abs(np.log(squares.mean())) < 4 * np.sqrt(2 / (len(squares) / 2))


def run(columns, options, schema=SCHEMA, seed=0, transport=LocalTransport):
    return run_job(Job(options, TableSpec(schema=schema), seed), transport({"a": MemoryShard(columns)}))


@pytest.mark.parametrize(("bits", "epsilon"), [(3, None), (8, None), (24, None), (8, 2.0)])
def test_answers_are_unbiased_for_a_row_that_repeats(bits, epsilon):
    codes, rows = choose_codes(4, (), bits, epsilon), 30_000
    row, theta, budget = (
        np.array([1, -2, 0.5, 3]),
        np.array([0.3, 0.1, 0, 0.2]),
        Budget(Kind.STRICT, bits, 1, epsilon),
    )
    block, chance = Block(np.tile(row, (rows, 1)), np.zeros(rows), 0, 0, seed=5), sigmoid(row @ theta)
    for code in (*codes.scores, *codes.hessian):
        query = write_plan(theta, whitening_frame(np.eye(4), False), [code], [range(256)], [code.top])
        encode = privacy.private_encoder(query, budget) if epsilon else query.encoder(budget)
        tally = Tally(code, query.plan, query.plan.questions[0])
        tally.add(query.plan, Messages(encode(block), rows, 0, 0, seed=5))
        heard, wanted = (tally.sums[0], -chance * row)
        if not code.subject.uses_label:
            heard, wanted = tally.outer(), chance * (1 - chance) * np.outer(row, row)
        # Rows that share a codebook share a little of its error, so allow them twice the variance.
        assert np.linalg.norm(heard / rows - wanted) < 2.5 * np.sqrt(2 * tally.energies.sum()) / rows


@pytest.mark.slow
def test_a_schema_fit_has_honest_errors_and_sends_no_summary():
    scores = []
    for seed, bits in enumerate([8, 16, 32]):
        result = run(columns := table(30_000, seed), Options("score", bits), seed=seed)
        assert result["converged"] and result["uplink"]["summary_bits"] == 0
        assert result["uplink"]["message_bits"] == 30_000 * bits
        scores.append(noise_scores(result, columns))
    assert_standard(scores)


def test_a_schema_of_levels_alone_is_fitted():
    schema = re.sub(r".*range.*\n", "", SCHEMA)
    result = run(columns := table(10_000), Options("score", 8), schema)
    assert result["converged"] and np.abs(noise_scores(result, columns)).max() < 4


def test_changing_one_row_changes_only_its_message_in_its_round():
    def rounds(columns):
        class Recording(LocalTransport):
            def ask(self, request):
                frames = list(super().ask(request))
                heard.append(b"".join(frame.payload for frame in frames))
                return iter(frames)

        heard = []
        run(columns, Options("score", 8), transport=Recording)
        return heard

    columns = table(6000)
    before, changed = rounds(columns), 0
    for row, (name, value) in enumerate(
        [("dose", 900), ("dose", np.nan), ("ward", "Z"), ("twin", 1e9), ("y", 7)]
    ):
        cells = columns[name].copy()
        cells[row] = value
        first = next(
            ((a, b) for a, b in zip(before, rounds(columns | {name: cells}), strict=True) if a != b), None
        )
        if first:  # later plans follow from this message, so later rounds may differ
            assert sum(a != b for a, b in zip(*first, strict=True)) == 1 and first[0] is not before[0]
            changed += 1
    assert changed >= 2  # many rows say "zero" either way


@pytest.mark.slow
def test_a_reference_that_is_too_wide_costs_no_honesty():
    scores = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        columns = dict(zip("uvw", rng.standard_normal((3, 20_000)), strict=True))
        public = {name: 1.5 * rng.standard_normal(2000) for name in columns}
        columns["y"] = 1 * (rng.random(20_000) < sigmoid(columns["u"] - columns["v"]))
        job = Job(Options("score", 8), TableSpec("y", reference=MemoryShard(public).tabular), seed)
        scores.append(noise_scores(run_job(job, LocalTransport({"a": MemoryShard(columns)})), columns))
    assert_standard(scores)


def test_too_few_rows_fail_with_a_number_that_does():
    result = run(table(600), Options("score", 8))
    assert not result["converged"]
    rows = int(re.search(r"about ([\d,]+) rows", result["reason"])[1].replace(",", ""))
    assert rows < 40_000 and run(table(rows), Options("score", 8))["converged"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"twin": lambda columns: columns["dose"] / 10}, '"dose", "twin", or none'),
        ({"year": lambda columns: -columns["year"]}, "outside the schema"),
        ({"y": lambda columns: 1 * (columns["twin"] > 0)}, "didn't settle"),
    ],
)
@pytest.mark.slow
def test_a_table_that_has_no_fit_fails_with_the_cause(change, cause):
    columns = table(30_000)
    result = run(columns | {name: make(columns) for name, make in change.items()}, Options("score", 16))
    assert not result["converged"] and cause in result["reason"]


@pytest.mark.parametrize("octet", [None, 255, 254])
@pytest.mark.slow
def test_junk_messages_end_in_a_failure_and_not_an_exception(octet):
    class Junk(LocalTransport):
        def ask(self, request):
            for frame in super().ask(request):
                size = len(frame.payload)
                junk = bytes([octet] * size) if octet else np.random.default_rng(size).bytes(size)
                yield Frame(frame.site, frame.index, frame.bits, junk) if request.budget.bits else frame

    assert not run(table(12_000), Options("score", 8), transport=Junk)["converged"]


@pytest.mark.parametrize("settings", [{"unknown_law": True}, {"epsilon": 3.0}], ids=str)
@pytest.mark.slow
def test_synthetic_runs_have_their_stated_and_predicted_errors(settings):
    scores, ratios = [], []
    for seed, name in enumerate(["gaussian", "laplace", "uniform", "class-conditional"]):
        result = bitlogit.simulate(name, dim=8, rows=40_000, signal=1.5, bits=8, seed=seed, **settings).raw
        theta, errors = (
            np.array(result["truth"]["theta"]),
            [entry["std_error"] for entry in result["coefficients"]],
        )
        scores.append(([entry["estimate"] for entry in result["coefficients"]] - theta) / errors)
        predicted = predict(Options("score", 8, **settings), Design(name, 8), theta, 40_000)
        ratios.append(np.sum(np.square(errors)) / np.trace(predicted))
    assert_standard(scores)
    assert 0.75 < min(ratios) <= max(ratios) < 1.33


@pytest.mark.slow
def test_a_private_fit_of_a_table_has_honest_errors():
    schema = re.sub(r"ward.*\n", "", SCHEMA)
    results = [
        (run(columns := table(60_000, seed), Options("score", 8, epsilon=6), schema), columns)
        for seed in range(4)
    ]
    assert all(result["converged"] and result["uplink"]["summary_bits"] == 0 for result, _ in results)
    assert_standard([noise_scores(*pair) for pair in results])


@pytest.mark.parametrize(("epsilon", "energy"), [(1, 6.29), (2, 1.61), (4, 0.44), (8, 0.14)])
def test_privunit_has_its_known_variance(epsilon, energy):
    assert privunit_cap(64, epsilon)[2] ** -2 / 64 == pytest.approx(energy, abs=0.006)


@pytest.mark.parametrize(
    "options", [{"bits": 1}, {"bits": 8, "average": True}, {"bits": 8, "quantiser": "eden"}]
)
def test_budgets_that_a_plan_cannot_keep_are_refused(options):
    with pytest.raises(InputError, match="its own message"):
        bitlogit.fit([table(100)], schema=SCHEMA, **options)
