import json
import shutil
from contextlib import closing

import numpy as np
import pytest

from bitlogit.errors import BitlogitError
from bitlogit.journal.log import RecordFile
from bitlogit.journal.rounding import agree
from bitlogit.journal.verify import file_digest
from bitlogit_coordinator.audit import audit
from bitlogit_proto import journal_pb2 as stored
from network.support import experiment, last_line, run_node, serving


def finish(folder, job):
    with serving(folder, job) as (_, future):
        run_node(folder)
        return future.result()


def forge(folder, change):
    """Rewrite the journal with a sound chain, as someone would who knows the format."""
    path = folder / "journal"
    with closing(RecordFile(path, writable=False)) as file:
        records = [stored.Record.FromString(body) for _, body in file.scan()]
    path.unlink()
    with closing(RecordFile(path, writable=True)) as file:
        for record in records:
            change(record)
            file.append(record.SerializeToString())


def test_the_journal_alone_gives_the_result(tmp_path):
    result = finish(tmp_path / "run", experiment("score", bits=8, rows=5000))
    shutil.copy(tmp_path / "run/journal", tmp_path)
    assert audit(tmp_path).result == result


def test_any_changed_byte_fails(tmp_path):
    finish(tmp_path, experiment(rows=200))
    for name, step in [("journal", 1), ("result.json", 97), ("ledger.csv", 7)]:
        content = (tmp_path / name).read_bytes()
        for place in range(0, len(content), step):
            (tmp_path / name).write_bytes(
                content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :]
            )
            with pytest.raises(BitlogitError, match="changed"):
                audit(tmp_path)
        (tmp_path / name).write_bytes(content)
    assert audit(tmp_path).checked == ["ledger.csv", "result.json"]


@pytest.mark.parametrize(
    ("scheme", "cause"), [("grouped", "another coefficients"), ("score", "not the request")]
)
def test_forged_frames_fail_the_recomputation(tmp_path, scheme, cause):
    finish(tmp_path, experiment(scheme, bits=8, rows=5000))

    def reverse(record):
        if record.HasField("frame"):
            record.frame.payload = bytes(octet ^ 1 for octet in record.frame.payload)

    forge(tmp_path, reverse)
    with pytest.raises(BitlogitError, match=cause):
        audit(tmp_path)


def test_a_forged_bit_count_fails_the_recount(tmp_path):
    result = finish(tmp_path, experiment())
    result["uplink"]["message_bits"] -= 1
    (tmp_path / "result.json").write_text(json.dumps(result))

    def reseal(record):
        if record.HasField("end"):
            record.end.files["result.json"] = file_digest(tmp_path / "result.json")

    forge(tmp_path, reseal)
    with pytest.raises(BitlogitError, match="gives messages, bits and bytes as"):
        audit(tmp_path)


def test_rounding_is_tolerated_and_no_more():
    values = np.array([1, -2, 0, np.inf], np.float32)
    assert agree(values, values * np.float32(1 + 1e-6))
    assert not agree(values, values * np.float32(1.01))
    assert not agree(10**6, 10**6 + 1)


def test_a_changed_reference_is_noticed(bitlogit, sites, tmp_path):
    fit = ("fit", sites[0], "--label", "y", "--bits", 16, "--reference", "site1.csv", "--out", "out")
    assert bitlogit(*fit).returncode == 0
    shutil.copy(sites[1], tmp_path / "kept.csv")
    sites[1].write_text(sites[1].read_text() + "0,0,0,1\n")
    assert "reference content is" in last_line(bitlogit(*fit).stderr)
    command = bitlogit("audit", "out")
    assert command.returncode == 1 and "not the reference file" in last_line(command.stderr)
    command = bitlogit("audit", "out", "--reference", "kept.csv")
    assert command.returncode == 0 and "24,000" in command.stdout
