"""A node's life: wait for an invite, join one run, and keep rejoining it until it ends."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from bitlogit.data.spec import TableSpec
from bitlogit.errors import BitlogitError
from bitlogit_node.account import Account
from bitlogit_node.connection import Disconnected, WrongToken, connect
from bitlogit_node.conversation import Conversation, Data, Limits
from bitlogit_proto.channels import DEFAULT_DEADLINE
from bitlogit_proto.invite import Invite

FIRST_PAUSE, LONGEST_PAUSE = 0.05, 1.0


@dataclass(frozen=True)
class NodeSettings:
    invite: Path
    state: Path
    name: str = ""  # only a node with no file may have none
    file: Path | None = None
    encoding: str | None = None  # None for the one that the coordinator names
    limits: Limits = field(default_factory=Limits)
    deadline: float = DEFAULT_DEADLINE  # seconds without a coordinator


class Node:
    def __init__(self, settings: NodeSettings, log: Callable[[str], None]) -> None:
        self._settings, self._log = settings, log
        self._data = open_file(settings.file, settings.encoding) if settings.file else None
        self._accounts: dict[str, Account] = {}  # by run; a stale invite may name one that is never joined
        self._joined: str | None = None
        self._wait_afresh()

    def read_ahead(self, spec: TableSpec) -> None:
        """Read the file now, as a run with this spec will ask. A fault is left for the run to meet."""
        from bitlogit.data.readers.source import Reading
        from bitlogit.data.shard import FileShard

        if self._data and isinstance(self._data.shard, FileShard) and spec.reference is None:
            with suppress(BitlogitError):
                self._data.shard.table(Reading(spec))

    def run(self) -> None:
        """Return when the run has finished."""
        try:
            while True:
                try:
                    return self._attend()
                except Disconnected as obstacle:
                    self._pause(str(obstacle).rstrip("."))
        finally:
            for account in self._accounts.values():
                account.close()

    def _attend(self) -> None:
        path = self._settings.invite
        invite = Invite.read(path)
        if invite is None:
            raise Disconnected(f"{path} doesn't exist")
        if self._joined not in (None, invite.run):
            raise BitlogitError(f"{path} now invites to another run. Start the node again to join that one.")
        if invite.outcome and not self._joined:
            raise Disconnected(f"the run of {path} has ended")
        if invite.outcome == "failed":
            raise BitlogitError("The run has failed. The coordinator's log says why.")
        if not invite.outcome:
            try:
                self._converse(invite)
            except WrongToken:
                if Invite.read(path) == invite:
                    raise
                raise Disconnected(f"{path} was replaced") from None
        self._log(f"The run has finished. This node sent {self._accounts[invite.run].sent_bytes:,} bytes.")

    def _converse(self, invite: Invite) -> None:
        with connect(invite, self._settings.deadline) as connection:
            conversation = Conversation(connection, self._account(invite.run), self._settings.limits)
            name, data = conversation.join(self._settings.name, self._data)
            self._joined = invite.run
            self._log(f"Joined the run at {invite.address} as {name}.")
            try:
                conversation.serve(data)
            finally:
                self._wait_afresh()

    def _account(self, run: str) -> Account:
        settings = self._settings
        if run not in self._accounts:
            self._accounts[run] = Account.open(settings.state, run, settings.name)
            if self._data and settings.file:
                self._accounts[run].require_data(self._data.fingerprint, settings.file)
        return self._accounts[run]

    def _wait_afresh(self) -> None:
        self._since, self._next_pause = time.monotonic(), FIRST_PAUSE
        self._logged: set[str] = set()

    def _pause(self, obstacle: str) -> None:
        deadline = self._settings.deadline
        if time.monotonic() - self._since > deadline:
            raise BitlogitError(
                f"No coordinator for {deadline:g} s: {obstacle}. Start it, and then this node again."
            )
        if obstacle not in self._logged:
            self._log(f"Waiting for the coordinator: {obstacle}.")
        self._logged.add(obstacle)
        time.sleep(self._next_pause)
        self._next_pause = min(1.3 * self._next_pause, LONGEST_PAUSE)


def open_file(file: Path, encoding: str | None) -> Data:
    from bitlogit.data.shard import FileShard

    shard = FileShard(file, encoding)
    shard.preload()
    return Data(shard, shard.fingerprint())
