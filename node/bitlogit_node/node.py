"""A node's life: wait for an invite, and keep rejoining its run until that ends, or its study for good."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from bitlogit.engine.responder import Responder
from bitlogit.engine.revision import revision
from bitlogit.errors import BitlogitError, InputError, ProtocolError
from bitlogit.journal.invite import Invite
from bitlogit_node.account import Account
from bitlogit_node.connection import connect
from bitlogit_node.conversation import Conversation
from bitlogit_node.limits import Limits, terms_of
from bitlogit_proto import exchange_pb2 as wire
from bitlogit_proto.channels import DEFAULT_DEADLINE, Backoff, Disconnected, RunFailed, WrongToken
from bitlogit_proto.messages import decode_shard

if TYPE_CHECKING:
    from bitlogit_node.site_file import SiteFile

ROLES = ("node", "standing")


@dataclass(frozen=True)
class NodeSettings:
    invite: Path
    state: Path
    name: str = ""  # empty for the name in the invite, or else that of the file
    file: Path | None = None
    encoding: str | None = None  # None for the one that the coordinator names
    limits: Limits = field(default_factory=Limits)
    deadline: float | None = None  # seconds without a coordinator; by default a standing node has none
    local: bool = False  # started by its coordinator, whose user holds its rows

    def name_under(self, invite: Invite | None) -> str:
        from bitlogit.data.site_names import name_files

        if invite and invite.site and self.name not in ("", invite.site):
            raise InputError(f"The invite {self.invite} is for {invite.site} alone. Leave out `name`.")
        own = next(iter(name_files([self.file]))) if self.file else ""
        return self.name or (invite and invite.site) or own

    def open_file(self, invite: Invite | None) -> "SiteFile | None":
        if not self.file:
            return None
        from bitlogit_node.site_file import SiteFile  # a synthetic run needs none of its imports

        standing = invite is not None and invite.role == "standing"
        return SiteFile(self.file, self.encoding, self.name_under(invite), standing)

    def dry_run(self) -> Iterator[str]:
        """What would leave under the invite, with no connection made and no state touched."""
        from bitlogit.engine.dry_run import dry_run

        invite = Invite.read(self.invite, ROLES)
        if not (invite and (file := self.open_file(invite))):
            raise InputError(f"A dry run needs the site's file, and the invite {self.invite}. Pass both.")
        try:
            yield from dry_run(
                file.rows(None)[0], self.limits.policy(invite.role == "standing"), terms_of(invite)
            )
        except BitlogitError as error:
            raise error.revealed() from None


class Node:
    def __init__(
        self, settings: NodeSettings, log: Callable[[str], None], file: "SiteFile | None" = None
    ) -> None:
        """`file` is that of the settings, if it is open already."""
        self._settings, self._show, self._file = settings, log, file
        self._backoff = Backoff(settings.deadline or DEFAULT_DEADLINE, log)
        self._account: Account | None = None
        self._run = ""  # of the account; a stale invite may name one that is never joined
        self._joined = self._connected = False
        self._job = 0
        self._faults: dict[int, ProtocolError] = {}  # by job; answering again would end alike
        # The invite may change both, but a missing file or a bad policy should show before any wait.
        self._name, self._policy = settings.name_under(None), settings.limits.policy(standing=False)

    def run(self) -> None:
        """Return when the run has finished. In a standing study, never."""
        try:
            while True:
                try:
                    if self._attend():
                        return
                except Disconnected as obstacle:
                    self._connected = False
                    self._backoff.pause(obstacle)
        except BitlogitError as error:
            if self._account:
                self._account.note(str(error))
            raise
        finally:
            if self._account:
                self._account.close()

    def _attend(self) -> bool:
        """Read the invite and take part in one job. True if there will be no other."""
        path = self._settings.invite
        invite = Invite.read(path, ROLES)
        if invite is None:
            raise Disconnected(f"{path} doesn't exist")
        if self._joined and invite.run != self._run:
            raise BitlogitError(f"{path} now invites to another run. Start the node again to join that one.")
        if invite.outcome and not self._joined:
            raise Disconnected(f"the run of {path} has ended")
        if invite.outcome == "failed":
            raise BitlogitError("The run has failed. The coordinator's log says why.")
        account = self._account_for(invite)
        try:
            if invite.role == "standing":
                self._backoff.deadline = self._settings.deadline or math.inf
                self._take_job(invite, account)
                return False
            if not invite.outcome:
                self._take_run(invite, account)
        except WrongToken:
            if Invite.read(path) == invite:
                raise
            raise Disconnected(f"{path} was replaced") from None
        self._log(f"The run has finished. This node sent {account.sent_bytes:,} bytes.")
        return True

    def _account_for(self, invite: Invite) -> Account:
        if self._account and self._run == invite.run:
            return self._account
        if self._account:
            self._account.close()
            self._account = self._file = None
        settings = self._settings
        self._policy = settings.limits.policy(standing=invite.role == "standing")
        self._name, self._file = settings.name_under(invite), self._file or settings.open_file(invite)
        self._run, self._account = invite.run, Account.open(settings.state, invite.run, self._name)
        return self._account

    def _take_run(self, invite: Invite, account: Account) -> None:
        with connect(invite, self._backoff.deadline) as connection:
            conversation = Conversation(
                connection, account, self._policy.max_uplink, self._log, self._settings.local
            )
            welcome, self._joined = conversation.join(self._name, bool(self._file)), True
            self._log(f"Joined the run at {invite.address} as {welcome.name}. Terms: {terms_of(invite)}.")
            try:
                if self._file:  # no refusal, so that the run waits for the right file
                    self._file.rows(account.versions.get(""))
                conversation.serve(cache(partial(self._responder, invite, welcome, account)), "Round")
            finally:
                self._backoff.reset()

    def _take_job(self, invite: Invite, account: Account) -> None:
        with connect(invite) as connection, suppress(RunFailed):
            if not self._connected:
                where = f"the study at {invite.address} as {self._name}"
                self._log(f"Joined {where}. Its questions are logged in {account.log_path}.")
            self._joined = self._connected = True
            conversation = Conversation(connection, account, self._policy.max_uplink, self._log, False)
            try:
                self._answer_job(
                    conversation, invite, conversation.join(self._name, bool(self._file)), account
                )
            finally:
                self._backoff.reset()

    def _answer_job(
        self, conversation: Conversation, invite: Invite, welcome: wire.Welcome, account: Account
    ) -> None:
        job, spent = welcome.job, account.sent_bytes
        try:
            invite = replace(invite, terms=json.loads(job.terms))
            self._log(f"Job {job.number}, asked by the analyst {job.asker}: {terms_of(invite)}.")
            conversation.serve(
                cache(partial(self._responder, invite, welcome, account)), f"Job {job.number}, round"
            )
            outcome = "has finished."
        except Disconnected:
            raise
        except RunFailed:
            outcome = "has failed or was cancelled."
        except BitlogitError as error:
            outcome = f"is refused: {error}"
            if isinstance(error, ProtocolError):
                self._faults = {job.number: error}
        sent = f"Sent {account.sent_bytes - spent:,} bytes, and {account.sent_bytes:,} in the whole study."
        self._log(f"Job {job.number} {outcome} {sent}")

    def _responder(self, invite: Invite, welcome: wire.Welcome, account: Account) -> Responder:
        number = welcome.job.number if invite.role == "standing" else 0
        job = str(number or "")
        if number in self._faults:
            raise ProtocolError("The node's last answer in this job broke the protocol. Its log says how.")
        if (own := revision(welcome.scheme, bool(self._file))) != welcome.revision:
            raise InputError(f"The node's revision is {own}, not {welcome.revision}. Install one release.")
        if self._file:
            if number != self._job and self._file.refresh():
                self._log(f"{self._file.path} has changed, and is read again.")
            self._job = number
            shard, version = self._file.rows(account.versions.get(job))
        else:
            shard, version = decode_shard(welcome.shard), f"{welcome.shard.rows_seed:x}"
        return Responder(shard, self._policy, terms_of(invite), account.disclosed, version=version, job=job)

    def _log(self, line: str) -> None:
        self._show(line)
        if self._account:
            self._account.note(line)
