import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bitlogit.errors import BitlogitError, InputError, ProtocolError
from bitlogit.journal.invite import Invite
from bitlogit.protocol import Budget, Frame, Kind, Request
from bitlogit.protocol.packing import from_bits, pack, to_bits, unpack
from bitlogit_coordinator.outbox import Outbox, Round
from bitlogit_proto import exchange_pb2 as wire
from bitlogit_proto.channels import PIECE_BYTES
from bitlogit_proto.messages import decode_frame, decode_request, decode_shard, encode_frame, encode_terms
from bitlogit_proto.state import Deflater, Inflater, StateReader, StateWriter, encode_state

seeded = settings(derandomize=True, deadline=None, database=None)


def test_generated_code_is_fresh():
    subprocess.run([sys.executable, Path(__file__).parents[2] / "proto/generate.py", "--check"], check=True)


def test_values_arrive_with_their_type_and_memory_order():
    matrix = np.arange(6, dtype=np.float32).reshape(2, 3)
    state = {"n": -3, "x": 0.0, "on": False, "text": "é", "c": matrix, "f": matrix.T, "scalar": np.float32(2)}
    state |= {"none": np.zeros((0, 2), np.int16), "mask": np.array([True]), "double": np.float64(1)}
    arrived = StateReader().read(b"".join(StateWriter().write(encode_state(state))))
    for name, value in state.items():
        assert type(arrived[name]) is type(value)
        np.testing.assert_array_equal(arrived[name], value, strict=True)
    assert arrived["f"].flags.fnc


def test_a_value_is_sent_again_only_when_it_changes():
    writer, reader, big = StateWriter(), StateReader(), np.ones(1000)
    for state, sends_big in [({"w": big}, True), ({"t": 1}, False), ({"w": big}, False), ({"w": -big}, True)]:
        sent = b"".join(writer.write(encode_state(state)))
        assert (len(sent) > big.nbytes) == sends_big
        np.testing.assert_equal(reader.read(sent), state)


def test_a_request_that_changes_one_vector_costs_little_more_than_that_vector():
    outbox, fixed = Outbox(), {f"a_long_name_{number}": np.full(50, number) for number in range(8)}
    for number in (1, 2):
        state = fixed | {"query": "Gradient", "theta": np.random.default_rng(number).random(20, np.float32)}
        request = Request("pooled", Budget(Kind.SUMS), {0: range(10**6)}, 2**60, state)
        outbox.ask(Round(number, request, encode_state(state)), site=0, first_frame=0)
    outbox.close()
    (_, first), (_, second) = outbox.messages()
    assert len(second) <= state["theta"].nbytes + 18
    reader, inflater = StateReader(), Inflater()
    for message in (first, second):
        arrived = reader.read(inflater.inflate(wire.Downlink.FromString(message).deflated))
    np.testing.assert_equal(arrived, state)


@pytest.mark.parametrize("deflated", [b"\xff", Deflater().deflate(bytes(2**20))], ids=["nonsense", "long"])
def test_a_bad_deflated_state_is_refused(deflated):
    with pytest.raises(ProtocolError):
        Inflater().inflate(deflated)


def test_epsilon_travels():
    request = Request("score", Budget(Kind.STRICT, 8, epsilon=1.5), {0: range(5)}, 0)
    assert decode_request(encode_terms(request), [wire.Span(stop=5)], {}) == request


def test_a_large_matrix_travels_in_pieces():
    state, line = {"w": np.random.default_rng(0).random((700, 700))}, Outbox()
    request = Request("any", Budget(Kind.SUMS), {0: range(5), 1: range(7)}, 0, state)
    line.ask(Round(1, request, encode_state(state)), site=1, first_frame=0)
    line.close()
    messages = [wire.Downlink.FromString(message) for _, message in line.messages()]
    assert max(len(message.state) for message in messages) == PIECE_BYTES
    assert [message.HasField("ask") for message in messages] == [False, False, False, True]
    assert messages[-1].ask.span == wire.Span(site=1, stop=7)
    np.testing.assert_equal(StateReader().read(b"".join(message.state for message in messages)), state)


@pytest.mark.parametrize("value", [np.array([None]), [1], 2**70, np.zeros(2**23 + 1)])
def test_a_value_that_cant_be_sent_is_refused(value):
    with pytest.raises(ProtocolError):
        encode_state({"x": value})


slots = st.builds(
    wire.Slot,
    number=st.integers(0, 1),
    dtype=st.sampled_from(["<f4", "|u1", "O", "<U1", "", "int", "float", "str", "bool"]),
    shape=st.lists(st.sampled_from([0, 1, 2, -1, -5, 2**31 - 1]), max_size=10),
)
masks = st.sampled_from([b"", b"\1", b"\3"])
states = st.builds(
    wire.State,
    slots=st.lists(slots, max_size=2),
    changed=masks,
    used=masks,
    data=st.lists(st.binary(max_size=8), max_size=2),
)


@seeded
@given(st.binary() | states.map(wire.State.SerializeToString))
def test_any_state_gives_plain_values_or_our_error(serialised):
    with suppress(ProtocolError):
        assert all(
            np.asarray(value).dtype.kind in "biufU" for value in StateReader().read(serialised).values()
        )


@pytest.mark.parametrize(
    "decode",
    [
        lambda: decode_request(wire.Terms(kind="strict", bits=4097, rows_per_message=1), [], {}),
        lambda: decode_request(wire.Terms(kind="sums", rows_per_message=1), [wire.Span(stop=2**63)], {}),
        lambda: decode_request(wire.Terms(kind="sums", rows_per_message=1), [wire.Span(site=256)], {}),
        lambda: decode_request(wire.Terms(kind="rows"), [], {}),
        lambda: decode_shard(wire.SyntheticShard(design="gaussian", dim=10**9, degrees=5, rows=1)),
    ],
)
def test_a_node_refuses_a_request_past_the_limits(decode):
    with pytest.raises(BitlogitError):
        decode()


@seeded
@given(st.data(), st.integers(1, 63))
def test_messages_survive_packing_and_the_wire(data, width):
    values = np.array(data.draw(st.lists(st.integers(0, 2**width - 1), min_size=1)))
    bits = to_bits(values, width)
    sent = encode_frame(1, Frame(0, 0, bits.size, pack(bits))).SerializeToString()
    frame = decode_frame(0, wire.Uplink.FromString(sent))
    Request("any", Budget(Kind.STRICT, width), {0: range(len(values))}, 0).check(frame)
    assert from_bits(unpack(frame.payload, 0, frame.bits).reshape(-1, width)).tolist() == values.tolist()


@settings(seeded, max_examples=500)
@given(st.integers(1, 9), st.integers(1, 3), st.binary(max_size=4), st.integers(0, 9) | st.just(2**32 - 1))
def test_a_strict_frame_passes_only_with_exactly_its_bits(bits, rows, payload, padding):
    request = Request("any", Budget(Kind.STRICT, bits), {0: range(rows)}, 0)
    frame = decode_frame(0, wire.Uplink(payload=payload, padding=padding))
    if padding < 8 and 8 * len(payload) - padding == bits * rows and payload[-1] % 2**padding == 0:
        request.check(frame)
    else:
        with pytest.raises(ProtocolError):
            request.check(frame)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("x,y\n1,2", "not an invite"),
        ('{"format": 1, "run": "../up", "address": "127.0.0.1:1", "token": "t"}', "not an invite"),
        ('{"format": 3}', "later release"),
        ('{"format": 1, "run": "r", "address": "hub.invalid:1", "token": "t"}', "no certificate"),
        ('{"format": 1, "run": "r", "address": "unix:/run/x", "token": "t"}', "not an address"),
    ],
)
def test_a_bad_invite_is_refused(tmp_path, content, cause):
    (tmp_path / "invite").write_text(content)
    with pytest.raises(InputError, match=cause):
        Invite.read(tmp_path / "invite")
