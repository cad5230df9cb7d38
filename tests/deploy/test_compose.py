"""docker-compose.yml and its example, on a real engine."""

import io
import json
import os
import secrets
import subprocess
import tarfile
from pathlib import PurePosixPath

import pytest

import bitlogit
from deploy.support import TIMEOUT, await_line, estimates

pytestmark = pytest.mark.docker

LONG_RUN = {"design": "gaussian", "rows": 4_000_000, "workers": 3}
"""Seconds of work are left after its first round."""


class Project:
    """Starts containers as a user would, and then watches and disturbs them with the SDK."""

    def __init__(self, engine, folder):
        self.engine, self.folder, self.name = engine, folder, f"bitlogit-test-{secrets.token_hex(4)}"

    def compose(self, *arguments, check=True, **settings):
        clean = {
            key: text for key, text in os.environ.items() if not key.startswith(("BITLOGIT_", "COMPOSE_"))
        }
        variables = {f"BITLOGIT_{name.upper()}": str(value) for name, value in settings.items()}
        done = subprocess.run(
            ["docker", "compose", "--project-name", self.name, *arguments],
            cwd=self.folder,
            env=clean | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=5 * TIMEOUT,  # the first one builds the image
        )
        assert done.returncode == 0 or not check, done.stdout
        return done

    def containers(self, service=None):
        labels = [f"com.docker.compose.project={self.name}"]
        labels += [f"com.docker.compose.service={service}"] if service else []
        return self.engine.containers.list(all=True, filters={"label": labels})

    @property
    def coordinator(self):
        return self.containers("coordinator")[0]

    def statuses(self):
        return [container.wait(timeout=TIMEOUT)["StatusCode"] for container in self.containers()]

    def results(self):
        """By the name of each run's folder, in order. An unfinished run has None."""
        chunks, _ = self.coordinator.get_archive("/runs")
        found = {}
        with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as archive:
            for member in archive:
                match PurePosixPath(member.name).parts:
                    case [_, run]:
                        found[run] = None
                    case [_, run, "result.json"]:
                        found[run] = json.load(archive.extractfile(member))
        return dict(sorted(found.items()))

    def freeze_mid_run(self, **settings):
        """Gives the nodes, paused after the first round."""
        self.compose("up", "--detach", **settings)
        nodes = self.containers("node")
        await_line(self.coordinator, "message bits")
        for node in nodes:
            node.pause()
        assert list(self.results().values())[-1] is None
        return nodes


def assert_same_fit(result, local):
    """A container's BLAS may round otherwise, and so move a rounded sum by one step."""
    for estimate, expected in zip(estimates(result), local.coefficients.values(), strict=True):
        assert abs(estimate - expected.estimate) < 0.01 * expected.std_error


def answer(result):
    return result["coefficients"], result["uplink"]["messages"], result["uplink"]["message_bits"]


@pytest.fixture(scope="module")
def new_project(engine, checkout):
    """The images stay until the last test has ended, so that their layers are built once."""
    projects = []

    def new(folder="."):
        projects.append(Project(engine, checkout / folder))
        return projects[-1]

    yield new
    for project in projects:
        project.compose("down", "--volumes", "--timeout", "0")
    for tag in [tag for image in engine.images.list() for tag in image.tags]:
        if tag.startswith(tuple(project.name for project in projects)):
            engine.images.remove(tag)


@pytest.fixture
def project(new_project):
    return new_project()


@pytest.fixture(scope="module")
def undisturbed(new_project):
    project = new_project()
    project.compose("up", **LONG_RUN)
    (result,) = project.results().values()
    return answer(result)


def test_up_runs_the_papers_experiment_and_keeps_the_result(project, tmp_path):
    output = project.compose("up").stdout
    assert project.statuses() == [0] * 5
    assert "with TLS" in output and "Theorem 1" in output

    project.compose("cp", "coordinator:/runs", str(tmp_path))
    (path,) = tmp_path.glob("runs/*/result.json")
    result = json.loads(path.read_text())
    assert (result["scheme"], result["uplink"]["message_bits"]) == ("grouped", 8 * 10**6)
    assert estimates(result) == pytest.approx(
        [each.estimate for each in bitlogit.simulate().coefficients.values()]
    )


def test_each_up_is_a_new_run_with_the_settings_of_its_environment(project):
    steps = [
        ({"workers": 2, "bits": 3, "dim": 5}, "grouped", 3),
        ({"workers": 2, "bits": 3, "dim": 5}, "grouped", 3),
        ({"workers": 5, "design": "student-t", "options": "--correlation 0.5 --degrees 7"}, "score", 8),
        ({"workers": 1, "design": "laplace", "scheme": "pooled", "seed": 3}, "pooled", None),
        ({"workers": 3, "design": "uniform", "scheme": "moment", "signal": 1, "bits": ""}, "moment", 8),
    ]
    for count, (settings, scheme, bits) in enumerate(steps, 1):
        output = project.compose("up", rows=50_000, **settings).stdout
        assert project.statuses() == [0] * (1 + settings["workers"]), output
        results = list(project.results().values())
        assert len(results) == count
        assert [results[-1][key] for key in ("scheme", "bits", "rows")] == [scheme, bits, 50_000]
        assert len(results[-1]["coefficients"]) == settings.get("dim", 28)
        assert f"{settings.get('design', 'class-conditional')} design" in output


def test_an_injected_proxy_is_not_used(project, tmp_path):
    """Nothing listens on that port of a container's own loopback."""
    proxied = {"environment": dict.fromkeys(["http_proxy", "https_proxy"], "http://127.0.0.1:9")}
    (tmp_path / "proxy.json").write_text(json.dumps({"services": {"coordinator": proxied, "node": proxied}}))
    project.compose("-f", "docker-compose.yml", "-f", tmp_path / "proxy.json", "up", rows=5000, workers=1)
    assert project.statuses() == [0, 0]


def test_a_bad_setting_stops_up_with_its_cause(project):
    done = project.compose("up", check=False, bits=1)
    assert done.returncode != 0 and "--bits" in done.stdout
    assert project.coordinator.attrs["State"]["ExitCode"] == 2
    assert {container.status for container in project.containers()} <= {"exited", "created"}


def test_up_resumes_a_stopped_run_even_after_another(project, undisturbed):
    nodes = project.freeze_mid_run(**LONG_RUN)
    (stopped,) = project.results()
    project.coordinator.stop()
    assert project.coordinator.attrs["State"]["ExitCode"] == 1  # by its own handler, not by SIGKILL
    for node in nodes:
        node.unpause()
    project.compose("down")

    project.compose("up", rows=20_000)
    assert project.statuses() == [0] * 5
    assert "Resuming" in project.compose("up", **LONG_RUN).stdout
    assert project.statuses() == [0] * 4
    results = project.results()
    assert len(results) == 2 and answer(results[stopped]) == undisturbed


def test_killing_one_node_and_disconnecting_another_changes_nothing(project, undisturbed):
    killed, cut_off, _ = nodes = project.freeze_mid_run(**LONG_RUN)
    network = project.engine.networks.get(f"{project.name}_default")
    network.disconnect(cut_off)
    for node in nodes:
        node.unpause()
    killed.kill()
    await_line(cut_off, "Waiting for the coordinator")

    assert project.coordinator.attrs["State"]["Health"]["Status"] == "healthy"
    for container in (project.coordinator, cut_off):
        assert container.exec_run(["stat", "--format=%u", "/proc/1"]).output == b"10001\n"

    killed.start()
    network.connect(cut_off)
    assert project.statuses() == [0] * 4
    assert list(map(answer, project.results().values())) == [undisturbed]


def test_the_example_mounts_one_file_into_each_node(new_project, checkout):
    project = new_project("examples/compose")
    project.compose("up")
    assert project.statuses() == [0] * 4
    mounted = [
        [mount["Destination"] for mount in container.attrs["Mounts"] if mount["Type"] == "bind"]
        for container in project.containers()
    ]
    assert sorted(mounted) == [[], ["/data/EWR.csv"], ["/data/JFK.csv"], ["/data/LGA.csv"]]
    (result,) = project.results().values()
    local = bitlogit.fit(sorted((checkout / "examples" / "flights").glob("*.csv")), "late", min_cell=3)
    assert_same_fit(result, local)


def test_the_study_answers_one_model_after_another_and_outlives_a_kill(new_project, checkout):
    project = new_project("examples/study")
    project.compose("up", "--detach")
    files = sorted((checkout / "examples" / "flights").glob("*.csv"))
    for formula, victim in [("late ~ dep_delay + hour", "coordinator"), ("late ~ dep_delay + site", "jfk")]:
        fit = ("fit", "--connect", "/invite/invite", "--formula", formula, "--json", "--deadline", "60")
        output = project.compose("run", "--rm", "--no-TTY", "analyst", *fit).stdout
        result, _ = json.JSONDecoder().raw_decode(output, output.index("{\n"))
        local = bitlogit.fit(files, formula=formula, min_cell=3)
        assert_same_fit(result, local)
        (container,) = project.containers(victim)
        container.kill()
        container.start()
    (site,) = project.containers("ewr")
    assert b"Job 2, asked by the analyst" in site.logs()
    assert json.loads(site.exec_run(["cat", "/invite/invite"]).output)["site"] == "EWR"
    assert project.coordinator.exec_run(["bitlogit", "audit", "/runs/study/jobs/0002"]).exit_code == 0


def test_the_fleet_example_fits_from_one_message_for_each_device(new_project):
    project = new_project("examples/fleet")
    project.compose("up")
    assert project.statuses() == [0, 0]
    assert "with TLS" in project.coordinator.logs().decode()
    (result,) = project.results().values()
    assert result["converged"]
    assert (result["uplink"]["message_bits"], result["uplink"]["summary_bits"]) == (8 * 12_000, 0)
