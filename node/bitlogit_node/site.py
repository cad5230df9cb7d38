"""A site under one invite: its name, its rows, its policy, its account and its log."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bitlogit.data.site_names import name_files
from bitlogit.engine.policy import Terms
from bitlogit.engine.responder import Responder
from bitlogit.engine.revision import revision
from bitlogit.errors import BitlogitError, InputError
from bitlogit.journal.invite import Invite
from bitlogit.protocol import Shard
from bitlogit_node.account import Account
from bitlogit_node.limits import Limits
from bitlogit_proto import exchange_pb2 as wire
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

    def check(self) -> None:
        """A missing file or a bad policy should show before any wait for the invite."""
        self.name_under(None)
        self.limits.policy(standing=False)

    def name_under(self, invite: Invite | None) -> str:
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
                file.rows(None)[0], self.limits.policy(invite.role == "standing"), read_terms(invite.terms)
            )
        except BitlogitError as error:
            raise error.revealed() from None


class Site:
    def __init__(
        self, settings: NodeSettings, invite: Invite, show: Callable[[str], None], file: "SiteFile | None"
    ) -> None:
        """`file` is that of the settings, if it is open already."""
        self.run, self.name, self.local = invite.run, settings.name_under(invite), settings.local
        self.policy = settings.limits.policy(standing=invite.role == "standing")
        self.file = file or settings.open_file(invite)
        self.account = Account.open(settings.state, invite.run, self.name)
        self._show, self._job = show, ""

    def log(self, line: str) -> None:
        self.account.note(line)
        if not self.local:
            self._show(line)

    def warn(self, line: str) -> None:
        """For the rows' owner alone, who in a local run is its user."""
        self.account.note(warning := f"Warning: {self.name}: {line}")
        self._show(warning)

    def responder(self, welcome: wire.Welcome, terms: Terms, job: str = "") -> Responder:
        """For a single run, or for one job of a study."""
        if (own := revision(welcome.scheme, bool(self.file))) != welcome.revision:
            raise InputError(f"The node's revision is {own}, not {welcome.revision}. Install one release.")
        shard: Shard
        if self.file:
            if job != self._job and self.file.refresh():
                self.log(f"{self.file.path} has changed, and is read again.")
            self._job = job
            shard, version = self.file.rows(self.account.versions.get(job))
        else:
            shard, version = decode_shard(welcome.shard), f"{welcome.shard.rows_seed:x}"
        return Responder(shard, self.policy, terms, self.account.disclosed, version=version, job=job)


def read_terms(stored: str | dict[str, Any] | None) -> Terms:
    try:
        return Terms.from_json(json.loads(stored) if isinstance(stored, str) else stored or {})
    except (TypeError, ValueError, AttributeError):
        raise InputError("The run's terms can't be read. Install the coordinator's release.") from None
