"""The invite: all that a node needs to reach its coordinator and to trust it."""

import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

from bitlogit.errors import InputError
from bitlogit.journal.log import replace_file

FORMAT = 1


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
    run: str
    address: str
    token: str = field(repr=False)
    certificate: str = ""  # PEM: the only one that the node trusts. Empty means no TLS.
    server_name: str = ""  # the name in that certificate
    outcome: str = ""  # "finished" or "failed", once nobody will answer at the address

    def write(self, path: Path) -> None:
        replace_file(path, json.dumps({"format": FORMAT, **asdict(self)}, indent=1).encode(), mode=0o600)

    @classmethod
    def read(cls, path: Path) -> "Invite | None":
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
        if not invite.certificate and not Address.parse(invite.address).is_loopback:
            raise InputError(f"The invite {path} has no certificate, which only loopback may do without.")
        return invite

    @classmethod
    def _parse(cls, content: bytes, path: Path) -> "Invite":
        later = False
        with suppress(ValueError, KeyError, TypeError):
            stored = json.loads(content)
            later = stored["format"] > FORMAT
            invite = cls(**{part.name: stored[part.name] for part in fields(cls) if part.name in stored})
            # The run names a folder, and the token goes into a header.
            words = all(re.fullmatch(r"[\w-]{1,200}", word, re.ASCII) for word in (invite.run, invite.token))
            if not later and words and all(isinstance(value, str) for value in asdict(invite).values()):
                return invite
        if later:
            raise InputError(f"The invite {path} is from a later release of bitlogit. Upgrade this one.")
        raise InputError(f"{path} is not an invite. Pass the file `invite` of the coordinator's folder.")
