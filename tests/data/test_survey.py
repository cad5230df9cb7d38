"""What the coordinator makes of lost sites and of nonsense, and what leaves a node under `reference`."""

import numpy as np
import pytest

from bitlogit.data.shard import MemoryShard
from bitlogit.data.wire import deflate, inflate
from bitlogit.engine.local import LocalTransport
from bitlogit.errors import InputError, ProtocolError
from bitlogit.protocol import Budget, Kind, Request
from data.support import assert_pooled_fit, fit, patients, save, transport_to, with_cell

A, B = patients(1500, seed=1), patients(1000, seed=2)


class Liar(MemoryShard):
    def __init__(self, question, path, value):
        super().__init__(B)
        self.question, self.path, self.value = question, path, value

    def survey(self, request, min_rows):
        answer = part = inflate(super().survey(request, min_rows))
        if request.state["question"] == self.question:
            if not self.path:
                return self.value
            for step in self.path[:-1]:
                part = part[step]
            part[self.path[-1]] = self.value
        return deflate(answer)


class Amnesiac(MemoryShard):
    def survey(self, request, min_rows):
        return MemoryShard(B).survey(request, min_rows)

    def open(self, request, site):
        return MemoryShard(B).open(request, site)


@pytest.mark.parametrize(
    "lie",
    [
        ("outline", (), b"\xff\xff"),
        ("outline", (), deflate({"rows": 5})),
        ("outline", (0,), -1),
        ("outline", (0,), 1e3),
        ("outline", (2, 0), None),
        ("outline", (3, 1), 10**6),
        ("outline", (4,), 99),
        ("contents", (), deflate([["0", "1"]])),
        ("contents", (0,), "01"),
        ("contents", (1,), float("nan")),
        ("contents", (1, 0), 10**9),
        ("contents", (1, 1), float("inf")),
        ("contents", (2, 0), 7),
    ],
)
def test_nonsense_from_a_site_is_its_fault(lie):
    with pytest.raises(ProtocolError, match="of b about its table is malformed"):
        fit(transport=LocalTransport({"a": MemoryShard(A), "b": Liar(*lie)}))


@pytest.mark.parametrize("state", [{}, {"layout": np.frombuffer(deflate({"reading": 1}), np.uint8)}])
def test_nonsense_from_the_coordinator_is_its_fault(state):
    with pytest.raises(ProtocolError, match="layout"):
        MemoryShard(A).survey(Request("", Budget(Kind.SURVEY), {0: range(0)}, 0, state), 10)


def test_a_node_needs_no_memory_of_earlier_requests():
    restarted = fit(transport=LocalTransport({"site-a": MemoryShard(A), "site-b": Amnesiac(B)}))
    assert restarted == fit(A, B)


@pytest.mark.parametrize("question", ["outline", "contents"])
def test_a_site_lost_in_the_survey_leaves_no_trace_in_the_model(question):
    transport = transport_to([B.assign(ward="annex"), A])
    ask = transport.ask

    def losing(request):
        transport.lost |= {0} if request.state.get("question") == question else set()
        return ask(request)

    transport.ask = losing
    result = fit(transport=transport)
    assert "site-a was lost" in result["warnings"][0]
    assert_pooled_fit(result, A)


def test_sites_may_spell_names_levels_and_labels_differently():
    shouting = B.assign(ward=B.ward.str.upper(), y=B.y.map({0: "No", 1: "Yes"})).rename(columns=str.title)
    assert_pooled_fit(fit(A, shouting), A, B)


def test_too_many_coefficients_are_refused():
    wide = A.assign(town=[f"t{row % 600}" for row in A.index], trade=[f"j{row % 500}" for row in A.index])
    with pytest.raises(InputError, match=r'limit is 1,024\. "town" takes 599'):
        fit(wide)


@pytest.fixture
def public(tmp_path):
    return {"scheme": "score", "reference": str(save(tmp_path, patients(4000, seed=3).drop(columns="y")))}


def test_with_a_reference_only_counts_and_messages_leave(public):
    transport, frames = transport_to([A.assign(name="secret"), with_cell(B, 0, "dose", None)]), []
    ask = transport.ask

    def recording(request):
        assert public["reference"] not in str(inflate(request.state["layout"].tobytes()))
        for frame in ask(request):
            frames.append((request.budget.kind, frame))
            yield frame

    transport.ask = recording
    result = fit(transport=transport, **public)
    others = [inflate(frame.payload) for kind, frame in frames if kind is not Kind.STRICT]
    assert others == [[1500, 0, 0], [999, 1, 0]]
    assert result["uplink"]["message_bits"] == 32 * 2499
    assert_pooled_fit(result, A, B[1:])


def test_rows_with_a_level_that_the_reference_lacks_are_dropped_aloud(public):
    result = fit(A, B.assign(ward=B.ward.mask(B.index < 50, "annex")), **public)
    assert result["sites"][1]["dropped"] == 50
    assert "site-b drops 50 rows that have a level which the reference lacks" in result["warnings"][0]
    assert "annex" not in str(result)
    assert_pooled_fit(result, A, B[50:])


def test_a_column_is_not_dropped_for_being_constant_in_the_reference_alone(tmp_path):
    path = save(tmp_path, patients(seed=3).assign(dose=0.0))
    with pytest.raises(InputError, match='"dose" takes other values than the only one'):
        fit(A, B, scheme="score", reference=str(path))


@pytest.mark.parametrize(
    ("site", "message"),
    [
        (with_cell(B, 4, "age", "secret"), 'Row 4 .* "age" has a value'),
        (B.assign(age="secret"), 'Row 0 .* "age" has a value'),
        (B.rename(columns={"age": "secret"}), 'no column "age"'),
        (with_cell(B, 4, "y", "secret"), "has 3 values"),
        (B.assign(y=B.y.map({0: "open", 1: "secret"})), "Pass `positive`"),
        (B.assign(age=B.age * 1e40), "out of all proportion"),
    ],
)
def test_refusals_under_a_reference_give_no_value_away(public, site, message):
    with pytest.raises(InputError, match=message) as refusal:
        fit(A, site, **public)
    assert "secret" not in str(refusal.value)
