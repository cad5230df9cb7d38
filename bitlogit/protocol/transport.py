"""How an estimator reaches the sites: over the network, from a journal, or in process."""

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Protocol

from bitlogit.protocol.ledger import Ledger
from bitlogit.protocol.request import Frame, Request


class Transport(Protocol):
    @property
    def names(self) -> Sequence[str]:
        """The sites' names, by site number."""

    @property
    def ledger(self) -> Ledger: ...

    @property
    def lost(self) -> Set[int]:
        """Sites that the run has given up on. It grows only while a request's frames are being read."""

    @property
    def ended(self) -> bool:
        """Whether no more messages will come, as when a fleet's deadline has passed."""

    @property
    def sizes(self) -> Mapping[int, int] | None:
        """The rows at each site, if they are known without asking, as a fleet's are."""

    def ask(self, request: Request) -> Iterator[Frame]:
        """Start the next round, and yield its checked frames in `request.frame_order()`.

        A lost site's remaining frames are left out. A site's refusal is raised, with the site's name.
        """
