"""One attempt at a run: listen, invite, conduct and write the result. Any attempt can be resumed."""

import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from grpc import StatusCode

from bitlogit.engine.result import Observer, Result, reworded
from bitlogit.errors import BitlogitError, InputError, ProtocolError
from bitlogit_coordinator.certificates import Credentials, own_credentials
from bitlogit_coordinator.dispatcher import Dispatcher
from bitlogit_coordinator.folder import INVITE, write_outputs
from bitlogit_coordinator.journal import FORMAT, Journal
from bitlogit_coordinator.live import LiveTransport, WaitLimits
from bitlogit_coordinator.roster import Refused
from bitlogit_coordinator.service import Server
from bitlogit_coordinator.settings import Settings
from bitlogit_proto import journal_pb2 as stored
from bitlogit_proto.invite import Address, Invite

LOOPBACK = Address("127.0.0.1", 0)
EVERY_INTERFACE = ("0.0.0.0", "::")
PAUSED = Refused(StatusCode.UNAVAILABLE, "the coordinator has stopped")
FAILED = Refused(StatusCode.ABORTED, "The run has failed. Its log says why.")  # which may quote a site's cell


@dataclass(frozen=True)
class Hosting:
    listen: Address = LOOPBACK  # port 0 is any free one, but on resuming the one that was used before
    advertise: Address | None = None
    credentials: Credentials | None = None
    invite: Path | None = None  # a second place for the invite


class Coordinator:
    """Nodes can join from the moment that this is made. Call `conduct` next."""

    def __init__(
        self, journal: Journal, settings: Settings, hosting: Hosting, log: Callable[[str], None]
    ) -> None:
        folder = journal.file.path.parent
        self._journal, self._server = journal, Server(settings.workers)
        self._invite_paths = [folder / INVITE, *([hosting.invite] if hosting.invite else [])]
        earlier, *_ = map(Invite.read, self._invite_paths)  # refuses to overwrite anything else
        private = all(address.is_loopback for address in (hosting.listen, hosting.advertise) if address)
        credentials = hosting.credentials or (None if private else own_credentials(folder))
        address = self._bind(hosting.listen, credentials)
        if not journal.run:
            begin = stored.Begin(format=FORMAT, run=secrets.token_hex(8), settings=settings.to_json())
            journal.write(stored.Record(begin=begin))
        journal.write(stored.Record(address=str(address)))
        journal.file.sync()
        self.invite = Invite(
            journal.run,
            str(_advertised(address, hosting.advertise)),
            earlier.token if earlier and earlier.run == journal.run else secrets.token_urlsafe(32),
            credentials.trusted if credentials else "",
            credentials.server_name if credentials else "",
        )
        self._publish(self.invite)  # before serving, so that a node that is refused finds the new one
        self.dispatcher = Dispatcher(journal, log)
        self._server.start(self.dispatcher, self.invite.token)

    def run(
        self, waiting: WaitLimits, observer: Observer | None, wording: Callable[[str], str] = str
    ) -> Result:
        transport = LiveTransport(self.dispatcher, waiting)
        try:
            transport.gather()
            result = reworded(transport.run(observer), wording)
            transport.finish()
            self._close(PAUSED, "finished")
            transport.enter_traffic(result)
            write_outputs(self._journal, result, transport.ledger)
            return result
        except (InputError, ProtocolError) as error:  # the same command would meet the same fault
            self._close(FAILED, "failed")
            if isinstance(error, InputError):
                self._journal.write(stored.Record(bad_input=True))
            raise
        except (BitlogitError, OSError, KeyboardInterrupt) as error:
            error.add_note(f"To resume, repeat the command with `out={self._journal.file.path.parent}`.")
            raise
        finally:
            self.dispatcher.shut(PAUSED)
            self._server.stop()

    def _bind(self, listen: Address, credentials: Credentials | None) -> Address:
        if self._journal.address and not listen.port:
            with suppress(InputError):  # taken meanwhile; nodes that share the invite will follow it
                return self._server.bind(
                    listen._replace(port=Address.parse(self._journal.address).port), credentials
                )
        return self._server.bind(listen, credentials)

    def _close(self, farewell: Refused, outcome: str) -> None:
        self.dispatcher.shut(farewell)
        self._publish(replace(self.invite, outcome=outcome))

    def _publish(self, invite: Invite) -> None:
        for path in self._invite_paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            invite.write(path)


def _advertised(bound: Address, advertise: Address | None) -> Address:
    if advertise:
        return advertise._replace(port=advertise.port or bound.port)
    return bound._replace(host=socket.gethostname()) if bound.host in EVERY_INTERFACE else bound
