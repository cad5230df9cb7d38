"""What release 0.1.0 stored still opens. The folders in format1/ are its own output."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

import bitlogit
from bitlogit.errors import BitlogitError, ProtocolError
from bitlogit.journal.invite import Invite
from bitlogit.protocol import Budget, Kind, Request
from bitlogit_cli.main import main
from bitlogit_coordinator.audit import audit
from bitlogit_coordinator.folder import open_journal
from bitlogit_coordinator.journal import Journal
from bitlogit_node.account import Account
from network.support import forge, reseal

FITS = ["fit-pooled", "fit-score", "fit-reference"]
FINISHED = ["grouped", "moment", "score", "pooled", *FITS]


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format1"), tmp_path / "format1"))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("run", FINISHED)
def test_a_finished_run_is_verified_and_loads(run, capsys):
    result = json.loads(Path(run, "result.json").read_text())
    assert main(["audit", run]) == 0
    shown = capsys.readouterr()
    assert "Verified" in shown.err and "Not recomputed" in shown.err and "0.1.0" in shown.err
    assert f"{result['uplink']['message_bits']:,}" in shown.out.splitlines()[-2]
    assert [row.estimate for row in bitlogit.load(run).coefficients.values()] == [
        row["estimate"] for row in result["coefficients"]
    ]


@pytest.mark.parametrize("run", ["grouped", "fit-score"])
def test_a_finished_run_is_reported(run):
    assert main(["report", run]) == 0
    assert "<svg" in (page := Path(run, "report.html").read_text()) or "data:image" in page


@pytest.mark.parametrize("run", FITS)
def test_a_fit_predicts(run, capsys):
    assert main(["predict", run, "public.csv"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 201


@pytest.mark.parametrize("run", FINISHED)
def test_a_changed_byte_fails_the_audit(run):
    for name in [*audit(Path(run)).checked, "journal"]:
        path = Path(run, name)
        content = path.read_bytes()
        for place in range(0, len(content), len(content) // 5):
            path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
            with pytest.raises(BitlogitError, match="changed"):
                audit(Path(run))
        path.write_bytes(content)


def test_a_forged_length_or_count_is_found_with_no_estimator():
    def shorten(record):
        if record.HasField("frame"):
            record.frame.bits, record.frame.payload = record.frame.bits - 8, record.frame.payload[1:]

    forge(Path("grouped"), shorten)
    with pytest.raises(BitlogitError, match="wrong length"):
        audit(Path("grouped"))
    result = json.loads(Path("score/result.json").read_text())
    result["sites"][1]["uplink"]["message_bits"] -= 4
    reseal(Path("score"), result)
    with pytest.raises(BitlogitError, match="bits and bytes"):
        audit(Path("score"))


@pytest.mark.parametrize(
    "command",
    [
        "fit north.csv south.csv --label y --bits 16 --out unfinished-fit",
        "coordinator --workers 2 --dim 3 --rows 2000 --bits 4 --out unfinished-grouped",
    ],
)
def test_an_unfinished_run_says_how_to_go_on_and_loses_nothing(command, bitlogit):
    folder = Path(command.split()[-1])
    before = contents(folder)
    with Journal(folder, writable=False) as journal:
        assert journal.rounds and journal.frames
    with pytest.raises(BitlogitError, match=r"another revision.*left as it is.*bitlogit 0\.1\.0"):
        open_journal(folder, journal.settings)
    with pytest.raises(BitlogitError, match=r"unfinished.*bitlogit 0\.1\.0"):
        audit(folder)
    ended = bitlogit(*command.split(), cwd=Path.cwd())
    assert ended.returncode == 2 and "another revision" in ended.stderr
    assert contents(folder) == before


def test_a_finished_fit_gives_its_result_again(bitlogit):
    fit = ("fit", "north.csv", "south.csv", "--label", "y", "--out", "fit-pooled", "--json")
    assert json.loads(bitlogit(*fit, cwd=Path.cwd()).stdout) == json.loads(
        Path("fit-pooled/result.json").read_text()
    )


def test_an_invite_and_a_nodes_account_open():
    invite = Invite.read(Path("unfinished-fit/invite"))
    assert (invite.role, invite.site, invite.terms) == ("node", "", None)
    with closing(Account.open(Path("unfinished-fit/nodes"), invite.run, "north")) as account:
        assert 500 < account.sent_bytes <= 600 and len(account.versions[""]) == 32
        with pytest.raises(ProtocolError, match="second message"):
            account.disclosed.claim("", "any order", "another request", range(5))


@pytest.mark.parametrize(
    ("budget", "rows"),
    [
        (Budget(Kind.STRICT, 8), 65_536),
        (Budget(Kind.STRICT, 1000), 8_192),
        (Budget(Kind.AVERAGE, 2), 16_384),
        (Budget(Kind.BATCH, 8, 100), 6_552_000),
    ],
)
def test_rows_are_cut_into_frames_as_in_every_stored_journal(budget, rows):
    assert len(Request("any", budget, {0: range(10**8)}, 0).frame_span(0, 0)) == rows
