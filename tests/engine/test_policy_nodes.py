"""The floor, the log and the dry run at real `bitlogit node` processes, and the audit of their jobs."""

import subprocess
import zlib

import pytest

import bitlogit
from benchmarks.cluster import BITLOGIT, TIMEOUT, Cluster
from bitlogit.data.answers import ContentsQuery
from bitlogit.protocol import Kind
from bitlogit_coordinator.audit import audit
from data.support import assert_pooled_fit, patients, save, with_cell
from network.support import recorded, until

A, B = patients(200, 1), patients(200, 2)


def test_one_rare_row_stays_at_a_default_node(tmp_path):
    rare = save(tmp_path, with_cell(A, 10, "ward", "rare-disease"), "a.csv")
    with Cluster(tmp_path) as cluster:
        cluster.coordinator("--label", "y", "--workers", 2)
        cluster.node("b", save(tmp_path, B, "b.csv"))
        until(cluster.invite.exists)
        command = [
            *BITLOGIT,
            "node",
            rare,
            "--invite",
            cluster.invite,
            "--state",
            tmp_path / "dry",
            "--dry-run",
        ]
        shown = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, check=True).stdout
        assert 'These stay here: "rare-disease"' in shown and not (tmp_path / "dry").exists()
        cluster.node("a", rare)
        result = cluster.result()
        assert cluster.wait("a") == 0 and ContentsQuery.discloses in cluster.log("a")
    assert [site["withheld"] for site in result["sites"]] == [1, 0]
    assert_pooled_fit(result, A.drop(10), B)
    surveys = [
        zlib.decompress(frame.payload, -15)
        for request, frames in recorded(cluster.out)
        for frame in frames
        if request.budget.kind is Kind.SURVEY
    ]
    stored = [path.read_bytes() for path in cluster.out.rglob("*") if path.is_file()]
    assert any(b"north" in text for text in surveys)
    assert not any(b"rare-disease" in text for text in (*surveys, *stored))


@pytest.mark.slow
def test_describe_and_validate_leave_journals_that_replay(tmp_path):
    files = [str(save(tmp_path, frame, f"{name}.csv")) for name, frame in (("a", A), ("b", B))]
    bitlogit.fit(files, label="y").save(tmp_path / "model.json")
    for words in (["describe", *files, "--label", "y"], ["validate", str(tmp_path / "model.json"), *files]):
        command = [*BITLOGIT, *words, "--min-cell", "3", "--out", tmp_path / words[0]]
        shown = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, check=True).stdout
        assert "400 rows at 2 sites" in shown
        found = audit(tmp_path / words[0])
        assert not found.obstacle and "result.json" in found.checked
