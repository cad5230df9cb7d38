"""The invite: all that its holder needs to reach a coordinator and to trust it, and what it agrees to."""

import json
import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from ipaddress import ip_address
from pathlib import Path
from typing import Any, NamedTuple

from bitlogit.errors import InputError
from bitlogit.journal.log import replace_file

FORMAT = 2
ROLES = {
    "node": "a node of one run",
    "standing": "a site of a standing study",
    "analyst": "the analyst of a standing study",
    "device": "devices",
}


def state_folder() -> Path:
    """Where the holder of an invite keeps what it has sent, unless it is told another place."""
    return Path(os.getenv("XDG_STATE_HOME") or Path.home() / ".local/state", "bitlogit")


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        match = re.fullmatch(r"(?:([\w.-]+)|\[([\da-fA-F:.]+)\]):(\d{1,5})", text, re.ASCII)
        if not match or int(match[3]) >= 2**16:
            raise InputError(f"{text!r} is not an address. Write HOST:PORT, such as 127.0.0.1:7450.")
        return cls(match[1] or match[2], int(match[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


@dataclass(frozen=True)
class Invite:
    run: str  # or study
    address: str
    token: str = field(repr=False)
    certificate: str = ""  # PEM: the only one that the holder trusts. Empty means no TLS.
    server_name: str = ""  # the name in that certificate
    outcome: str = ""  # "finished" or "failed", once nobody will answer at the address
    role: str = "node"
    site: str = ""  # the one name that the token is good for; empty in a shared invite
    terms: dict[str, Any] | None = None  # what will be asked; in a standing study each job has its own

    def write(self, path: Path) -> None:
        replace_file(path, json.dumps({"format": FORMAT, **asdict(self)}, indent=1).encode(), mode=0o600)

    @classmethod
    def read(cls, path: Path, roles: Collection[str] = ROLES) -> "Invite | None":
        """None if there is none yet. An empty file may be a copy that has only begun."""
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(f"The invite {path} can't be read: {error.strerror}.") from None
        if not content:
            return None
        invite = cls._parse(content, path)
        if not Address.parse(invite.address).is_loopback and not invite.certificate:
            raise InputError(f"The invite {path} has no certificate, which only loopback may do without.")
        if invite.role not in roles:
            wanted = " or ".join(ROLES[role] for role in roles)
            raise InputError(f"The invite {path} is for {ROLES[invite.role]}. Pass one for {wanted}.")
        return invite

    @classmethod
    def _parse(cls, content: bytes, path: Path) -> "Invite":
        later = False
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            stored = json.loads(content)
            later = stored["format"] > FORMAT
            invite = cls(**{part.name: stored[part.name] for part in fields(cls) if part.name in stored})
            if not later and invite._is_sound():
                return invite
        if later:
            raise InputError(f"The invite {path} is from a later release of bitlogit. Upgrade this one.")
        raise InputError(f"{path} is not an invite. Pass one from the coordinator's folder.")

    def _is_sound(self) -> bool:
        texts = [value for name, value in vars(self).items() if name != "terms"]
        return (
            all(isinstance(text, str) for text in texts)
            # The run names a folder, and the token goes into a header.
            and all(re.fullmatch(r"[\w-]{1,200}", word, re.ASCII) for word in (self.run, self.token))
            and self.role in ROLES
            and isinstance(self.terms, dict | None)
        )
