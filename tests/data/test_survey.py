"""What the coordinator makes of lost sites and of nonsense, and what leaves a node in the survey."""

import zlib
from dataclasses import replace

import numpy as np
import pytest
from msgspec import msgpack

from bitlogit.data.readers.memory import TableInMemory
from bitlogit.data.wire import encode
from bitlogit.errors import InputError, ProtocolError
from bitlogit.protocol import Kind
from data.support import assert_pooled_fit, fit, patients, save, shard_of, surveyed, transport_to, with_cell

A, B = patients(1500, seed=1), patients(1000, seed=2)


def inflate(payload):
    return zlib.decompress(payload, -15)


def tapped(transport, tap):
    """`tap` sees each request and frame, and gives the frame that goes on."""
    ask = transport.ask

    def tapping(request):
        for frame in ask(request):
            frame = tap(request, frame)
            request.check(frame)
            yield frame

    transport.ask = tapping
    return transport


def recorded(transport):
    exchanges = []
    tapped(transport, lambda request, frame: exchanges.append((request, frame)) or frame)
    return exchanges


@pytest.mark.parametrize(
    ("site", "query", "path", "lie"),
    [
        (1, "OutlineQuery", (), b"\xff\xff"),
        (1, "OutlineQuery", (), encode({"rows": 5})),
        (1, "OutlineQuery", (0,), -1),
        (1, "OutlineQuery", (0,), 1e3),
        (1, "OutlineQuery", (1,), "age\nAge\ncost\nward"),
        (1, "OutlineQuery", (2, 1), 10**6),
        (1, "OutlineQuery", (4,), {99: 1}),
        (1, "ContentsQuery", (), encode([["0", "1"]])),
        (1, "ContentsQuery", (0,), "01"),
        (1, "ContentsQuery", (1, 0), float("nan")),
        (1, "ContentsQuery", (1, 0), None),
        (1, "ContentsQuery", (1, 0, 1), 10**9),
        (1, "ContentsQuery", (1, 3), "east"),
        (1, "ContentsQuery", (3,), 7),
        (0, "ContentsQuery", (1, 3), None),
        (0, "ContentsQuery", (4,), "age\ncost\ndose\nother"),
    ],
)
def test_nonsense_from_a_site_is_its_fault(site, query, path, lie):
    def lying(request, frame):
        if frame.site != site or request.state.get("query") != query:
            return frame
        answer = part = msgpack.decode(inflate(frame.payload))
        for step in path[:-1]:
            part = part[step]
        if path:
            part[path[-1]] = lie
        payload = encode(answer) if path else lie
        return replace(frame, payload=payload, bits=8 * len(payload))

    with pytest.raises(ProtocolError, match=f"of site-{'ab'[site]} about its table is malformed"):
        fit(transport=tapped(transport_to([with_cell(site, 0, "age", None) for site in (A, B)]), lying))


def as_state(value):
    return np.frombuffer(encode(value), np.uint8)


@pytest.mark.parametrize(
    "selection",
    [
        {"label": 1},
        {"label": "y", "code": "import os"},
        {"label": "y", "formula": {"expressions": [], "terms": [[0]]}},
        *(
            {
                "label": "y",
                "formula": {"expressions": [{"name": "", "column": "age", "steps": steps}], "terms": [[0]]},
            }
            for steps in (
                [{"kind": "exp"}],
                [{"kind": "power", "number": 50}],
                [{"kind": "add", "number": -57.1}, {"kind": "power", "number": -2}],
            )
        ),
    ],
)
def test_a_node_takes_only_the_listed_transforms(selection):
    with pytest.raises(ProtocolError, match="selection of columns is malformed"):
        shard_of(A).sample({"selection": as_state(selection)})


@pytest.mark.parametrize(
    "settings",
    [
        [[0]],
        [[0], [0]],
        [[1], [0]],
        [[0, "", -1], [1]],
        [[0, "", 1, 0, 0, "", [1.0, 2.0, 3.0]], [1]],
        [[0], [1, "a"]],
        [[0], [1, "", 1, 0, 57.1]],
    ],
)
def test_a_model_can_add_nothing_to_the_selection(settings):
    survey, matrix = surveyed(A, formula="y ~ age + log(cost)")
    with pytest.raises(ProtocolError, match="model is malformed"):
        shard_of(A).matrix({**survey.state, "model": as_state(settings)}, matrix.sample)


def test_a_node_needs_no_memory_of_earlier_requests():
    shards = []

    def forgetting(request, frame):
        for shard in shards:
            shard.forget()
        return frame

    transport = tapped(transport_to([A, B]), forgetting)
    shards += [responder.shard for responder in transport._responders]
    assert fit(transport=transport) == fit(A, B)


@pytest.mark.parametrize("lost", [0, 1])
@pytest.mark.parametrize("query", ["OutlineQuery", "ContentsQuery"])
def test_a_site_lost_in_the_survey_leaves_no_trace_in_the_model(query, lost):
    transport = transport_to([B.assign(ward="annex"), A][:: -1 if lost else 1])
    ask = transport.ask

    def losing(request):
        transport.lost |= {lost} if request.state.get("query") == query else set()
        return ask(request)

    transport.ask = losing
    result = fit(transport=transport)
    assert f"site-{'ab'[lost]} was lost" in result["warnings"][0]
    assert_pooled_fit(result, A)


def test_each_name_goes_up_once_and_none_comes_down():
    transport = transport_to([A, B, patients(seed=3)])
    exchanges = recorded(transport)
    fit(transport=transport)
    up = b"".join(
        inflate(frame.payload) for request, frame in exchanges if request.budget.kind is Kind.SURVEY
    )
    down = inflate(exchanges[-1][0].state["model"].tobytes())
    for name in (b"north", b"dose"):
        assert (up.count(name), down.count(name)) == (1, 0)


def test_many_levels_are_told_apart_by_their_tags():
    towns = np.array([f"town {number}" for number in range(900)])
    _, matrix = surveyed({"town": np.tile(towns, 3), "y": np.arange(2700) % 2}, categorical=("town",))
    (codes,) = matrix.read(range(900)).matrix.codes
    np.testing.assert_array_equal(np.sort(towns)[codes + 1], towns)


def test_a_site_that_is_left_out_is_asked_nothing():
    transport = transport_to([A, B.drop(columns="age")])
    exchanges = recorded(transport)
    result = fit(transport=transport, leave_out=("site-b",))
    assert {site for request, _ in exchanges for site in request.spans} == {0}
    assert [(site["rows"], site["left_out"]) for site in result["sites"]] == [(1500, False), (0, True)]
    assert_pooled_fit(result, A)
    for names, message in [(("b",), "names no site"), (("site-a", "site-b"), "every site")]:
        with pytest.raises(InputError, match=message):
            fit(A, B, leave_out=names)


def test_sites_may_spell_names_levels_and_labels_differently():
    shouting = B.assign(ward=B.ward.str.upper(), y=B.y.map({0: "No", 1: "Yes"})).rename(columns=str.title)
    assert_pooled_fit(fit(A, shouting), A, B)


@pytest.mark.parametrize("positive", [None, "1"])
def test_one_site_may_say_0_and_another_minus_1(positive):
    assert_pooled_fit(fit(A, B.assign(y=2 * B.y - 1), positive=positive), A, B)


def test_a_chosen_positive_value_is_not_matched_by_guesswork():
    with pytest.raises(InputError, match="must have two"):
        fit(A.assign(y=A.y.map({0: "no", 1: "yes"})), B[B.y == 1], positive="yes")


def test_too_many_coefficients_are_refused():
    wide = A.assign(town=[f"t{row % 600}" for row in A.index], trade=[f"j{row % 500}" for row in A.index])
    with pytest.raises(InputError, match=r'limit is 1,024\. "town" takes 599'):
        fit(wide, categorical=("town", "trade"))
    with pytest.raises(InputError, match=r'limit is 1,024\. "town:ward" takes'):
        fit(wide, formula="y ~ C(town) * ward")


@pytest.mark.parametrize(
    ("site", "options"),
    [
        (with_cell(B, 4, "age", "secret"), {}),
        (with_cell(B, 4, "y", "secret"), {}),
        (B.rename(columns={"age": "secret"}), {"formula": "y ~ age"}),
        (with_cell(B, 4, "cost", -777), {"formula": "y ~ log(cost)"}),
        (with_cell(B, 4, "cost", -777), {"weights": "cost"}),
        (with_cell(B, 4, "y", 777), {"trials": "age"}),
    ],
)
def test_a_refusal_keeps_the_cell_for_its_owner(site, options):
    transport = transport_to([site])
    (responder,) = transport._responders
    transport.ask = lambda request: responder.answer(request, 0)
    with pytest.raises(InputError) as refusal:
        fit(transport=transport, **options)
    assert not any(cell in str(refusal.value) for cell in ("secret", "777"))
    assert any(cell in refusal.value.private for cell in ("secret", "777"))


MANY = patients(20_000, seed=4)
"""Enough that learning the Hessian from messages costs little."""


@pytest.fixture
def public(tmp_path):
    return {"scheme": "score", "reference": str(save(tmp_path, patients(4000, seed=3).drop(columns="y")))}


@pytest.mark.slow
def test_with_a_reference_only_counts_and_messages_leave(public):
    transport = transport_to([MANY.assign(name="secret"), with_cell(B, 0, "dose", None)])
    exchanges = recorded(transport)
    result = fit(transport=transport, **public)
    others = [frame.payload for request, frame in exchanges if request.budget.kind is not Kind.STRICT]
    assert [msgpack.decode(inflate(payload)) for payload in others] == [[20_000], [999, 1, {"dose": 1}]]
    assert public["reference"].encode() not in inflate(exchanges[0][0].state["selection"].tobytes())
    assert result["uplink"]["message_bits"] == 32 * 20_999
    assert_pooled_fit(result, MANY, B[1:])


def test_a_reference_may_be_a_table_in_memory(public):
    in_memory = fit(A, B, scheme="score", reference=TableInMemory(patients(4000, seed=3)))
    assert in_memory["coefficients"] == fit(A, B, **public)["coefficients"]


def test_rows_with_a_level_that_the_reference_lacks_are_dropped_aloud(public):
    result = fit(MANY, B.assign(ward=B.ward.mask(B.index < 50, "annex")), **public)
    assert (result["sites"][1]["dropped"], result["sites"][1]["dropped_by_column"]) == (50, {"ward": 50})
    assert "site-b drops 50 rows that have a level which the model lacks" in result["warnings"][0]
    assert "annex" not in str(result)
    assert_pooled_fit(result, MANY, B[50:])


def test_a_column_is_not_dropped_for_being_constant_in_the_reference_alone(tmp_path):
    path = save(tmp_path, patients(seed=3).assign(dose=0.0))
    with pytest.raises(InputError, match='"dose" takes other values than the only one'):
        fit(A, B, scheme="score", reference=str(path))


@pytest.mark.parametrize(
    ("site", "message"),
    [
        (B.assign(age="old"), '"age" has'),
        (B.assign(y=B.y.map({0: "open", 1: "shut"})), "Pass `positive`"),
        (B.assign(age=B.age * 1e40), "out of all proportion"),
    ],
)
def test_a_site_that_does_not_fit_the_reference_is_refused(public, site, message):
    with pytest.raises(InputError, match=f"site-b: .*{message}"):
        fit(A, site, **public)


def test_the_site_is_no_cluster_unless_the_table_has_such_a_column():
    frame = patients()
    with pytest.raises(InputError, match=r"many clusters.*\+ site"):
        fit(frame, formula="y ~ age", cluster="site")
    assert fit(frame.assign(site=frame.index // 5), formula="y ~ age", cluster="site")["converged"]


def test_a_boolean_beside_zeros_and_ones_gets_a_remedy_that_works():
    one, other = (frame.assign(old=frame.age > 50) for frame in (patients(seed=1), patients(seed=2)))
    with pytest.raises(InputError, match="true as 1 and false as 0, or leave it out"):
        fit(one, other.astype({"old": int}))
    assert fit(one.astype({"old": int}), other.astype({"old": int}))["converged"]
