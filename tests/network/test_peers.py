"""A bad peer is refused with a clear status, and the run still reaches the undisturbed result."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from bitlogit.engine.local import simulate
from bitlogit.engine.responder import Responder
from bitlogit.errors import BitlogitError, InputError, ProtocolError
from bitlogit_node.connection import connect
from bitlogit_proto import exchange_pb2 as wire
from bitlogit_proto.channels import WrongToken
from bitlogit_proto.messages import decode_request, encode_frame
from bitlogit_proto.state import Inflater, StateReader
from network.support import experiment, hello, run_node, send, serving

JOB = experiment()  # 1,001 rows of 3 bits: 376 bytes, with 5 bits of padding


def asked(connection, **introduction):
    send(connection, hello(**introduction))
    connection.receive()
    return connection.receive()


def assert_goes_on(folder, future, job=JOB):
    run_node(folder)
    result, undisturbed = future.result(), simulate(job)
    assert result["coefficients"] == undisturbed["coefficients"]
    assert result["uplink"]["message_bits"] == undisturbed["uplink"]["message_bits"]


def test_bad_introductions(tmp_path):
    with serving(tmp_path, JOB) as (coordinator, future):
        with pytest.raises(WrongToken), connect(replace(coordinator.invites[0], token="guess")):
            pass
        for message, cause in [
            (hello(version=1), "version 1"),
            (hello(randomness=b"other"), "random numbers differ"),
            (hello(has_file=True, name="a"), "run is synthetic"),
            (hello(name="a\x1b[2J"), "printable"),
            (hello(name="a" * 256), "printable"),
            (hello(identity=b""), "identity"),
            (wire.Uplink(round=1, payload=b"early"), "hello first"),
            (b"\xff\xff", "not a well-formed"),
        ]:
            with connect(coordinator.invites[0]) as connection, pytest.raises(BitlogitError, match=cause):
                send(connection, message)
                connection.receive()
        assert_goes_on(tmp_path, future)


def test_bad_frames(tmp_path):
    with serving(tmp_path, JOB) as (coordinator, future):
        for frame, cause in [
            (wire.Uplink(round=1, payload=bytes(375), padding=5), "wrong length"),
            (wire.Uplink(round=1, payload=bytes(377), padding=5), "wrong length"),
            (wire.Uplink(round=1, payload=bytes(376)), "wrong length"),
            (wire.Uplink(round=1, payload=b"\xff" * 376, padding=5), "padding"),
            (wire.Uplink(round=2, payload=bytes(376), padding=5), "out of turn"),
            (wire.Uplink(round=1, index=1, payload=bytes(376), padding=5), "out of turn"),
            (hello(), "out of turn"),
            (wire.Uplink(round=1, payload=bytes(2**21)), "larger than max"),
        ]:
            with connect(coordinator.invites[0]) as connection, pytest.raises(BitlogitError, match=cause):
                asked(connection)
                send(connection, frame)
                connection.receive()
        assert_goes_on(tmp_path, future)


def test_sums_full_of_nan(tmp_path):
    job = experiment("pooled", bits=None, design="gaussian")
    with serving(tmp_path, job) as (coordinator, future):
        with connect(coordinator.invites[0]) as connection, pytest.raises(ProtocolError):
            asked(connection)
            send(connection, wire.Uplink(round=1, payload=np.full(14, np.nan).tobytes()))
            connection.receive()
        assert_goes_on(tmp_path, future, job)


def test_a_name_is_taken_once_and_a_full_run_takes_no_more(tmp_path):
    with serving(tmp_path, JOB) as (coordinator, _), connect(coordinator.invites[0]) as first:
        asked(first, name="a")
        for name, cause in [("a", "name a is taken"), ("b", "has its 1 nodes"), ("", "has its 1 nodes")]:
            with connect(coordinator.invites[0]) as second, pytest.raises(InputError, match=cause):
                asked(second, name=name, identity=b"somebody")


def test_a_repeat_counts_once_and_a_differing_one_is_refused(tmp_path):
    job = experiment(rows=2002, workers=2)
    with serving(tmp_path, job, workers=2) as (coordinator, future):
        with connect(coordinator.invites[0]) as first, connect(coordinator.invites[0]) as second:
            send(first, hello())
            first.receive()
            asked(second, identity=b"somebody")
            message = first.receive()
            request = decode_request(
                message.ask.terms,
                [message.ask.span],
                StateReader().read(Inflater().inflate(message.deflated)),
            )
            (frame,) = Responder(job.data.drawn_shards(job.seed)[0]).answer(request, 0)
            send(first, encode_frame(1, frame))
            send(first, encode_frame(1, frame))
            assert first.receive().receipt == wire.Receipt(round=1, index=0)
            send(first, encode_frame(1, replace(frame, payload=bytes(len(frame.payload)))))
            with pytest.raises(ProtocolError, match="differs"):
                first.receive()
            with connect(coordinator.invites[0]) as again:
                send(again, hello())
                again.receive()
                second.close_uplink()
                second.await_end()
                with ThreadPoolExecutor(1) as pool:
                    pool.submit(run_node, tmp_path)
                    assert again.receive().finished  # and not the request that it has answered
                    again.close_uplink()
                    again.await_end()
        result = future.result()
    assert result["coefficients"] == simulate(job)["coefficients"]
    uplink = result["sites"][0]["uplink"]
    assert uplink["message_bits"] == frame.bits
    assert uplink["wire_bytes"] > 3 * len(frame.payload)
