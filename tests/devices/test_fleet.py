"""The coordinator of a fleet, over real calls."""

import json
import re
import threading
import time

import grpc
import numpy as np
import pytest
from grpc import StatusCode

from benchmarks import fleet_order
from bitlogit.errors import InputError
from bitlogit.journal.log import Damaged
from bitlogit_coordinator.audit import audit
from bitlogit_coordinator.fleet.service import SPARE_TICKETS
from bitlogit_coordinator.fleet.tickets import round_of
from bitlogit_coordinator.journal import Journal
from bitlogit_proto import device_pb2 as wire
from bitlogit_proto.channels import open_channel
from bitlogit_proto.device_wire import SERVICE, OfferTerms, ticket_number
from devices.support import Fleet, calling, draw_rows, send_rows, worst_error
from network.support import forge, until


def status(call, *arguments):
    try:
        call(*arguments)
    except grpc.RpcError as error:
        return error.code()
    return StatusCode.OK


def stored(folder):
    """The journal's frames, in order."""
    with Journal(folder, writable=False) as journal:
        return [journal.frame_at(offset) for offset in journal.frames]


def test_a_fleet_is_fitted_from_exactly_n_messages(tmp_path):
    features, labels = draw_rows(3100)
    with Fleet(tmp_path, 3030, bits=7) as fleet:
        send_rows(tmp_path, features[:1500], labels[:1500])
        interim = json.loads((tmp_path / "interim.json").read_text())
        send_rows(tmp_path, features[1500:], labels[1500:], first=1500)
        result = fleet.future.result(60)
    assert 1000 < interim["messages"] <= 1500
    assert interim["estimates"]["a"] > 0 > interim["estimates"]["b"]
    assert result["converged"] and worst_error(result) < 4.5
    counts = [result["uplink"][key] for key in ("messages", "message_bits", "summary_bits")]
    assert [result["rows"], *counts] == [3030, 3030, 3030 * 7, 0]
    checked = audit(tmp_path)
    assert not checked.obstacle and checked.result["coefficients"] == result["coefficients"]


@pytest.mark.slow
def test_a_private_fleet_states_its_epsilon_and_reads_the_noisy_messages(tmp_path):
    with Fleet(tmp_path, 20_000, epsilon=8) as fleet, calling(fleet.invite) as (fetch, _):
        assert fleet.invite.terms["epsilon"] == OfferTerms.from_bytes(fetch().terms).epsilon == 8
        send_rows(tmp_path, *draw_rows(2500))
        result = fleet.at_deadline()
    # The noise can't be seeded. This slope is 1, with a standard error near 0.1.
    assert result["coefficients"][1]["estimate"] > 0.3
    assert result["uplink"]["messages"] == 2500 and not audit(tmp_path).obstacle


def test_bad_calls_are_refused_and_a_ticket_counts_once(tmp_path):
    with Fleet(tmp_path, 3000, bits=12) as fleet, calling(fleet.invite) as (fetch, send):
        offer = fetch()
        ticket = offer.ticket
        assert status(fetch, "another") is StatusCode.UNAUTHENTICATED
        for forged in (b"", ticket[:-1], bytes([ticket[0] ^ 1]) + ticket[1:], ticket[:8] + bytes(16)):
            assert status(send, forged, b"\x01\x10") is StatusCode.PERMISSION_DENIED
        for message in (b"", b"\x01", b"\x01\x10\x00", b"\x01\x18"):
            assert status(send, ticket, message) is StatusCode.INVALID_ARGUMENT
        assert status(send, ticket, bytes(5000)) is StatusCode.RESOURCE_EXHAUSTED
        with open_channel(fleet.invite) as channel:
            assert (
                status(channel.unary_unary(f"/{SERVICE}/Send"), b"\xff" * 9) is StatusCode.PERMISSION_DENIED
            )
        for message in (b"\x01\x10", b"\x01\x10", b"\x02\x20"):
            send(ticket, message)
        result = fleet.at_deadline()
    assert [(frame.bits, frame.payload) for frame in stored(tmp_path)] == [(12, b"\x01\x10")]
    assert result["uplink"]["messages"] == 1 and not result["converged"]
    # The repeats crossed the wire too. Calls that were refused are no device's.
    calls = [wire.Greeting(token=fleet.invite.token), *[wire.Answer(ticket=ticket, message=bytes(2))] * 3]
    assert result["uplink"]["wire_bytes"] == sum(call.ByteSize() for call in calls)
    assert result["downlink"]["wire_bytes"] == offer.ByteSize()


def test_a_ticket_of_another_run_is_refused(tmp_path):
    with Fleet(tmp_path / "one", 3000) as fleet, calling(fleet.invite) as (fetch, _):
        ticket = fetch().ticket
    with Fleet(tmp_path / "two", 3000) as fleet, calling(fleet.invite) as (fetch, send):
        assert ticket_number(fetch().ticket) == ticket_number(ticket)
        assert status(send, ticket, b"\x00") is StatusCode.PERMISSION_DENIED
        result = fleet.at_deadline()
    assert (result["rows"], result["converged"]) == (0, False) and "No device answered" in result["reason"]


def test_a_run_that_its_options_stopped_can_be_started_anew(tmp_path):
    with Fleet(tmp_path, 3000, bits=1) as fleet, pytest.raises(InputError, match="2 `bits` or more"):
        fleet.future.result(60)
    with Fleet(tmp_path, 3000) as fleet, calling(fleet.invite) as (fetch, _):
        assert fetch().plan


@pytest.mark.slow
def test_no_round_waits_for_a_device_and_a_late_message_counts(tmp_path):
    with Fleet(tmp_path, 9000) as fleet, calling(fleet.invite) as (fetch, send):
        slow, _vanished = fetch().ticket, fetch().ticket
        send_rows(tmp_path, *draw_rows(5000))
        assert round_of(ticket_number(fetch().ticket)) > 5
        send(slow, b"\x00")
        result = fleet.at_deadline()
    assert stored(tmp_path)[-1].round == 1
    assert result["rows"] == result["uplink"]["messages"] == 5001
    assert result["warnings"][0] == "The deadline passed when 5,001 of 9,000 devices had answered."
    assert result["converged"] and worst_error(result) < 4.5
    assert not audit(tmp_path).obstacle


def test_a_crowd_is_paced_and_holds_no_thread(tmp_path):
    with Fleet(tmp_path, 3000) as fleet, open_channel(fleet.invite) as channel:
        fetch = channel.unary_unary(f"/{SERVICE}/Fetch")
        greeting, began = wire.Greeting(token=fleet.invite.token).SerializeToString(), time.monotonic()
        fetch(greeting)
        threads, calls = threading.active_count(), [fetch.future(greeting) for _ in range(1500)]
        assert threading.active_count() <= threads + 1  # the caller's own
        served = sum(call.code() is StatusCode.OK for call in calls)
        with Journal(tmp_path, writable=False) as journal:
            wanted = len(journal.terms(1).spans[0])
        assert 2 * wanted <= served <= (wanted + SPARE_TICKETS) * (3 + time.monotonic() - began)
        until(lambda: status(fetch, greeting) is StatusCode.OK, 10)  # though none of them has answered


@pytest.mark.slow
def test_devices_that_come_sorted_by_label_end_with_that_reason(tmp_path):
    features, labels = draw_rows(3000)
    rows = np.argsort(labels, kind="stable")
    with Fleet(tmp_path, 3000) as fleet:
        send_rows(tmp_path, features[rows], labels[rows])
        result = fleet.future.result(60)
    assert not result["converged"] and re.search("random (time|order)", result["reason"])


@pytest.mark.slow
def test_a_drift_that_would_settle_on_a_wrong_answer_is_stopped():
    assert fleet_order.run("by label plus noise of 1", seed=0)[0]["reason"].startswith(
        "The messages that came early"
    )
    assert fleet_order.run("random", seed=0)[1] < 4.5


@pytest.mark.slow
def test_a_first_few_percent_with_another_rate_of_events_are_stopped():
    results = [fleet_order.run("5% first, with a label 1 logit likelier", seed)[0] for seed in range(10)]
    assert sum("came early" in (result["reason"] or "") for result in results) >= 8


@pytest.mark.parametrize("fault", ["twice", "bits"])
def test_the_audit_finds_a_resealed_frame(tmp_path, fault):
    with Fleet(tmp_path, 3000) as fleet, calling(fleet.invite) as (fetch, send):
        tickets = [fetch().ticket for _ in range(2)]
        for ticket in tickets:
            send(ticket, b"\x05")
        fleet.at_deadline()

    def alter(record):
        if record.HasField("frame") and fault == "twice":
            record.frame.tickets = tickets[0][:8]
        elif record.HasField("frame"):
            record.frame.bits -= 1

    forge(tmp_path, alter)
    with pytest.raises(Damaged, match="counts twice" if fault == "twice" else "8 bits for each ticket"):
        audit(tmp_path)
