"""The sender's one privacy mechanism, against hostile plans and extreme rows."""

import contextlib
import math

import numpy as np
import pytest

from bitlogit.errors import ProtocolError
from bitlogit.protocol import Block, Budget, Kind
from bitlogit.protocol.packing import from_bits
from bitlogit.quantisers.privacy import Favourites, message_chances, private_encoder
from bitlogit.schemes.score.learning.plan import Frame, Plan, Question, Subject
from bitlogit.schemes.score.learning.query import PlanQuery
from bitlogit.schemes.score.messages import Scores

DIM = 6


def extreme_rows(rng):
    """Ordinary, huge, tiny, zero, infinite and NaN rows, each with both labels, all under one ticket."""
    rows = rng.standard_normal((40, DIM)) * 10.0 ** rng.choice([0, 0, -30, 5, 37], (40, 1))
    rows[:20, 1:3] = rng.permutation(np.eye(3))[rng.integers(3, size=20), :2]
    rows[-4:] = np.array([0, np.inf, -np.inf, np.nan])[:, None]
    labels = np.repeat([0, 1], len(rows)).astype(np.float32)
    tickets = np.full(len(labels), rng.integers(2**40), np.uint64)
    return Block(np.tile(rows, (2, 1)).astype(np.float32), labels, 0, 0, int(rng.integers(2**62)), tickets)


def hostile_plan(rng, bits):
    """Any that parses: wild numbers, overlapping questions, named levels and stages."""

    def wild(*shape):
        return rng.standard_normal(shape) * 10.0 ** rng.choice([0, 0, 0, -20, 20, 35])

    named = (range(1, 3),) * int(rng.integers(2))
    coded, favoured = DIM - 3 * len(named), int(rng.choice([1, 1, 2, 5]))
    mixing = np.triu(wild(coded, coded)).clip(-6e4, 6e4)
    frame = Frame(named, wild(coded), wild(coded), mixing, wild(2 * len(named), coded))
    questions = []
    for _ in range(rng.integers(1, 4)):
        lengths = np.cumsum(rng.uniform(0.5, 1, rng.integers(1, 3))) * 10.0 ** rng.integers(-3, 4)
        width, factors = int(rng.integers(7, 9)), tuple(range(rng.integers(len(named) + 1)))
        axes, lots = favoured + rng.integers(4, size=len(lengths)), range(rng.choice([0, 0, 100]), 256)
        subject, stages = Subject(rng.integers(len(Subject))), int(bits >= 16)
        questions.append(Question(subject, factors, lots, 0, width, stages, lengths, axes))
    reach, ceiling = np.abs(wild(2)) + 1e-30
    plan = Plan(wild(DIM), frame, reach, ceiling, rng.uniform(0.01, 0.99), favoured, tuple(questions))
    return PlanQuery.from_bytes(plan.to_bytes())


def worst_ratio(chances):
    assert np.allclose(chances.sum(axis=1), 1)
    return (chances.max(axis=0) / chances.min(axis=0)).max()


@pytest.mark.parametrize("epsilon", [0.01, 1, 4, 20])
def test_no_plan_makes_a_message_more_than_e_to_the_epsilon_times_likelier(epsilon):
    rng, ratios = np.random.default_rng(1), []
    for bits in rng.choice([8, 10, 16], 40).tolist():
        budget = Budget(Kind.STRICT, bits, epsilon=epsilon)
        ratios.append(worst_ratio(message_chances(hostile_plan(rng, bits), budget, extreme_rows(rng))))
    assert max(ratios) <= math.exp(epsilon)
    assert max(ratios) == pytest.approx(math.exp(epsilon), rel=1e-3)  # so the rows did differ


def test_damaged_plans_are_refused_whole_or_stay_private():
    rng, budget, accepted = np.random.default_rng(2), Budget(Kind.STRICT, 8, epsilon=1), 0
    for _ in range(150):
        data = bytearray(hostile_plan(rng, 8).to_bytes())
        data[rng.integers(len(data))] = rng.integers(256)
        with contextlib.suppress(ProtocolError):
            query = PlanQuery.from_bytes(bytes(data))
            message_chances(query, budget, Block(np.zeros((1, DIM), np.float32), np.zeros(1), 0, 0, 0))
            accepted += 1
            try:  # whether a plan is refused must not depend on the row
                chances = message_chances(query, budget, extreme_rows(rng))
            except ProtocolError as error:
                pytest.fail(str(error))
            assert worst_ratio(chances) <= math.e
    assert 30 < accepted < 140


class Listing:
    """A query that names whatever favourites it likes."""

    def __init__(self, favourites):
        self._favourites = np.array(favourites)

    def favourites(self, budget):
        return Favourites(3, self._favourites.shape[1], lambda block: self._favourites)


def blank(rows):
    return Block(np.zeros((rows, 1), np.float32), np.zeros(rows, np.float32), 0, 0, 0)


def test_repeated_or_impossible_favourites_gain_nothing():
    query = Listing([[5, 5, 5], [-1, 2, 3], [1, 2, 8], [4, 6, 7]])
    assert worst_ratio(message_chances(query, Budget(Kind.STRICT, 3, epsilon=1), blank(4))) <= math.e


def test_messages_are_sent_with_the_stated_chances():
    """The draws cover a grid, so the shares are exact but for the grid's step."""
    lots, picks = np.meshgrid((np.arange(1000) + 0.5) / 1000, (np.arange(24) + 0.5) / 24)
    draws, budget = np.column_stack([lots.ravel(), picks.ravel()]), Budget(Kind.STRICT, 5, epsilon=1.5)
    query, block = Listing([[1, 4, 6]] * len(draws)), blank(len(draws))
    bits = private_encoder(query, budget, lambda shape: draws)(block)
    assert not bits[:, 3:].any()
    shares = np.bincount(from_bits(bits[:, :3])) / len(draws)
    assert shares == pytest.approx(message_chances(query, budget, block)[0], abs=1e-3)


def test_the_noise_owes_nothing_to_the_public_seed():
    encode = private_encoder(Listing([[1]] * 200), Budget(Kind.STRICT, 3, epsilon=0.5))
    assert not np.array_equal(encode(blank(200)), encode(blank(200)))


def test_a_query_that_names_no_favourites_is_refused():
    with pytest.raises(ProtocolError, match="ε-private"):
        private_encoder(object.__new__(Scores), Budget(Kind.STRICT, 8, epsilon=1))


def test_a_plan_wider_than_the_budget_is_refused():
    with pytest.raises(ProtocolError, match="past the budget"):
        private_encoder(hostile_plan(np.random.default_rng(0), 8), Budget(Kind.STRICT, 6, epsilon=1))
