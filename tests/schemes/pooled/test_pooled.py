"""The pooled scheme against statsmodels and scikit-learn on the same rows."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from statsmodels.discrete.discrete_model import Logit

import bitlogit
from bitlogit.api.sites import open_sites
from bitlogit.arrays import sigmoid
from bitlogit.data.designs import Design
from bitlogit.data.spec import TableSpec
from bitlogit.engine.job import Job
from bitlogit.engine.local import LocalTransport
from bitlogit.engine.run import run_job
from bitlogit.errors import ProtocolError
from bitlogit.protocol import Frame, Kind
from bitlogit.schemes import load_scheme, redundancy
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
    "one row from separation": (ROW[:, None] / 1.0, (ROW > 1500) | (ROW == 1498)),
}


@pytest.mark.parametrize("case", HARD_BUT_FINITE)
def test_a_finite_fit_is_found_with_no_false_alarm(case):
    features, labels = HARD_BUT_FINITE[case]
    assert_is_pooled_fit(bitlogit.fit(deal(features, labels)), features, labels)


@pytest.mark.parametrize("sites", [1, 256])
def test_any_number_of_sites_even_of_one_class(sites):
    order = np.argsort(LABELS)
    result = bitlogit.fit([(NORMAL[rows], LABELS[rows]) for rows in np.array_split(order, sites)])
    assert_is_pooled_fit(result, NORMAL, LABELS)


def test_a_large_table_starts_on_a_prefix_that_lacks_a_level(monkeypatch):
    monkeypatch.setattr(redundancy, "CHEAP_PRODUCTS", 1)
    generator, rows = np.random.default_rng(3), np.arange(60_000)
    features = np.column_stack([generator.standard_normal((len(rows), 3)), rows < 2])
    labels = np.where(rows < 2, rows, generator.random(len(rows)) < sigmoid(features[:, 0]))
    spans = []
    transport = Watched([(features[:-12], labels[:-12]), (features[-12:], labels[-12:])], spans.append)
    assert_is_pooled_fit(transport.fit(), features, labels)
    assert {len(request.spans[0]) for request in spans} == {2048, len(rows) - 12}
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
def test_separation_is_named_and_l2_mends_it(case):
    features, labels, names = SEPARATED[case]
    with pytest.raises(
        bitlogit.NotConvergedError, match=f"separation by {', '.join(names)}:.*`l2`"
    ) as raised:
        bitlogit.fit(deal(features, labels))
    result = raised.value.result
    assert result.raw["details"]["separated"] == names
    assert all(
        abs(entry.estimate) < 1000 and entry.std_error is None for entry in result.coefficients.values()
    )
    assert bitlogit.fit(deal(features, labels), l2=1).converged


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


def test_losing_a_site_in_any_round_gives_the_fit_of_the_others():
    sites, rounds = deal(beside(ROW % 3 * (ROW < 300) == 2), LABELS), []
    Watched(sites, rounds.append).fit()
    for last in range(len(rounds)):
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
