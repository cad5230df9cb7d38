"""Who may join a run, and in whose place."""

import hashlib
from collections.abc import Set

from grpc import StatusCode

from bitlogit import randomness
from bitlogit.data.site_names import MAX_NAME
from bitlogit.data.synthetic import site_name
from bitlogit.errors import ProtocolError
from bitlogit_coordinator.journal import Journal
from bitlogit_proto import exchange_pb2 as wire
from bitlogit_proto import journal_pb2 as stored
from bitlogit_proto.messages import VERSION, is_name

IDENTITY_BYTES = 8


class Refused(ProtocolError):
    """Ends one peer's stream with this status. The run goes on."""

    def __init__(self, code: StatusCode, reason: str) -> None:
        super().__init__(reason)
        self.code = code

    @classmethod
    def of(cls, error: ProtocolError) -> "Refused":
        return error if isinstance(error, Refused) else cls(StatusCode.INVALID_ARGUMENT, str(error))


def check_hello(hello: wire.Hello, invited: str, synthetic: bool) -> None:
    """`invited` is the one name that the node's token is good for, and is empty if it is shared."""
    if hello.version != VERSION:
        reason = (
            f"The node speaks version {hello.version} of the protocol, not {VERSION}. Install one release."
        )
    elif hello.randomness.hex() != randomness.fingerprint():
        reason = "The node's shared random numbers differ from the coordinator's. Install one NumPy on both."
    elif hello.has_file and synthetic:
        reason = "The run is synthetic. Start the node with no file, or the coordinator with `label`."
    elif not hello.has_file and not synthetic:
        reason = "The run fits files. Start the node with its file."
    elif not (is_name(hello.name) or (synthetic and not hello.name)):
        reason = f"A node's `name` must be 1 to {MAX_NAME} printable characters."
    elif invited and hello.name != invited:
        reason = f"This invite is for {invited} alone."
    elif len(hello.identity) != IDENTITY_BYTES:
        reason = f"A node's identity must be {IDENTITY_BYTES} bytes."
    else:
        return
    raise Refused(StatusCode.FAILED_PRECONDITION, reason)


def admit(journal: Journal, hello: wire.Hello, invited: bool, connected: Set[int]) -> int:
    """The member number of the node that said `hello`. `connected` are the members with a live stream."""
    identity = hashlib.sha256(hello.identity).digest()[:IDENTITY_BYTES]  # the journal holds no secret
    number = _find_place(journal, hello, identity, invited, connected)
    known = journal.members[number] if number < len(journal.members) else None
    if known and known.site in journal.lost:
        raise Refused(StatusCode.PERMISSION_DENIED, f"The run has gone on without {known.name}.")
    if not known or known.identity != identity:
        _seat(journal, number, hello.name or (known and known.name) or site_name(number), identity)
    return number


def vacate(journal: Journal, number: int) -> None:
    """Free the place of a peer that broke the rules before the run started."""
    _seat(journal, number, "")


def joined(journal: Journal) -> list[str]:
    return [member.name for member in journal.members if member.identity]


def start(journal: Journal) -> None:
    """Number the sites, so that the answer doesn't depend on who joined first."""
    settings, members = journal.settings, journal.members
    for name in settings.files[len(members) :]:
        _seat(journal, len(members), name)
    if settings.job.data.design:
        for number in range(settings.workers):
            if number == len(members) or not members[number].name:  # its shard has no node
                _seat(journal, number, site_name(number))
        order = list(range(len(members)))
    else:
        named = [number for number, member in enumerate(members) if member.name]
        order = sorted(named, key=lambda number: members[number].name)
    journal.write(stored.Record(start=stored.Start(members=order)))


def _seat(journal: Journal, number: int, name: str, identity: bytes = b"") -> None:
    journal.write(stored.Record(join=stored.Join(member=number, name=name, identity=identity)))


def _find_place(
    journal: Journal, hello: wire.Hello, identity: bytes, invited: bool, connected: Set[int]
) -> int:
    members = journal.members
    for number, member in enumerate(members):
        if member.identity == identity and hello.name in ("", member.name):
            return number
    for number, member in enumerate(members):
        if hello.name and member.name == hello.name:
            # Only a site's own invite proves its name, and only its state that its file is unchanged.
            replaceable = not hello.has_file or (invited and not member.answered)
            if member.identity and (number in connected or not replaceable):
                raise taken(member.name)
            return number
    if not journal.sites and len(joined(journal)) < journal.settings.workers:
        return next((number for number, member in enumerate(members) if not member.identity), len(members))
    if not hello.name:  # any node can draw a synthetic shard
        for number, member in enumerate(members):
            if number not in connected and member.site not in journal.lost:
                return number
    raise Refused(StatusCode.PERMISSION_DENIED, f"The run has its {len(members)} nodes, and this is not one.")


def taken(name: str) -> Refused:
    return Refused(
        StatusCode.ALREADY_EXISTS,
        f"The name {name} is taken. Pass another `name` or, to come back as that node, "
        "the `state` that it had.",
    )
