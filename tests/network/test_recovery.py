"""Real processes are stopped, lost and started again."""

import json
import resource
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from benchmarks.cluster import BITLOGIT
from bitlogit.engine.job import Job
from bitlogit.engine.local import simulate
from bitlogit.journal.invite import Invite
from network.support import last_line, until

RUN = ("--workers", 2, "--dim", 4, "--rows", 20_000)


def assert_undisturbed(result):
    simulated = simulate(Job.from_json(result["job"]))
    assert result["coefficients"] == simulated["coefficients"]
    assert result["uplink"]["message_bits"] == simulated["uplink"]["message_bits"]


def join_and_die(cluster, key, *arguments):
    cluster.node(key, *arguments)
    until(lambda: "Joined" in cluster.log(key))
    cluster.kill(key)


@pytest.mark.slow
def test_seeded_faults_change_nothing():
    script = Path(__file__).parents[2] / "benchmarks/faults.py"
    command = subprocess.run(
        [sys.executable, script, "--runs", "2", "--first-seed", "5"], capture_output=True, text=True
    )
    assert "2 of 2 runs gave the undisturbed result" in command.stdout, command.stdout + command.stderr


@pytest.mark.slow
def test_a_full_disk_stops_the_run_and_its_torn_journal_resumes(cluster):
    cluster.node("a")
    cluster.node("b")
    small_disk = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (15_000, 15_000))
    cluster.coordinator(*RUN, preexec_fn=small_disk)
    assert cluster.wait("coordinator") == 1
    assert "journal can't be written: File too large. To resume" in last_line(cluster.log("coordinator"))
    assert (cluster.out / "journal").stat().st_size == 15_000
    cluster.restart("coordinator")
    result = cluster.result()
    assert_undisturbed(result)
    assert result["uplink"]["wire_bytes"] < 20_500  # the frame that was stored is not asked for again
    assert cluster.wait("a") == cluster.wait("b") == 0


@pytest.mark.slow
def test_a_run_names_the_node_that_stays_away_and_resumes(cluster, sites, bitlogit):
    options = ("--workers", 2, "--label", "y")
    cluster.coordinator(*options, "--deadline", 60)
    join_and_die(cluster, "first", sites[0])
    cluster.node("second", sites[1])
    until(lambda: "Waiting for site0 (away)" in cluster.log("coordinator"))
    cluster.processes["coordinator"].terminate()
    assert cluster.wait("coordinator") == 1
    assert "Stopped. To resume" in last_line(cluster.log("coordinator"))
    cluster.coordinator(*options, "--deadline", 0.5)
    assert cluster.wait("coordinator") == 1
    assert "waiting 0.5 s for site0 (away)" in last_line(cluster.log("coordinator"))

    # The second site has answered, so it comes back only with its state and with the same file.
    cluster.processes["second"].terminate()
    assert (cluster.wait("second"), last_line(cluster.log("second"))) == (1, "bitlogit: Stopped.")
    cluster.coordinator(*options)
    stranger = bitlogit("node", sites[1], "--invite", cluster.invite, "--state", "elsewhere")
    assert stranger.returncode == 2 and "name site1 is taken" in last_line(stranger.stderr)
    original = sites[1].read_text()
    sites[1].write_text(original + "0,0,0,1\n")
    cluster.restart("second")
    assert cluster.wait("second") == 2 and "has changed" in last_line(cluster.log("second"))
    sites[1].write_text(original)
    cluster.restart("first")
    cluster.restart("second")
    undisturbed = json.loads(bitlogit("fit", *sites, "--label", "y", "--json").stdout)
    assert cluster.result()["coefficients"] == undisturbed["coefficients"]


@pytest.mark.parametrize("kind", ["synthetic", "files"])
@pytest.mark.slow
def test_min_workers_finishes_without_a_dead_node_and_one_that_never_came(cluster, sites, bitlogit, kind):
    files = [[path] if kind == "files" else ["--name", path.stem] for path in sites]
    options = ("--label", "y") if kind == "files" else ("--scheme", "score", "--dim", 4, "--rows", 4500)
    cluster.coordinator("--workers", 3, *options)
    join_and_die(cluster, "dead", *files[0])
    cluster.node("live", *files[1])
    until(lambda: "Joined" in cluster.log("live"))
    cluster.kill("coordinator")
    cluster.coordinator("--workers", 3, *options, "--min-workers", 1, "--deadline", 2)
    result = cluster.result()
    assert result["rows"] == 1500
    assert {site["name"] for site in result["sites"] if not site["lost"]} == {"site1"}
    warnings = " ".join(result["warnings"])
    assert "site0 was lost" in warnings
    assert ("1 of 3 sites never joined" if kind == "files" else "node-003 was lost") in warnings
    assert cluster.wait("live") == bitlogit("audit", cluster.out).returncode == 0


@pytest.mark.slow
def test_runs_under_one_parent_share_an_invite_and_a_state_folder(cluster):
    """As containers do: identical nodes, and the same command again and again."""
    runs, cluster.invite = cluster.folder / "runs", cluster.folder / "shared" / "invite"
    command = [*BITLOGIT, "coordinator", "--runs", runs, "--invite", cluster.invite, *RUN]
    cluster.start("coordinator", command)
    join_and_die(cluster, "a")
    cluster.restart("coordinator")
    cluster.restart("a")
    cluster.node("b")
    assert [cluster.wait(key) for key in cluster.processes] == [0, 0, 0]
    assert len(list(runs.iterdir())) == 1 and Invite.read(cluster.invite).outcome == "finished"

    cluster.restart("a")
    cluster.restart("b")
    until(lambda: "has ended" in cluster.log("a"))
    cluster.restart("coordinator")
    assert [cluster.wait(key) for key in cluster.processes] == [0, 0, 0]
    first, second = (json.loads(path.read_text()) for path in runs.glob("*/result.json"))
    assert first["coefficients"] == second["coefficients"]
    assert_undisturbed(first)


def test_a_frozen_node_delays_the_run_and_no_more(cluster):
    cluster.coordinator(*RUN)
    cluster.node("a")
    until(lambda: "Joined" in cluster.log("a"))
    cluster.processes["a"].send_signal(signal.SIGSTOP)
    cluster.node("b")
    until(lambda: (cluster.out / "journal").stat().st_size > 10_000)
    assert cluster.processes["coordinator"].poll() is None
    cluster.processes["a"].send_signal(signal.SIGCONT)
    assert_undisturbed(cluster.result())
