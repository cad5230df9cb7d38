"""A node's life: wait for an invite, and keep rejoining its run until that ends, or its study for good."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from bitlogit.engine.responder import Responder
from bitlogit.errors import BitlogitError, ProtocolError
from bitlogit.journal.invite import Invite
from bitlogit_node.connection import connect
from bitlogit_node.conversation import Conversation
from bitlogit_node.site import ROLES, NodeSettings, Site, read_terms
from bitlogit_proto import exchange_pb2 as wire
from bitlogit_proto.channels import DEFAULT_DEADLINE, Backoff, Disconnected, RunFailed, WrongToken

if TYPE_CHECKING:
    from bitlogit_node.site_file import SiteFile


class Node:
    def __init__(
        self, settings: NodeSettings, log: Callable[[str], None], file: "SiteFile | None" = None
    ) -> None:
        """`file` is that of the settings, if it is open already."""
        settings.check()
        self._settings, self._log, self._file = settings, log, file
        self._backoff = Backoff(
            settings.deadline or DEFAULT_DEADLINE, (lambda _: None) if settings.local else log
        )
        self._site: Site | None = None  # a stale invite may give one that never joins
        self._joined = self._connected = False
        self._broken_job = 0  # one in which the protocol broke, so that answering again would end alike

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
            if self._site:
                self._site.account.note(str(error))
            raise
        finally:
            if self._site:
                self._site.account.close()

    def _attend(self) -> bool:
        """Read the invite and take part in one job. True if there will be no other."""
        path = self._settings.invite
        invite = Invite.read(path, ROLES)
        if invite is None:
            raise Disconnected(f"{path} doesn't exist")
        if invite.outcome and not self._joined:
            raise Disconnected(f"the run of {path} has ended")
        site = self._site_under(invite)
        if invite.outcome == "failed":
            raise BitlogitError("The run has failed. The coordinator's log says why.")
        try:
            if invite.role == "standing":
                self._attend_study(invite, site)
                return False
            if not invite.outcome:
                self._attend_run(invite, site)
        except WrongToken:
            if Invite.read(path) == invite:
                raise
            raise Disconnected(f"{path} was replaced") from None
        site.log(f"The run has finished. This node sent {site.account.sent_bytes:,} bytes.")
        return True

    def _site_under(self, invite: Invite) -> Site:
        if self._site and self._site.run != invite.run:
            if self._joined:
                path = self._settings.invite
                raise BitlogitError(f"{path} now invites to another run. Start the node again to join it.")
            self._site.account.close()
            self._site = None
        self._site = self._site or Site(self._settings, invite, self._log, self._file)
        return self._site

    def _attend_run(self, invite: Invite, site: Site) -> None:
        terms = read_terms(invite.terms)
        with connect(invite, self._backoff.deadline) as connection:
            conversation = Conversation(connection, site)
            welcome, self._joined = conversation.join(), True
            site.log(f"Joined the run at {invite.address} as {welcome.name}. Terms: {terms}.")
            try:
                if site.file:  # a changed file ends only the node, and the run waits for the right one
                    site.file.rows(site.account.versions.get(""))
                conversation.serve(cache(lambda: site.responder(welcome, terms)), "Round")
            finally:
                self._backoff.reset()

    def _attend_study(self, invite: Invite, site: Site) -> None:
        self._backoff.deadline = self._settings.deadline or math.inf
        with connect(invite) as connection, suppress(RunFailed):
            if not self._connected:
                where = f"the study at {invite.address} as {site.name}"
                site.log(f"Joined {where}. Its questions are logged in {site.account.log_path}.")
            self._joined = self._connected = True
            conversation = Conversation(connection, site)
            try:
                self._answer_job(conversation, conversation.join(), site)
            finally:
                self._backoff.reset()

    def _answer_job(self, conversation: Conversation, welcome: wire.Welcome, site: Site) -> None:
        job, account = welcome.job, site.account
        terms, spent = read_terms(job.terms), account.sent_bytes

        def responder() -> Responder:
            if job.number == self._broken_job:
                raise ProtocolError("The node's last answer in this job broke the protocol. See its log.")
            return site.responder(welcome, terms, str(job.number))

        site.log(f"Job {job.number}, asked by the analyst {job.asker}: {terms}.")
        try:
            conversation.serve(cache(responder), f"Job {job.number}, round")
            outcome = "has finished."
        except Disconnected:
            raise
        except RunFailed:
            outcome = "has failed or was cancelled."
        except BitlogitError as error:
            outcome = f"is refused: {error}"
            if isinstance(error, ProtocolError):
                self._broken_job = job.number
        sent = f"Sent {account.sent_bytes - spent:,} bytes, and {account.sent_bytes:,} in the whole study."
        site.log(f"Job {job.number} {outcome} {sent}")
