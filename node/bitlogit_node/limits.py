"""A node's policy, from its three sources: the default for its invite, a file, and its own options."""

from dataclasses import dataclass, replace
from pathlib import Path

from bitlogit.engine.policy import STANDING, Policy
from bitlogit.errors import InputError


@dataclass(frozen=True)
class Limits:
    """What the owner has said. None leaves a limit to the policy file, and then to the default."""

    max_uplink: int | None = None
    min_rows: int | None = None
    min_cell: int | None = None
    file: Path | None = None

    def policy(self, standing: bool) -> Policy:
        policy = STANDING if standing else Policy()
        if self.file:
            try:
                text = self.file.read_text(encoding="utf-8", errors="replace")
            except OSError as error:
                raise InputError(f"The policy {self.file} can't be read: {error.strerror}.") from None
            policy = Policy.parse(text, str(self.file), policy)
        given = {name: value for name, value in vars(self).items() if name != "file" and value is not None}
        return replace(policy, **given)
