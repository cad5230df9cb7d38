"""A node keeps to its own limits against a coordinator that asks for too much, restarts included."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from bitlogit.engine.revision import revision
from bitlogit.errors import BitlogitError, InputError, ProtocolError
from bitlogit.journal.invite import Invite
from bitlogit_node.limits import Limits
from bitlogit_proto import exchange_pb2 as wire
from bitlogit_proto.channels import ADMITTED, METHOD, SERVICE
from bitlogit_proto.messages import encode_shard
from bitlogit_proto.state import StateWriter, encode_state
from network.support import experiment, recorded, run_node, serving


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    """The public values of a real request of `grouped`."""
    folder = tmp_path_factory.mktemp("honest")
    with serving(folder, experiment()) as (_, future):
        run_node(folder)
        future.result()
    ((request, _),) = recorded(folder)
    return b"".join(StateWriter().write(encode_state(request.state)))


def ask(state, start, stop, scheme="grouped", seed=0, kind="strict"):
    terms = wire.Terms(scheme=scheme, kind=kind, bits=8 * (kind == "strict"), rows_per_message=1, seed=seed)
    return wire.Downlink(
        state=state, ask=wire.Ask(round=1, terms=terms, span=wire.Span(start=start, stop=stop))
    )


@contextmanager
def greedy(folder, *asks):
    """A coordinator that makes these requests. Gives the list of what it receives."""
    received = []

    def exchange(messages, context):
        context.send_initial_metadata((ADMITTED,))
        welcome = wire.Welcome(
            name="n",
            scheme="grouped",
            revision=revision("grouped", False),
            shard=encode_shard(experiment().data.drawn_shards(0)[0]),
        )
        replies = [wire.Downlink(welcome=welcome), *asks]
        for reply in replies:
            if reply.HasField("ask"):
                yield reply.SerializeToString()
            message = next(messages, None)
            if message is None:
                return
            received.append(wire.Uplink.FromString(message))
            if received[-1].HasField("refusal"):
                return
            if reply.HasField("welcome"):
                yield reply.SerializeToString()
        yield wire.Downlink(finished=True).SerializeToString()

    handler = grpc.method_handlers_generic_handler(
        SERVICE, {METHOD: grpc.stream_stream_rpc_method_handler(exchange)}
    )
    server = grpc.server(ThreadPoolExecutor(2), [handler])
    Invite("run", f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}", "token").write(folder / "invite")
    server.start()
    try:
        yield received
    finally:
        server.stop(None).wait()


def test_a_row_speaks_once_but_may_repeat_itself(tmp_path, state):
    with greedy(tmp_path, ask(state, 0, 500), ask(state, 0, 500)) as received:
        run_node(tmp_path)
    assert received[1] == received[2] and len(received[1].payload) == 500
    for second in (ask(state, 499, 600), ask(state, 500, 600, seed=1)):
        with greedy(tmp_path, second) as received, pytest.raises(ProtocolError, match="second message"):
            run_node(tmp_path)
        assert "second message" in received[1].refusal.reason


def test_max_uplink_holds_over_restarts(tmp_path, state):
    sent, limit = [], 700
    for restart in range(10):
        with greedy(tmp_path, ask(state, 0, 280)) as received:
            try:
                run_node(tmp_path, limits=Limits(max_uplink=limit))
            except InputError as error:
                assert "`max_uplink` of 700" in str(error)
            else:
                assert restart < 2
        sent += received
    assert sum(bool(message.payload) for message in sent) == 2
    assert any(message.HasField("refusal") for message in sent)
    assert limit - 40 < sum(message.ByteSize() for message in sent) <= limit


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (ask(b"", 0, 10, scheme="os:system"), "No scheme named"),
        (ask(b"", 0, 1, scheme="pooled", kind="sums"), "`min_rows`"),
        (ask(b"", 0, 100, scheme="pooled", kind="sums"), "pooled|request"),
        (ask(b"\xff", 0, 10), "well-formed"),
    ],
)
def test_a_bad_request_gets_a_refusal_and_no_rows(tmp_path, request_, cause):
    with greedy(tmp_path, request_) as received, pytest.raises(BitlogitError, match=cause):
        run_node(tmp_path)
    assert received[1].refusal.reason and not received[1].payload


def test_rows_that_the_node_lacks_are_refused(tmp_path, state):
    with greedy(tmp_path, ask(state, 0, 10**9)), pytest.raises(ProtocolError, match="were asked for"):
        run_node(tmp_path)


def test_a_node_ends_without_a_coordinator(tmp_path):
    with pytest.raises(BitlogitError, match=r"No coordinator for 0\.1 s: .*invite doesn't exist"):
        run_node(tmp_path, deadline=0.1)
