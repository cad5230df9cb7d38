"""`run` and `fit` as a user meets them: bad input, used folders and interruptions."""

import json
import os
import re
import resource
import shutil
import signal
import socket
from functools import partial

import psutil
import pytest

from benchmarks.cluster import BITLOGIT
from bitlogit.data.site_names import name_files
from bitlogit.engine.job import Job
from bitlogit.engine.local import simulate
from bitlogit.errors import InputError
from bitlogit_cli.main import main
from bitlogit_cli.terminal import print_table
from network.support import last_line, until

SMALL = ("run", "--dim", 3, "--rows", 3000, "--workers", 2, "--out", "out")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run --bits 1", "needs --bits of 2 or more"),
        ("run --bits 0 --scheme score", "--bits is 0"),
        ("run --bits many", "invalid int value"),
        ("run --scheme pooled --bits 8", "takes no --bits"),
        ("run --scheme telepathy", "No scheme named"),
        ("run --dim 1000000", "--dim is 1,000,000"),
        ("run --workers 1000", "--workers is 1,000"),
        ("run --deadline -1", "seconds above 0"),
        ("fit absent.csv --label y", "absent.csv doesn't exist"),
        ("fit site0.csv", "--label"),
        ("fit site0.csv ./site0.csv --label y", "are one file"),
        ("fit site0.csv --label y --bits 8 --reference absent.csv", "reference"),
        ("coordinator --workers 2 --listen everywhere", "not an address"),
        ("coordinator --workers 2 --min-workers 3", "--min-workers is 3"),
        ("coordinator --workers 2 --label y --dim 5", "--dim is for synthetic rows"),
        ("coordinator --workers 2 --ignore x", "--ignore is for files"),
        ("coordinator --workers 2 --out site0.csv", "not a folder"),
        ("coordinator --sites a,A --label y", "differ in more than case"),
        ("serve --sites a,../b --out study", "can't name a site"),
        ("coordinator --devices 10 --label y --bits 8", "needs --schema"),
        ("node site0.csv --invite later --policy absent.toml", "policy absent.toml can't be read"),
        ("node --invite site0.csv", "not an invite"),
        ("audit .", "no journal"),
    ],
)
def test_bad_input_gets_one_line_before_anything_starts(command, cause, sites, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert sorted(tmp_path.iterdir()) == sites


def test_a_port_in_use(bitlogit):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        command = bitlogit("coordinator", "--workers", 1, "--listen", f"127.0.0.1:{taken.getsockname()[1]}")
    (line,) = command.stderr.splitlines()
    assert command.returncode == 2 and "port is in use" in line


@pytest.mark.slow
def test_a_sites_refusal_ends_the_run_and_the_mended_command_may_reuse_the_folder(bitlogit, sites):
    fit = ("fit", *sites, "--out", "out", "--label")
    for options, cause in [
        (["z"], "^bitlogit: site0.csv"),
        (["y", "--min-rows", 2000], "site0: .*--min-rows"),
    ]:
        command = bitlogit(*fit, *options)
        assert command.returncode == 2 and re.search(cause, last_line(command.stderr))
    command = bitlogit(*fit, "y", "--bits", 8, "--max-uplink", 1000)
    assert command.returncode == 2 and "--max-uplink" in last_line(command.stderr)
    command = bitlogit(*fit, "y", "--bits", 8)
    assert command.returncode == 0 and "Resuming" in command.stderr and "intercept" in command.stdout


@pytest.mark.slow
def test_a_used_folder_is_never_overwritten(bitlogit, tmp_path):
    first = bitlogit(*SMALL, "--json")
    files = {path: path.read_bytes() for path in (tmp_path / "out").iterdir() if path.is_file()}
    other = bitlogit(*SMALL, "--bits", 4)
    assert other.returncode == 2 and "bits is 8, not 4" in last_line(other.stderr)
    again = bitlogit(*SMALL, "--json")
    assert (again.returncode, again.stdout) == (0, first.stdout)
    assert {path: path.read_bytes() for path in files} == files
    (tmp_path / "out/journal").unlink()
    assert "would overwrite" in last_line(bitlogit(*SMALL).stderr)


@pytest.mark.slow
def test_an_old_result_doesnt_pass_for_that_of_a_changed_file(bitlogit, sites, tmp_path):
    fit = ("fit", *sites, "--label", "y", "--columns", "x0,x2", "--out", "out")
    assert bitlogit(*fit).returncode == 0
    names = [line.split(",")[0] for line in (tmp_path / "out/coefficients.csv").read_text().splitlines()]
    assert names == ["name", "intercept", "x0", "x2"]
    sites[1].write_text(sites[1].read_text() + "0,0,0,1\n")
    command = bitlogit(*fit)
    assert command.returncode == 2 and "site1.csv has changed" in last_line(command.stderr)
    shutil.rmtree(tmp_path / "out/nodes")
    command = bitlogit(*fit)
    assert command.returncode == 2 and "no longer shows" in last_line(command.stderr) and not command.stdout


def test_a_run_that_doesnt_converge_is_written_and_exits_3(bitlogit, tmp_path):
    (tmp_path / "apart.csv").write_text("x,y\n" + "".join(f"{x / 8},{int(x > 0)}\n" for x in range(-20, 20)))
    assert bitlogit("fit", "apart.csv", "--label", "y").returncode == 3
    (path,) = tmp_path.glob("runs/*/result.json")
    assert json.loads(path.read_text())["converged"] is False


@pytest.mark.parametrize(("megabytes", "status"), [(512, 0), (300, 1)])
def test_a_limit_on_address_space_gives_the_fit_or_one_line(bitlogit, sites, megabytes, status):
    limit = partial(resource.setrlimit, resource.RLIMIT_AS, (megabytes << 20, megabytes << 20))
    command = bitlogit("fit", *sites, "--label", "y", preexec_fn=limit)
    assert command.returncode == status, command.stderr
    assert ("ulimit -v" in last_line(command.stderr)) == bool(status)


def start_long_run(cluster, rows):
    command = [*BITLOGIT, "run", "--dim", 4, "--workers", 2, "--rows", rows, "--out", cluster.out]
    cluster.start("coordinator", command, process_group=0)
    journal = cluster.out / "journal"
    until(lambda: journal.exists() and journal.stat().st_size > 10**6)
    return psutil.Process(cluster.processes["coordinator"].pid).children()


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_no_node_outlives_the_launcher(cluster, stop):
    nodes = start_long_run(cluster, 10**10)
    assert len(nodes) == 2
    # A terminal sends Ctrl-C to the whole group.
    (os.killpg if stop == signal.SIGINT else os.kill)(cluster.processes["coordinator"].pid, stop)
    status = cluster.wait("coordinator")
    until(lambda: all(map(is_gone, nodes)), seconds=5)
    if stop != signal.SIGKILL:
        assert status == 1 and "Stopped. To resume" in last_line(cluster.log("coordinator"))


@pytest.mark.slow
def test_the_launcher_restarts_a_killed_node(cluster):
    start_long_run(cluster, 9 * 10**6)[0].kill()
    result = cluster.result()
    assert "Starting it again" in cluster.log("coordinator")
    assert result["coefficients"] == simulate(Job.from_json(result["job"]))["coefficients"]


def test_sites_are_named_by_as_little_of_their_paths_as_tells_them_apart(tmp_path):
    names = ["north/data.csv", "south/data.csv", "a.csv.gz", "b.csv", "b.parquet", "new\nline.csv"]
    paths = [tmp_path / name for name in [*names, os.fsdecode(b"\xff.csv")]]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    expected = ["north/data.csv", "south/data.csv", "a", "b.csv", "b.parquet", r"new\nline", r"\udcff"]
    assert name_files(paths) == dict(zip(expected, paths, strict=True))
    (tmp_path / "link.csv").symlink_to(paths[0])
    with pytest.raises(InputError, match="one file"):
        name_files([*paths, tmp_path / "link.csv"])


def test_a_table_shows_its_cells_as_text(capsys):
    print_table("Title", ["name", "value"], [["\x1b[2J[bold]", "-1.5"], ["日本", "20"]])
    assert capsys.readouterr().out.splitlines()[3:5] == [r"\x1b[2J[bold]   -1.5", "日本              20"]
