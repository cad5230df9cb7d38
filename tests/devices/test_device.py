"""A device, against the golden vectors and a mock coordinator."""

import json
import math
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from grpc import StatusCode

from bitlogit.device import RunEnded, send
from bitlogit.errors import BitlogitError, InputError, ProtocolError
from bitlogit.journal.invite import Invite
from bitlogit_proto import device_pb2 as wire
from bitlogit_proto.device_wire import OfferTerms, join_fields, split_fields
from devices.support import ROOT, Mock, golden_vectors, offer_of

VECTORS = golden_vectors()
PRIVATE = next(vectors for vectors in VECTORS if vectors["terms"]["epsilon"])
ROW = PRIVATE["cases"][0]["row"]


@pytest.fixture(autouse=True)
def state_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))


@pytest.fixture
def mock(tmp_path):
    with closing(Mock(tmp_path, PRIVATE["terms"], offer_of(PRIVATE, PRIVATE["cases"][0]))) as mock:
        yield mock


@pytest.mark.parametrize("vectors", VECTORS, ids=lambda vectors: vectors["name"])
def test_the_device_and_the_port_send_the_golden_messages(tmp_path, monkeypatch, vectors):
    port = runpy.run_path(ROOT / "examples/fleet/port.py")["message"]
    with closing(Mock(tmp_path, vectors["terms"], None)) as mock:
        for number, case in enumerate(vectors["cases"]):
            mock.offer = offer = offer_of(vectors, case)
            private = case.get("private")
            monkeypatch.setattr(
                "bitlogit.quantisers.privacy.private_uniforms", lambda _, p=private: np.array([p])
            )
            assert send(mock.invite, case["row"], name=str(number))
            assert mock.answers[-1] == wire.Answer(
                ticket=offer.ticket, message=bytes.fromhex(case["message"])
            )
            ported = port(
                vectors["terms"]["schema"], case["row"], offer.terms, offer.plan, offer.ticket, private
            )
            assert ported.hex() == case["message"]


@pytest.mark.parametrize("size", [0, 127, 128, 20_000])
def test_the_hand_coded_fields_are_protobuf(size):
    fields = {"ticket": b"t" * 24, "terms": b"", "plan": b"p" * size}
    assert wire.Offer.FromString(join_fields(*fields.values())) == wire.Offer(**fields)
    serialised = wire.Offer(**fields).SerializeToString()
    assert split_fields(serialised, 3) == list(fields.values())
    with pytest.raises(ProtocolError):
        split_fields(serialised[:-1], 3)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"epsilon": 4.01}, "ε = 4.01, but the invite states ε = 4"),
        ({"epsilon": math.inf}, "no ε"),
        ({"epsilon": math.nan}, "ε = nan"),
        ({"bits": 9}, "9 bits, but the invite states 8"),
        ({"columns": bytes(8)}, "other columns"),
    ],
)
def test_an_offer_beyond_the_invite_is_refused(mock, change, complaint):
    mock.offer.terms = OfferTerms.from_bytes(mock.offer.terms)._replace(**change).to_bytes()
    with pytest.raises(ProtocolError, match=complaint):
        send(mock.invite, ROW)
    assert not mock.answers


@pytest.mark.parametrize("field", ["plan", "terms"])
def test_a_malformed_offer_is_refused(mock, field):
    setattr(mock.offer, field, getattr(mock.offer, field)[:-1])
    with pytest.raises(ProtocolError):
        send(mock.invite, ROW)
    assert not mock.answers


def test_the_noise_owes_nothing_to_the_offer(mock):
    """One row, plan, seed and ticket. No message has a chance over 0.2, so ten agree once in a million."""
    for number in range(10):
        send(mock.invite, ROW, name=str(number))
    assert len({answer.message for answer in mock.answers}) > 1


def test_a_lost_answer_is_repeated(mock):
    mock.faults = [StatusCode.UNAVAILABLE, StatusCode.DEADLINE_EXCEEDED]
    assert send(mock.invite, ROW)
    assert mock.fetches == 1 and mock.answers == [mock.answers[0]] * 3


def test_a_restarted_device_repeats_itself_and_loads_only_numpy_and_grpc(mock):
    mock.faults = [StatusCode.PERMISSION_DENIED]  # nor does a refusal earn the coordinator fresh noise
    with pytest.raises(BitlogitError, match="refused this device"):
        send(mock.invite, ROW)
    script = f"""
import grpc, json, numpy, sys
before = set(sys.modules)
import bitlogit.device
assert bitlogit.device.send({str(mock.invite)!r}, {ROW!r})
assert bitlogit.device.send({str(mock.invite)!r}, {ROW!r}, name="one that must be encoded")
print(json.dumps([name.split(".")[0] for name in set(sys.modules) - before]))
"""
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script], timeout=60))
    assert mock.fetches == 2 and mock.answers[1] == mock.answers[0]
    packages = {name for name in loaded if not name.startswith("_cython")}  # of NumPy's compiled parts
    assert packages - sys.stdlib_module_names - {"numpy", "grpc"} == {"bitlogit", "bitlogit_proto"}


def test_a_row_speaks_once_unless_it_has_another_name(mock):
    assert send(mock.invite, ROW)
    with pytest.warns(UserWarning, match="`name`"):
        assert not send(mock.invite, dict(reversed(ROW.items())))
    assert send(mock.invite, ROW, name="twin")
    assert not send(mock.invite, ROW | {"hour": 7}, name="twin")
    assert len(mock.answers) == 2


def test_senders_that_race_send_one_message(mock):
    with ThreadPoolExecutor(6) as pool:
        assert any(list(pool.map(lambda _: send(mock.invite, ROW, name="one"), range(6))))
    assert mock.answers == [mock.answers[0]] * len(mock.answers)


def test_nothing_is_sent_that_could_not_be_kept(mock, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(BitlogitError, match="can't keep the message"):
        send(mock.invite, ROW, state=tmp_path / "file")
    assert not mock.answers


def test_mistakes_are_named_before_any_call(mock):
    with pytest.raises(InputError, match='no "hour"'):
        send(mock.invite, {name: value for name, value in ROW.items() if name != "hour"})
    invite = Invite.read(mock.invite)
    for change, error, complaint in [
        ({"role": "node"}, InputError, "Pass one for devices"),
        ({"terms": {"bits": 8}}, InputError, "damaged"),
        ({"outcome": "finished"}, RunEnded, "has ended"),
    ]:
        replace(invite, **change).write(mock.invite)
        with pytest.raises(error, match=complaint):
            send(mock.invite, ROW)
    assert not mock.fetches


def test_a_device_gives_up_at_its_deadline(mock):
    mock.faults = [StatusCode.UNAVAILABLE] * 1000
    with pytest.raises(BitlogitError, match=r"No coordinator for 0\.2 s"):
        send(mock.invite, ROW, deadline=0.2)
