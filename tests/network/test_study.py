"""A standing study, with its coordinator, nodes and analysts as threads that talk over loopback."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import pytest

import bitlogit
from bitlogit.data.spec import TableSpec
from bitlogit.engine.job import complete_job
from bitlogit.errors import BitlogitError, InputError
from bitlogit.journal.invite import Invite
from bitlogit.schemes.options import Options
from bitlogit_coordinator.audit import audit
from bitlogit_coordinator.client import ask_study
from bitlogit_coordinator.folder import open_journal
from bitlogit_coordinator.hosting import Hosting
from bitlogit_coordinator.settings import Settings
from bitlogit_coordinator.study import Study
from bitlogit_node.connection import connect
from bitlogit_node.limits import Limits
from bitlogit_node.node import Node
from bitlogit_node.site import NodeSettings
from bitlogit_proto.channels import WrongToken
from network.support import experiment, hello, send, until


def job(bits=None, **columns):
    return complete_job(Options("", bits), TableSpec(**{"label": "y"} | columns), 0)


class Running:
    """A study of two sites. A job runs only when the test says so."""

    def __init__(self, folder, files, pool):
        self.folder, self.files, self.pool = folder, dict(zip("AB", files, strict=True)), pool
        self.invite, self.logs = folder / "analyst.invite", {"A": [], "B": []}
        self.stack, self.nodes = ExitStack(), []
        self.restart()

    def restart(self, sites=("A", "B")):
        self.stack.close()
        self.study = self.stack.enter_context(Study(self.folder, sites, Hosting(), lambda line: None))

    def node(self, site, **limits):
        invite, file = self.folder / "invites" / site, self.files[site]
        settings = NodeSettings(
            invite, self.folder / "state", "", file, limits=Limits(**limits), deadline=0.4
        )
        self.nodes.append(self.pool.submit(Node(settings, self.logs[site].append).run))

    def stop_nodes(self):
        """They give up once the study has been away for their deadline."""
        self.stack.close()
        while self.nodes:
            with pytest.raises(BitlogitError, match="No coordinator"):
                self.nodes.pop().result()
        self.restart()

    def ask(self, asked, **options):
        running = self.pool.submit(self.study.run_next)
        try:
            return ask_study(self.invite, asked, **{"deadline": 30} | options)
        finally:
            running.result()


@pytest.fixture
def study(tmp_path, sites):
    with ThreadPoolExecutor(8) as pool:
        running = Running(tmp_path / "study", sites, pool)
        with running.stack:
            yield running


def estimates(result):
    return [coefficient["estimate"] for coefficient in result["coefficients"]]


def test_jobs_follow_one_another_and_a_bad_one_leaves_the_study_running(study, sites, tmp_path):
    study.node("A"), study.node("B")
    steps = []
    whole = study.ask(job(), observer=steps.append, out=tmp_path / "copy")
    assert estimates(whole) == pytest.approx(estimates(bitlogit.fit(sites, label="y")), abs=1e-3)
    assert steps and [site["name"] for site in whole["sites"]] == ["A", "B"]
    with pytest.raises(InputError, match=r"A: .*nowhere"):
        study.ask(job(columns=("nowhere",)))
    with pytest.raises(InputError, match=r"A: .*sums only"):
        study.ask(job(bits=8))
    assert len(study.ask(job(columns=("x1",)))["coefficients"]) == 2
    for folder in (tmp_path / "copy", study.folder / "jobs/0001", study.folder / "jobs/0004"):
        found = audit(folder)
        assert not found.obstacle and "result.json" in found.checked
    failed = audit(study.folder / "jobs/0003")
    assert "sums only" in failed.obstacle and failed.result is None and failed.checked == ["failure.txt"]
    (study.folder / "jobs/0003/failure.txt").write_text("Another reason.")
    with pytest.raises(BitlogitError, match="was changed"):
        audit(study.folder / "jobs/0003")

    until(lambda: "Job 4 has finished" in study.logs["A"][-1])
    log = "\n".join(study.logs["A"])
    assert "Job 1, asked by the analyst" in log and "Job 3 is refused" in log
    logged = sum(int(line.split()[-2].replace(",", "")) for line in study.logs["A"] if "Job 1, round" in line)
    assert 0 < whole["sites"][0]["uplink"]["wire_bytes"] - logged < 50  # all but the hello
    assert any("Job 3 is refused" in path.read_text() for path in study.folder.glob("state/*/*.log"))


def test_no_invite_stands_in_for_another(study, tmp_path):
    site, analyst = Invite.read(study.folder / "invites/A"), Invite.read(study.invite)
    with pytest.raises(InputError, match="is for a site of a standing study"):
        ask_study(study.folder / "invites/A", job())
    replace(site, role="analyst").write(tmp_path / "relabelled")
    with pytest.raises(WrongToken):
        ask_study(tmp_path / "relabelled", job())
    with pytest.raises(WrongToken), connect(analyst):
        pass
    with connect(site) as connection, pytest.raises(InputError, match="for A alone"):
        send(connection, hello(name="B", has_file=True))
        connection.receive()
    assert not study.study.queue.jobs


def test_a_job_that_the_study_cant_run_is_not_queued(study, sites):
    for asked, cause in [(experiment(), "synthetic"), (job(8, reference=str(sites[0])), "no `reference`")]:
        with pytest.raises(InputError, match=cause):
            ask_study(study.invite, asked)
    assert not study.study.queue.jobs


def test_a_job_waits_for_a_site_up_to_its_deadline_unless_that_site_is_left_out(study):
    study.node("A")
    with pytest.raises(BitlogitError, match=r"waiting 0\.2 s for .*B \(not joined\)"):
        study.ask(job(), deadline=0.2)
    assert study.ask(job(leave_out=("B",)))["rows"] == 1500


def test_jobs_queue_over_a_restart_and_a_cancelled_one_never_runs(study):
    def interrupt(line):
        if "queued behind 1" in line:
            raise KeyboardInterrupt

    first = study.pool.submit(ask_study, study.invite, job(), 30)
    until(lambda: study.study.queue.jobs)
    with pytest.raises(KeyboardInterrupt):
        ask_study(study.invite, job(columns=("x0",)), log=interrupt)
    study.restart()
    assert [queued.number for queued in study.study.queue.pending()] == [1]
    study.node("A"), study.node("B")
    study.study.run_next()
    assert first.result()["converged"] and len(study.study.queue.jobs) == 2
    assert not (study.folder / "jobs/0002/journal").exists()


def test_a_site_that_is_added_later_waits_out_the_jobs_that_were_asked_before(study):
    study.restart(["A"])
    first = study.pool.submit(ask_study, study.invite, job(), 30)
    until(lambda: study.study.queue.jobs)
    study.restart()
    study.node("B")
    until(lambda: study.logs["B"])
    study.node("A")
    study.study.run_next()
    assert (first.result()["rows"], study.ask(job())["rows"]) == (1500, 3000)
    with pytest.raises(InputError, match="would overwrite"):
        open_journal(study.folder, Settings.of(job(), 2))


def test_a_running_job_can_be_cancelled(study):
    def interrupt(line):
        raise KeyboardInterrupt

    study.node("A")
    with pytest.raises(KeyboardInterrupt):
        study.ask(job(), log=interrupt)
    assert "cancelled" in (study.folder / "jobs/0001/run.log").read_text()
    assert "cancelled" in audit(study.folder / "jobs/0001").obstacle
    study.node("B")
    assert study.ask(job())["converged"]


def test_a_site_with_one_event_refuses_until_its_owner_lowers_the_floor(study, sites):
    header, *rows = sites[1].read_text().splitlines(keepends=True)
    events = [row for row in rows if row.endswith("1\n")]
    sites[1].write_text("".join([header, events[0], *(row for row in rows if row.endswith("0\n"))]))
    study.node("A"), study.node("B")
    with pytest.raises(InputError, match=r"B: .*min_cell=1"):
        study.ask(job())
    assert study.ask(job(leave_out=("B",)))["rows"] == 1500
    study.stop_nodes()
    study.node("A"), study.node("B", min_cell=1)
    assert study.ask(job())["rows"] == 3001 - len(events)


def test_a_node_notices_that_its_file_has_changed(study, sites):
    study.node("A"), study.node("B")
    assert study.ask(job())["rows"] == study.ask(job(columns=("x0",)))["rows"] == 3000
    assert not any("changed" in line for line in study.logs["A"])
    sites[0].write_text("".join(sites[0].read_text().splitlines(keepends=True)[:1001]))
    assert study.ask(job())["rows"] == 2500
    assert any("has changed" in line for line in study.logs["A"])


def test_a_policys_bytes_hold_across_jobs_and_restarts(study, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text("max_bits = 8\nmax_uplink = 2900\n")
    study.node("A", file=policy)
    study.node("B", file=policy, max_uplink=10**6)
    sent = study.ask(job(bits=8))["sites"][0]["uplink"]["wire_bytes"]
    assert 1500 < sent < 2900
    study.stop_nodes()
    study.node("A", file=policy), study.node("B", file=policy, max_uplink=10**6)
    with pytest.raises(InputError, match=r"A: .*max_uplink"):
        study.ask(job(bits=8))


def test_the_same_out_follows_the_same_job(study, tmp_path):
    study.node("A"), study.node("B")
    out = tmp_path / "copy"
    result = study.ask(job(), out=out)
    (out / "result.json").unlink()  # as if the analyst had been killed
    assert ask_study(study.invite, job(), out=out) == result == json.loads((out / "result.json").read_text())
    assert len(study.study.queue.jobs) == 1
    with pytest.raises(InputError, match="other settings"):
        ask_study(study.invite, job(columns=("x0",)), out=out)
    shutil.copytree(study.folder / "jobs/0001", tmp_path / "run")
    with pytest.raises(InputError, match="would overwrite"):
        ask_study(study.invite, job(), out=tmp_path / "run")
