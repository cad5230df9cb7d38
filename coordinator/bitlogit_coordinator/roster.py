"""Who may join a run, and in whose place."""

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


def admit(journal: Journal, hello: wire.Hello, connected: Set[int]) -> int:
    """The member number of the node that said `hello`. `connected` are the members with a live stream."""
    _check_hello(hello, journal.settings.job.data.design is not None)
    number = _find_place(journal, hello, connected)
    known = journal.members[number] if number < len(journal.members) else None
    if known and known.site in journal.lost:
        raise Refused(StatusCode.PERMISSION_DENIED, f"The run has gone on without {known.name}.")
    if not known or known.identity != hello.identity:
        name = known.name if known else hello.name or site_name(number)
        journal.write(stored.Record(join=stored.Join(member=number, name=name, identity=hello.identity)))
    return number


def start(journal: Journal) -> None:
    """Number the sites, so that the answer doesn't depend on who joined first."""
    members = journal.members
    if not journal.settings.job.data.design:
        order = sorted(range(len(members)), key=lambda number: members[number].name)
        journal.write(stored.Record(start=stored.Start(members=order)))
        return
    for number in range(len(members), journal.settings.workers):  # their shards have no node
        journal.write(stored.Record(join=stored.Join(member=number, name=site_name(number))))
    journal.write(stored.Record(start=stored.Start(members=range(len(members)))))


def _check_hello(hello: wire.Hello, synthetic: bool) -> None:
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
    elif len(hello.identity) != IDENTITY_BYTES:
        reason = f"A node's identity must be {IDENTITY_BYTES} bytes."
    else:
        return
    raise Refused(StatusCode.FAILED_PRECONDITION, reason)


def _find_place(journal: Journal, hello: wire.Hello, connected: Set[int]) -> int:
    members = journal.members
    for number, member in enumerate(members):
        if member.identity == hello.identity and hello.name in ("", member.name):
            return number
    for number, member in enumerate(members):
        if member.name == hello.name:
            # Only its state can show that a node's file is the one that answered before.
            if number in connected or (hello.has_file and member.answered):
                raise Refused(
                    StatusCode.ALREADY_EXISTS,
                    f"The name {member.name} is taken. Pass another `name` or, to come back as that node, "
                    "the `state` that it had.",
                )
            return number
    if len(members) < journal.settings.workers and not journal.sites:
        return len(members)
    if not hello.name:  # any node can draw a synthetic shard
        for number, member in enumerate(members):
            if number not in connected and member.site not in journal.lost:
                return number
    raise Refused(StatusCode.PERMISSION_DENIED, f"The run has its {len(members)} nodes, and this is not one.")
