import math
from dataclasses import asdict

import numpy as np
import pytest

from bitlogit.bounds import information
from bitlogit.bounds.information import encoder_information
from bitlogit.bounds.lemmas import information_limit
from bitlogit.data.designs import Design
from bitlogit.engine.local import simulate
from bitlogit.experiments.rehearsal import measure_information
from bitlogit.protocol import Budget, Kind, Request
from bitlogit.schemes import Scheme
from bitlogit.schemes.grouped import Signs
from bitlogit.schemes.moment import SignedRow
from bounds.support import make_job


def kept_information(job):
    return measure_information(job.options, job.data, job.seed)


def measure(monkeypatch, encode, design, budget):
    """The information of a user's encoder at θ = 0."""
    monkeypatch.setattr(information, "load_scheme", lambda _: Scheme(None, lambda _: encode))
    return encoder_information(Request("own", budget, {0: range(10**4)}, 1), design, np.zeros(design.dim))


@pytest.mark.parametrize(("scheme", "bits"), [("grouped", 4), ("moment", 3)])
@pytest.mark.slow
def test_closed_form_enumeration_and_sampling_agree(monkeypatch, scheme, bits):
    design = Design("class-conditional", 6)
    job = make_job(scheme, design, bits, 10_000, signal=2)
    theta, closed = job.data.drawn_shards(0)[0].theta, kept_information(job)
    offsets = np.array([0])
    state = (Signs(offsets) if scheme == "grouped" else SignedRow(offsets, asdict(design))).state()
    request = Request(scheme, job.options.budget, {0: range(10_000)}, 1, state)
    enumerated = encoder_information(request, design, theta)
    monkeypatch.setattr(information, "ENUMERATED_DIM", 0)
    sampled = encoder_information(request, design, theta)

    assert "exact" in enumerated.method and "Monte Carlo" in sampled.method
    assert enumerated.trace == pytest.approx(closed.trace)
    assert abs(sampled.trace - closed.trace) < 4 * sampled.standard_error < 0.1 * closed.trace


def test_the_information_is_that_given_the_shared_randomness(monkeypatch):
    def masked_sign(block):
        agrees = (block.features[:, :1] > 0) == (block.labels[:, None] > 0)
        return agrees ^ block.stream().bits(agrees.shape)

    kept = measure(monkeypatch, masked_sign, Design("gaussian", 3), Budget(Kind.STRICT, 1))
    assert abs(kept.trace - 1 / (2 * math.pi)) < 4 * kept.standard_error < 0.01


def test_a_batchs_information_is_counted_for_each_row(monkeypatch):
    def sign_of_sum(block):
        return (block.features[:, 0] * (block.labels - 0.5)).reshape(-1, 8).sum(axis=1, keepdims=True) > 0

    kept = measure(monkeypatch, sign_of_sum, Design("gaussian", 3), Budget(Kind.BATCH, 1, 8))
    assert abs(kept.trace - 1 / (2 * math.pi)) < 4 * kept.standard_error < 0.01


def test_an_encoder_that_ignores_the_label_keeps_nothing(monkeypatch):
    kept = measure(
        monkeypatch, lambda block: block.features > 0, Design("laplace", 6), Budget(Kind.STRICT, 6)
    )
    assert abs(kept.trace) < 4 * kept.standard_error < 0.01


@pytest.mark.parametrize(("scheme", "bits"), [("moment", 2), ("score", 4)])
@pytest.mark.slow
def test_an_encoder_keeps_what_its_error_needs_and_no_more_than_the_lemmas_allow(scheme, bits):
    job = make_job(scheme, Design("gaussian", 12), bits, 40_000, signal=1)
    kept, needed = kept_information(job), 12**2 / (40_000 * simulate(job)["predicted"]["squared_error"])
    assert needed < kept.trace + 4 * kept.standard_error
    assert kept.trace < min(2 * needed, information_limit(job.data.design, job.options.budget))


def test_messages_too_long_to_repeat_get_a_floor_from_the_covariance():
    kept = kept_information(make_job("moment", Design("laplace", 8), 40, 20_000, signal=0))
    assert "at least" in kept.method
    assert kept.trace == pytest.approx(8 / 4, rel=0.02)
