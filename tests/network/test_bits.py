"""The bit budget, checked on what real node processes sent."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest

from bitlogit.data.shard import FileShard
from bitlogit.engine.job import Job
from bitlogit.engine.local import LocalTransport, simulate
from bitlogit.engine.responder import Responder
from bitlogit.engine.run import run_job
from bitlogit.protocol.packing import unpack
from network.support import recorded


def finished(command):
    assert command.returncode == 0, command.stderr
    return json.loads(command.stdout)


@pytest.mark.parametrize("scheme", ["grouped", "score"])
@pytest.mark.parametrize("bits", [3, 8, 70])
def test_received_bytes_hold_exactly_k_bits_a_row(bitlogit, tmp_path, scheme, bits):
    rows, options = 20_003, f"--scheme {scheme} --bits {bits} --dim 5 --workers 2 --json --out out"
    result = finished(bitlogit("run", "--rows", rows, *options.split()))
    heard = 0
    for request, frames in recorded(tmp_path / "out"):
        for frame in frames:
            messages = len(request.frame_span(frame.site, frame.index))
            assert len(frame.payload) == -(-bits * messages // 8)
            assert not unpack(frame.payload, bits * messages, 8).any()
            heard += messages
    uplink = result["uplink"]
    assert (uplink["messages"], uplink["message_bits"], uplink["summary_bits"]) == (heard, bits * heard, 0)
    assert heard == rows
    assert result["coefficients"] == simulate(Job.from_json(result["job"]))["coefficients"]


@pytest.mark.parametrize(
    "options", ["--scheme moment --bits 1", "--scheme pooled", "--average --bits 2", "--rows-per-message 4"]
)
@pytest.mark.slow
def test_network_and_simulator_agree_under_every_budget(bitlogit, options):
    common = "run --design gaussian --dim 4 --rows 30001 --workers 3 --seed 7 --json"
    result = finished(bitlogit(*common.split(), *options.split()))
    simulated = simulate(Job.from_json(result["job"]))
    assert result["coefficients"] == simulated["coefficients"]
    assert result["uplink"] | {"wire_bytes": 0} == simulated["uplink"]


def test_a_fit_is_the_same_in_process_whatever_the_order_of_files(bitlogit, sites):
    result = finished(bitlogit("fit", *reversed(sites), "--label", "y", "--json"))
    transport = LocalTransport({path.stem: FileShard(path) for path in sites})
    assert result["coefficients"] == run_job(Job.from_json(result["job"]), transport)["coefficients"]


def test_changing_one_row_changes_only_its_own_bits(bitlogit, sites, tmp_path):
    finished(bitlogit("fit", *sites, "--label", "y", "--bits", 13, "--json", "--out", "out"))
    header, row, *rest = sites[0].read_text().splitlines()
    changed = tmp_path / "changed.csv"
    changed.write_text("\n".join([header, f"{row[:-1]}{1 - int(row[-1])}", *rest]))
    differing = {sites[0]: 0, changed: 0}
    for file in differing:
        responder = Responder(FileShard(file))
        for request, frames in recorded(tmp_path / "out"):
            if request.budget.kind.spends_rows and 0 in request.spans:
                sent = [frame for frame in frames if frame.site == 0]
                for before, after in zip(sent, responder.answer(request, 0), strict=True):
                    assert replace(after, payload=before.payload) == before
                    flips = unpack(before.payload, 0, before.bits) != unpack(after.payload, 0, after.bits)
                    differing[file] += np.count_nonzero(flips.reshape(-1, 13).any(axis=1))
    assert differing == {sites[0]: 0, changed: 1}


@pytest.mark.parametrize("scheme", ["grouped", "score"])
@pytest.mark.slow
def test_the_wire_adds_under_one_percent_and_the_ledger_adds_up(bitlogit, tmp_path, scheme):
    result = finished(bitlogit("run", "--scheme", scheme, "--json", "--out", "out"))
    uplink = result["uplink"]
    assert uplink["message_bits"] == 8 * 10**6 < 8 * uplink["wire_bytes"] < 1.01 * uplink["message_bits"]
    entries = list(csv.DictReader((tmp_path / "out/ledger.csv").read_text().splitlines()))
    totals = {column: sum(int(entry[column]) for entry in entries) for column in entries[0]}
    assert totals["message_bits"] == uplink["message_bits"]
    assert totals["uplink_bytes"] == uplink["wire_bytes"]
    assert totals["downlink_bytes"] == result["downlink"]["wire_bytes"] > 0
