"""Where a coordinator listens, with which certificate, and the invites that lead there."""

import hmac
import secrets
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import grpc

from bitlogit.errors import InputError
from bitlogit.journal.invite import Address, Invite
from bitlogit.journal.log import replace_file
from bitlogit_coordinator.certificates import Credentials, own_credentials

LOOPBACK = Address("127.0.0.1", 0)
EVERY_INTERFACE = ("0.0.0.0", "::")
SECRET_FILE = "secret"

Bind = Callable[[Address, Credentials | None], Address]


@dataclass(frozen=True)
class Hosting:
    listen: Address = LOOPBACK  # port 0 is any free one, but on resuming the one that was used before
    advertise: Address | None = None
    credentials: Credentials | None = None
    invite: Path | None = None  # a second place for the invite, or for the folder of invites
    by_name: bool = False  # whether each site gets an invite of its own


class Endpoint:
    """A bound port. Its certificate and tokens come from `folder`, so every invite outlives a restart."""

    def __init__(self, folder: Path, run: str, hosting: Hosting, earlier_address: str, bind: Bind) -> None:
        private = all(address.is_loopback for address in (hosting.listen, hosting.advertise) if address)
        self._credentials = hosting.credentials or (None if private else own_credentials(folder))
        self.address = self._bind(bind, hosting.listen, earlier_address)
        self.secure = self._credentials is not None
        if not (folder / SECRET_FILE).exists():
            replace_file(folder / SECRET_FILE, secrets.token_bytes(32), mode=0o600)
        self.secret = hmac.digest((folder / SECRET_FILE).read_bytes(), run.encode(), "sha256")
        self._run, self._advertised = run, _advertised(self.address, hosting.advertise)
        self._written: dict[Path, Invite] = {}

    def invite(
        self, paths: Sequence[Path], role: str = "node", site: str = "", terms: dict[str, Any] | None = None
    ) -> Invite:
        """Write an invite to each path. Do so before serving, so that a peer that is refused finds it."""
        invite = Invite(
            self._run,
            str(self._advertised),
            hmac.digest(self.secret, f"token/{role}/{site}".encode(), "sha256").hex(),
            self._credentials.trusted if self._credentials else "",
            self._credentials.server_name if self._credentials else "",
            role=role,
            site=site,
            terms=terms,
        )
        for path in paths:
            Invite.read(path)  # refuses to overwrite anything else
            path.parent.mkdir(parents=True, exist_ok=True)
            invite.write(path)
            self._written[path] = invite
        return invite

    def announce(self, outcome: str) -> None:
        """Mark each invite as spent, for a peer that was away at the end."""
        for path, invite in self._written.items():
            replace(invite, outcome=outcome).write(path)

    def _bind(self, bind: Bind, listen: Address, earlier_address: str) -> Address:
        if earlier_address and not listen.port:
            with suppress(InputError):  # taken meanwhile; peers that read the invite in place will follow it
                return bind(listen._replace(port=Address.parse(earlier_address).port), self._credentials)
        return bind(listen, self._credentials)


def bind_server(server: Any, address: Address, credentials: Credentials | None) -> Address:
    """Give a gRPC server its port. The address comes back with the real one."""
    try:
        if credentials:
            pair = grpc.ssl_server_credentials([(credentials.key, credentials.chain)])
            return address._replace(port=server.add_secure_port(str(address), pair))
        return address._replace(port=server.add_insecure_port(str(address)))
    except RuntimeError:
        raise InputError(
            f"Can't listen on {address}: the port is in use, or the host is not this machine. "
            "Pass another `listen`."
        ) from None


def _advertised(bound: Address, advertise: Address | None) -> Address:
    if advertise:
        return advertise._replace(port=advertise.port or bound.port)
    return bound._replace(host=socket.gethostname()) if bound.host in EVERY_INTERFACE else bound
