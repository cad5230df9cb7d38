"""The pooled scheme against statsmodels and scikit-learn on the same rows."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from statsmodels.discrete.discrete_model import Logit

import bitlogit
from benchmarks.hard_tables_data import draw_table
from bitlogit.api.sites import open_sites
from bitlogit.arrays import sigmoid
from bitlogit.data.designs import Design
from bitlogit.data.spec import TableSpec
from bitlogit.engine.job import Job
from bitlogit.engine.local import LocalTransport
from bitlogit.engine.run import run_job
from bitlogit.errors import ProtocolError
from bitlogit.protocol import Frame, Kind
from bitlogit.schemes import first_look, load_scheme
from bitlogit.schemes.options import Options

ROWS = 3000
ROW = np.arange(ROWS)
NORMAL = np.random.default_rng(0).standard_normal((ROWS, 4))
NOISE, CHANCE = np.random.default_rng(1).standard_normal(ROWS), np.random.default_rng(2).random(ROWS)
LOGITS = NORMAL @ [1, -1, 0.5, 0]
LABELS = sigmoid(LOGITS) > CHANCE
THIRD = ROW < ROWS // 3


def beside(*columns):
    return np.column_stack([NORMAL, *columns])


def deal(features, labels, sites=3):
    return [(features[site::sites], labels[site::sites]) for site in range(sites)]


def assert_is_pooled_fit(result, features, labels):
    """statsmodels is given well-scaled columns, since it can't fit some of these as they stand."""
    centres, scales = np.median(features, axis=0), features.std(axis=0)
    matrix = np.column_stack([np.ones(len(labels)), (features - centres) / scales])
    with np.errstate(over="ignore"):
        exact = Logit(labels.astype(float), matrix).fit(disp=0, maxiter=200)
    back = np.diag([1, *1 / scales])
    back[0, 1:] = -centres / scales
    errors = np.sqrt(np.diag(back @ exact.cov_params() @ back.T))
    fitted = [entry for entry in result.coefficients.values() if entry.estimate is not None]
    assert np.abs(([entry.estimate for entry in fitted] - back @ exact.params) / errors).max() < 0.01
    assert np.abs([entry.std_error for entry in fitted] / errors - 1).max() < 0.01


HARD_BUT_FINITE = {
    "plain": (NORMAL, LABELS),
    "correlation 0.99999": (beside(NORMAL[:, 0] + 0.0045 * NOISE), LABELS),
    "a year and a huge scale": (beside(2012 + ROW % 3, 1e9 * NOISE), LABELS),
    "logits in the hundreds": (NORMAL, sigmoid(50 * LOGITS) > CHANCE),
    "rare events": (NORMAL, sigmoid(LOGITS - 6) > CHANCE),
    "an outlier that agrees": (beside(np.where(ROW, LOGITS + NOISE, 1e6)), LABELS | (ROW == 0)),
    "an outlier that disagrees": (beside(np.where(ROW, LOGITS + NOISE, 1e6)), LABELS & (ROW != 0)),
    "levels of two rows": (
        beside(*(level == ROW // 2 for level in range(8))),
        np.where(ROW < 16, ROW % 2, LABELS),
    ),
    "one positive in a large level": (beside(THIRD), LABELS & ~THIRD | (ROW == 5)),
    "one row from separation": (ROW[:, None] / 7, (ROW > 1500) | (ROW == 1498)),
}


@pytest.mark.parametrize("case", HARD_BUT_FINITE)
@pytest.mark.slow
def test_a_finite_fit_is_found_with_no_false_alarm(case):
    features, labels = HARD_BUT_FINITE[case]
    assert_is_pooled_fit(bitlogit.fit(deal(features, labels)), features, labels)


@pytest.mark.parametrize("sites", [1, 40])
@pytest.mark.slow
def test_any_number_of_sites_even_of_one_class(sites):
    order = np.argsort(LABELS)
    result = bitlogit.fit([(NORMAL[rows], LABELS[rows]) for rows in np.array_split(order, sites)])
    assert_is_pooled_fit(result, NORMAL, LABELS)


def test_a_large_table_starts_on_a_prefix_that_lacks_a_level(monkeypatch):
    monkeypatch.setattr(first_look, "CHEAP_PRODUCTS", 1)
    generator, rows = np.random.default_rng(3), np.arange(60_000)
    features = np.column_stack([generator.standard_normal((len(rows), 3)), rows < 2])
    labels = np.where(rows < 2, rows, generator.random(len(rows)) < sigmoid(features[:, 0]))
    spans = []
    transport = Watched([(features[:-12], labels[:-12]), (features[-12:], labels[-12:])], spans.append)
    assert_is_pooled_fit(transport.fit(), features, labels)
    assert {len(request.spans[0]) for request in spans[:-1]} == {2048, len(rows) - 12}
    assert {len(request.spans[1]) for request in spans} == {12}


SEPARATED = {
    "by a threshold": (NORMAL, NORMAL[:, 1] > 0.3, ["x2"]),
    "by a sum": (NORMAL, NORMAL[:, 1] + NORMAL[:, 3] > 0, ["x2", "x4"]),
    "by a copy of the label": (beside(LABELS), LABELS, ["x5"]),
    "a large level": (beside(THIRD), LABELS & ~THIRD, ["x5"]),
    "the baseline": (beside(~THIRD), LABELS & ~THIRD, ["x5"]),
    "two single rows": (beside(ROW == 7, ROW == 9), LABELS, ["x5", "x6"]),
    "all but ties": (beside(ROW % 7), np.where(ROW % 7 == 4, LABELS, ROW % 7 > 4), ["x5"]),
}


@pytest.mark.parametrize("case", SEPARATED)
@pytest.mark.slow
def test_separation_is_named_and_l2_mends_it(case):
    features, labels, names = SEPARATED[case]
    with pytest.raises(
        bitlogit.NotConvergedError, match=f"separation by {', '.join(names)}:.*`l2=1`"
    ) as raised:
        bitlogit.fit(deal(features, labels))
    result = raised.value.result
    assert result.raw["details"]["separated"] == names
    assert all(abs(entry.estimate) < 1000 for entry in result.coefficients.values())
    assert all(result.coefficients[name].std_error is None for name in names)
    assert bitlogit.fit(deal(features, labels), l2=1).converged


@pytest.mark.parametrize("level", ["a", "c"])
def test_the_other_coefficients_keep_their_errors_beside_a_separated_level(level):
    levels = np.array(["a", "b", "c"])[ROW // 1000]
    table = {"u": NORMAL[:, 0], "v": NORMAL[:, 1], "level": levels, "label": LABELS & (levels != level)}
    with pytest.raises(bitlogit.NotConvergedError, match="other estimates and their errors hold") as raised:
        bitlogit.fit([{name: column[site::2] for name, column in table.items()} for site in range(2)])
    rest = np.column_stack([NORMAL[:, :2], ROW**0, levels == "b"])[levels != level]
    exact, result = Logit(1.0 * LABELS[levels != level], rest).fit(disp=0), raised.value.result
    for name, value, error in zip("uv", exact.params, exact.bse, strict=False):
        assert result.coefficients[name].estimate == pytest.approx(value, abs=0.01 * error)
        assert result.coefficients[name].std_error == pytest.approx(error, rel=0.01)
    assert result.coefficients["level=c"].std_error is None
    assert result.raw["log_likelihood"] == pytest.approx(exact.llf, abs=0.01)


@pytest.mark.parametrize("robust", [False, True])
def test_a_baseline_site_without_events_is_separation(robust):
    sites = [{"u": NORMAL[site:900:3, 0], "y": LABELS[site:900:3] & (site > 0)} for site in range(3)]
    with pytest.raises(bitlogit.NotConvergedError, match="separation by"):
        bitlogit.fit(sites, formula="y ~ u + site", robust=robust)


@pytest.mark.parametrize("far", [99_999_999, 1e12])
def test_one_row_far_in_two_columns_makes_neither_redundant(far):
    features, agrees = NORMAL.copy(), LABELS | (ROW == 7)
    features[7, [0, 2]] = far
    assert_is_pooled_fit(bitlogit.fit(deal(features, agrees)), features[ROW != 7], LABELS[ROW != 7])


@pytest.mark.parametrize("l2", [0, 1e-9])
@pytest.mark.parametrize("far", [99_999_999, 1e30])
def test_far_values_in_one_class_are_no_separation(far, l2):
    coded = ~LABELS & (ROW < 600)
    features = NORMAL - far * np.outer(coded, [1, 0, 0, 0])
    assert_is_pooled_fit(bitlogit.fit(deal(features, LABELS), l2=l2), NORMAL[~coded], LABELS[~coded])


@pytest.mark.parametrize("far", [1e8, 1e14])
def test_a_far_value_that_disagrees_holds_its_coefficient_at_zero(far):
    """The row's residual times its value must balance the others' score, which fixes its weight too."""
    features, labels = NORMAL.copy(), LABELS & (ROW != 0)
    features[0, 0] = far
    rest = Logit(1.0 * labels[1:], np.column_stack([ROW**0, NORMAL[:, 1:]])[1:]).fit(disp=0)
    residual = rest.resid_response @ NORMAL[1:, 0] / far
    fitted = bitlogit.fit(deal(features, labels)).coefficients
    assert fitted["x1"].std_error == pytest.approx(1 / far / np.sqrt(residual), rel=0.01)
    assert fitted["x2"].estimate == pytest.approx(rest.params[1], abs=0.01 * rest.bse[1])


def test_powers_of_a_year_are_all_kept():
    years, powers = ROW % 21 - 10.0, np.arange(1, 5)
    labels = sigmoid(np.sin(years / 4)) > CHANCE
    exact = Logit(1.0 * labels, years[:, None] ** np.arange(5)).fit(disp=0)
    result = bitlogit.fit(deal((2010 + years[:, None]) ** powers, labels, sites=2))
    assert result.coefficients["x4"].estimate == pytest.approx(exact.params[4], abs=0.01 * exact.bse[4])
    assert result.coefficients["x4"].std_error == pytest.approx(exact.bse[4], rel=0.01)


def test_a_sum_of_columns_with_large_offsets_is_redundant_in_spite_of_its_rounding():
    features = beside(1e9 + NOISE, 1e9 + NOISE + NORMAL[:, 0])
    with pytest.warns(UserWarning, match='"x6" is redundant'):
        assert_is_pooled_fit(bitlogit.fit(deal(features, LABELS)), features[:, :5], LABELS)


def test_a_level_whose_rows_are_certain_of_both_labels_is_not_separated():
    features, labels = beside(ROW < 2), np.where(ROW < 2, ROW, LABELS)
    features[:2, 0] = -500, 500
    with pytest.warns(UserWarning, match="say nothing of x5"):
        fitted = bitlogit.fit(deal(features, labels)).coefficients
    exact = Logit(labels[2:], beside(ROW**0)[2:]).fit(disp=0)
    assert fitted["x5"].std_error is None
    assert fitted["x1"].estimate == pytest.approx(exact.params[0], abs=0.01 * exact.bse[0])


@pytest.mark.parametrize("seed", range(4))
def test_a_two_by_two_table_gives_its_log_odds_ratio_to_three_decimals(seed):
    exposed, labels = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], [24, 12 + seed, 12, 24], axis=1)
    entry = bitlogit.fit(deal(exposed[:, None], labels), seed=seed, allow_copies=True).coefficients["x1"]
    assert entry.estimate == pytest.approx(np.log(48 / (12 + seed)), abs=5e-4)
    assert entry.std_error == pytest.approx(np.sqrt(1 / 6 + 1 / (12 + seed)), abs=5e-4)


def test_a_finer_tolerance_is_met():
    exact = Logit(1.0 * LABELS, np.column_stack([ROW**0, NORMAL])).fit(disp=0, tol=1e-13)
    fitted = bitlogit.fit(deal(NORMAL, LABELS), parameters={"tolerance": 1e-9}).coefficients.values()
    assert np.abs(([entry.estimate for entry in fitted] - exact.params) / exact.bse).max() < 1e-9


def test_even_a_minute_penalty_mends_separation():
    features, labels, _ = SEPARATED["all but ties"]
    assert bitlogit.fit([(features[:300] * 1e7, labels[:300])], l2=1e-3).converged


def test_redundant_columns_are_left_out():
    features = beside(NORMAL[:, 1], 0 * ROW + 7, NOISE, NORMAL[:, 0] - 3 * NOISE + 1)
    with pytest.warns(UserWarning, match="is redundant"):
        result = bitlogit.fit(deal(features, LABELS))
    assert [name for name, entry in result.coefficients.items() if entry.estimate is None] == [
        "x5",
        "x6",
        "x8",
    ]
    assert_is_pooled_fit(result, beside(NOISE), LABELS)


@pytest.mark.parametrize("l2", [0.01, 1, 1000])
def test_l2_is_the_inverse_of_scikit_learns_c(l2):
    features, labels = beside(THIRD, THIRD, 30 * NOISE + 100), LABELS & ~THIRD
    exact = LogisticRegression(C=1 / l2, solver="newton-cholesky", tol=1e-12).fit(features, labels)
    fitted = bitlogit.fit(deal(features, labels), l2=l2).coefficients.values()
    for entry, value in zip(fitted, [*exact.intercept_, *exact.coef_[0]], strict=True):
        assert abs(entry.estimate - value) < 0.01 * entry.std_error


def test_the_penalised_optimum_is_that_of_statsmodels():
    from statsmodels.genmod import families, generalized_linear_model

    matrix = np.column_stack([np.ones(ROWS), NORMAL])
    model = generalized_linear_model.GLM(LABELS.astype(float), matrix, families.Binomial())
    exact = model.fit_regularized(alpha=np.array([0, 50, 50, 50, 50]) / ROWS, L1_wt=0).params
    fitted = bitlogit.fit(deal(NORMAL, LABELS), l2=50).coefficients.values()
    for entry, value in zip(fitted, exact, strict=True):
        assert abs(entry.estimate - value) < 0.01 * entry.std_error


def test_it_sends_a_tenth_of_what_float64_newton_would():
    generator, dim, sites, newton_rounds = np.random.default_rng(4), 40, 3, 5
    features = generator.standard_normal((9000, dim - 1))
    labels = generator.random(9000) < sigmoid(features[:, :4].sum(axis=1))
    traffic = bitlogit.fit(deal(features, labels, sites)).traffic
    assert traffic.message_bits + traffic.summary_bits < 64 * dim * (dim + 3) / 2 * sites * newton_rounds / 10


def test_the_predicted_error_is_the_measured_one():
    design, rows, ratios = Design("gaussian", 12, 0.5), 2000, []
    for seed in range(25):
        result = bitlogit.simulate(
            "gaussian", dim=12, correlation=0.5, signal=1, rows=rows, scheme="pooled", workers=1, seed=seed
        )
        truth = np.array(result.raw["truth"]["theta"])
        error = [entry.estimate for entry in result.coefficients.values()] - truth
        predicted = load_scheme("pooled").predict(Options("pooled"), design, truth, rows)
        ratios.append(error @ np.linalg.solve(predicted, error) / design.dim)
    assert abs(np.mean(ratios) - 1) < 3.5 * np.sqrt(2 / design.dim / len(ratios))


class Watched(LocalTransport):
    """Shows each request after the survey to `watch`, and passes each of its frames through `spoil`."""

    def __init__(self, sites, watch=id, spoil=lambda frame: frame):
        super().__init__(open_sites(sites, "label"))
        self._watch, self._spoil = watch, spoil

    def ask(self, request):
        if request.budget.kind is Kind.SURVEY:
            return super().ask(request)
        self._watch(request)
        return map(self._spoil, super().ask(request))

    def fit(self):
        return bitlogit.FitResult(run_job(Job(Options("pooled"), TableSpec("label")), self))


@pytest.mark.slow
def test_losing_a_site_in_any_round_gives_the_fit_of_the_others():
    sites, rounds = deal(beside(ROW % 3 * (ROW < 300) == 2), LABELS), []
    Watched(sites, rounds.append).fit()
    for last in range(len(rounds) - 1):  # the very last only asks for the sites' own estimates
        left = iter(range(last, -100, -1))
        transport = Watched(sites)
        transport._watch = lambda _, transport=transport, left=left: next(left) or transport.lost.add(2)
        result = transport.fit()
        assert result.rows == 2000
        assert result.coefficients["x5"].estimate is None  # only the lost site had that level
        assert_is_pooled_fit(result, NORMAL[ROW % 3 < 2], LABELS[ROW % 3 < 2])


def test_an_unreadable_answer_names_its_site():
    def cut(frame):
        return Frame(1, 0, frame.bits - 8, frame.payload[:-1]) if frame.site == 1 else frame

    with pytest.raises(ProtocolError, match=r"site-2: .*too short"):
        Watched(deal(NORMAL, LABELS), spoil=cut).fit()


@pytest.mark.parametrize(("number", "names"), [(70432, ["x7=b", "x7=e", "x7=g"]), (70969, ["x7=h"])])
@pytest.mark.slow
def test_separation_is_named_beside_a_coefficient_that_only_far_rows_hold_in_place(number, names):
    with pytest.raises(bitlogit.NotConvergedError) as caught:
        bitlogit.fit(draw_table(number).sites(), as_is="*")
    assert caught.value.result.raw["details"]["separated"] == names
