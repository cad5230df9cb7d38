"""What the holder of an invite can do, and what it can't."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import pytest

from bitlogit.data.selection import select
from bitlogit.data.spec import TableSpec
from bitlogit.engine.job import Job
from bitlogit.engine.local import simulate
from bitlogit.errors import BitlogitError, InputError, ProtocolError
from bitlogit.schemes.options import Options
from bitlogit_node.connection import connect
from bitlogit_node.node import Node
from bitlogit_node.site import NodeSettings
from bitlogit_node.site_file import SiteFile
from bitlogit_proto import exchange_pb2 as wire
from network.support import experiment, hello, run_node, send, serving, until

FIT = Job(Options("pooled"), TableSpec("y"))


def run_sites(folder, sites, invites=("invite", "invite")):
    with ThreadPoolExecutor(2) as pool:
        pairs = zip(sites, invites, strict=True)
        for node in [pool.submit(run_node, folder, file=file, invite=folder / name) for file, name in pairs]:
            node.result()


def test_each_site_has_an_invite_that_is_good_for_its_name_alone(tmp_path, sites):
    with serving(tmp_path, FIT, workers=2, sites=("east", "west")) as (coordinator, future):
        assert not (tmp_path / "invite").exists()
        with pytest.raises(InputError, match="for east alone"):
            run_node(tmp_path, file=sites[0], invite=tmp_path / "invites/east", name="west")
        replace(coordinator.invites[0], site="west").write(tmp_path / "relabelled")
        with pytest.raises(InputError, match="coordinator says: This invite is for east alone"):
            run_node(tmp_path, file=sites[0], invite=tmp_path / "relabelled")
        run_sites(tmp_path, sites, ["invites/east", "invites/west"])
        assert [site["name"] for site in future.result()["sites"]] == ["east", "west"]


def test_named_sites_draw_the_same_synthetic_rows_as_nameless_ones(tmp_path):
    job = experiment(workers=2)
    with serving(tmp_path, job, workers=2, sites=("east", "west")) as (_, future):
        run_sites(tmp_path, [None, None], ["invites/west", "invites/east"])
        assert future.result()["coefficients"] == simulate(job)["coefficients"]


def test_a_stranger_with_the_shared_invite_cant_end_the_run_or_unseat_a_site(tmp_path, sites):
    with serving(tmp_path, FIT, workers=2) as (coordinator, future), ExitStack() as stack:
        invite, site = coordinator.invites[0], {"name": "site0", "has_file": True}
        with connect(invite) as connection, pytest.raises(ProtocolError, match="only what it has been asked"):
            send(connection, hello(name="stranger", has_file=True))
            connection.receive()
            send(connection, wire.Uplink(refusal=wire.Refusal(reason="Stop.", bad_input=True)))
            connection.receive()
        with connect(invite) as connection:
            send(connection, hello(**site, identity=b"the site"))
            connection.receive()
        until(lambda: not coordinator.dispatcher.outboxes)
        journalled = coordinator.dispatcher.journal.members[0].identity
        for identity in (b"stranger", journalled):
            with connect(invite) as connection, pytest.raises(InputError, match="name site0 is taken"):
                send(connection, hello(**site, identity=identity))
                connection.receive()
        for _ in range(60):  # more silent streams than the server has threads
            stack.enter_context(connect(invite))
        with connect(invite) as connection:
            send(connection, hello(**site, identity=b"the site"))
            assert connection.receive().welcome.name == "site0"
        assert not future.done()


def test_a_place_that_a_stranger_forfeits_goes_to_a_site(tmp_path, sites):
    with serving(tmp_path, FIT, workers=2) as (coordinator, future):
        with connect(coordinator.invites[0]) as connection, pytest.raises(BitlogitError):
            send(connection, hello(name="stranger", has_file=True))
            connection.receive()
            send(connection, wire.Uplink(refusal=wire.Refusal(reason="Stop.")))
            connection.receive()
        run_sites(tmp_path, sites)
        assert [site["name"] for site in future.result()["sites"]] == ["site0", "site1"]


def test_a_node_holds_the_coordinator_to_the_terms_in_its_invite(tmp_path):
    with serving(tmp_path, experiment(bits=8)) as (coordinator, future):
        invite = coordinator.invites[0]
        assert (invite.terms["scheme"], invite.terms["bits"]) == ("grouped", 8)
        replace(invite, terms=invite.terms | {"bits": 4}).write(tmp_path / "agreed")
        with pytest.raises(ProtocolError, match="beyond the terms"):
            run_node(tmp_path, invite=tmp_path / "agreed")
        with pytest.raises(ProtocolError, match="beyond the terms"):
            future.result()


def test_a_node_of_another_revision_refuses(tmp_path, monkeypatch):
    monkeypatch.setattr("bitlogit_node.site.revision", lambda scheme, files: f"{scheme} 99")
    with serving(tmp_path, experiment()), pytest.raises(InputError, match="revision is grouped 99"):
        run_node(tmp_path)


def test_a_refusals_cells_reach_the_sites_owner_and_not_the_coordinator(tmp_path, sites, bitlogit):
    sites[0].write_text(sites[0].read_text() + "Alice Smith,0,0,1\n")
    with serving(tmp_path, FIT) as (_, future):
        with pytest.raises(InputError, match="Alice Smith"):
            run_node(tmp_path, file=sites[0])
        with pytest.raises(InputError, match="x0") as refusal:
            future.result()
    assert "Alice" not in str(refusal.value) + refusal.value.private
    (log,) = tmp_path.glob("state/*/*.log")
    assert "Alice Smith" in log.read_text() and log.stat().st_mode & 0o077 == 0
    assert "Alice Smith" in bitlogit("fit", sites[0], "--label", "y").stderr


def test_a_node_that_is_still_reading_has_joined(tmp_path, sites, monkeypatch):
    with serving(tmp_path, FIT) as (coordinator, future):
        file, seen = SiteFile(sites[0], None, "site0"), []

        def read_slowly(*_):
            until(lambda: coordinator.dispatcher.outboxes, seconds=10)
            seen.append("joined")

        monkeypatch.setattr(file, "_read", read_slowly)
        file.read_ahead(select(FIT.data))
        Node(NodeSettings(tmp_path / "invite", tmp_path / "state", file=sites[0]), print, file).run()
        assert future.result()["converged"] and seen


def test_a_dry_run_connects_to_nothing_and_keeps_no_state(tmp_path, sites, bitlogit):
    with serving(tmp_path / "out", FIT) as (coordinator, _):
        shown = bitlogit("node", sites[0], "--invite", "out/invite", "--state", "state", "--dry-run")
        assert shown.returncode == 0 and "x2" in shown.stdout, shown.stderr
        assert not coordinator.dispatcher.journal.members and not (tmp_path / "state").exists()
