"""`bitlogit coordinator --devices` and `bitlogit devices`, as separate processes."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from benchmarks.cluster import BITLOGIT, Cluster
from bitlogit.data.readers.files import TableFile
from bitlogit.data.schema import parse_schema
from bitlogit.journal.invite import Invite
from bitlogit_cli.commands.devices import groups, read_rows
from bitlogit_cli.main import main
from bitlogit_coordinator.certificates import OWN_FILE, own_credentials
from devices.support import SCHEMA, calling, draw_rows, worst_error
from network.support import until


def write_rows(path, features, labels):
    np.savetxt(path, np.column_stack([features[:, 1:], labels]), "%.5g", ",", header="a,b,y", comments="")
    return path


@pytest.mark.slow
def test_a_killed_coordinator_keeps_every_message_that_it_acknowledged(tmp_path, capsys):
    """The run needs every row, and none is sent again once acknowledged. So a lost one would hang it."""
    features, labels = draw_rows(3000)
    files = [write_rows(tmp_path / f"{y}.csv", features[labels == y], labels[labels == y]) for y in (0, 1)]
    (tmp_path / "schema.toml").write_text(SCHEMA)
    own_credentials(tmp_path)
    tls = ["--certificate", tmp_path / OWN_FILE, "--key", tmp_path / OWN_FILE]
    with Cluster(tmp_path) as cluster:
        devices = [
            "devices",
            *map(str, files),
            "--invite",
            str(cluster.invite),
            "--state",
            str(tmp_path / "state"),
        ]
        cluster.coordinator("--schema", tmp_path / "schema.toml", "--bits", 8, "--devices", 3001, *tls)
        until(cluster.invite.exists)
        with calling(Invite.read(cluster.invite)) as (fetch, _):
            until(lambda: "Start devices" in cluster.log("coordinator"))
            early = fetch().ticket
        cluster.start("devices", [*BITLOGIT, *devices])
        until(lambda: cluster.log("coordinator").count("message bits") > 3)
        cluster.restart("coordinator")
        assert cluster.wait("devices") == 0
        with calling(Invite.read(cluster.invite)) as (_, send):
            send(early, b"\x00")
        result = cluster.result()
        assert "Resuming" in cluster.log("coordinator") and "with TLS" in cluster.log("coordinator")
    assert result["uplink"]["messages"] == 3001 and worst_error(result) < 4.5
    assert main(devices) == 0
    assert "3,000 devices have sent their message, 3,000 of them earlier." in capsys.readouterr().err
    assert main(["audit", str(cluster.out)]) == main(["report", str(cluster.out)]) == 0
    assert "Recomputed" in capsys.readouterr().err and (cluster.out / "report.html").is_file()


def test_equal_rows_are_devices_of_their_own_and_keep_their_keys(tmp_path, capsys):
    def keys(lines):
        (path := tmp_path / "rows.csv").write_text("\n".join(["a,b,y", *lines]))
        fleets = {path: read_rows(TableFile(path), parse_schema(SCHEMA))}
        return {key for group, _, _ in groups(fleets) for key in group}

    lines = ["1,2,0"] * 300 + ["1,2,1", "9,2,1", ",2,1"]
    before, after = keys(lines), keys(["3,3,1", *lines[::-1]])
    assert len(before) == 303 and before < after
    assert "2 of 303 rows are incomplete or outside the schema" in capsys.readouterr().err


@pytest.mark.slow
def test_nodes_under_a_schema_send_no_summary_bits(tmp_path):
    examples, out = Path(__file__).parents[2] / "examples", tmp_path / "run"
    files, schema = sorted((examples / "flights").glob("*.csv")), examples / "fleet" / "schema.toml"
    subprocess.run([*BITLOGIT, "fit", *files, "--schema", schema, "--bits", "8", "--out", out], check=True)
    assert json.loads((out / "result.json").read_text())["uplink"]["summary_bits"] == 0
    assert main(["audit", str(out)]) == 0
