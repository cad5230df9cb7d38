"""One attempt at a single run: listen, invite, run and write the result. Any attempt can be resumed."""

from collections.abc import Callable

from bitlogit.engine.policy import Terms
from bitlogit.engine.result import Observer, Result, reworded
from bitlogit.errors import BitlogitError, InputError, ProtocolError
from bitlogit_coordinator.dispatcher import FAILED, PAUSED, Dispatcher
from bitlogit_coordinator.folder import INVITE, INVITES, write_outputs
from bitlogit_coordinator.hosting import Endpoint, Hosting
from bitlogit_coordinator.journal import Journal
from bitlogit_coordinator.live import LiveTransport, WaitLimits
from bitlogit_coordinator.lobby import Lobby
from bitlogit_coordinator.service import Server
from bitlogit_coordinator.settings import Settings
from bitlogit_proto import journal_pb2 as stored


class Coordinator:
    """Nodes can join from the moment that this is made. Call `run` next."""

    def __init__(
        self, journal: Journal, settings: Settings, hosting: Hosting, log: Callable[[str], None]
    ) -> None:
        folder, terms = journal.folder, Terms.of(settings.job).to_json()
        lobby = Lobby(settings.workers, synthetic=bool(settings.job.data.design), standing=False, log=log)
        self._journal, self._server = journal, Server(lobby)
        journal.begin(settings)
        self._endpoint = Endpoint(folder, journal.run, hosting, journal.address, self._server.bind)
        journal.attempt(self._endpoint.address)
        if hosting.by_name:
            places = [folder / INVITES, *([hosting.invite] if hosting.invite else [])]
            paths = {name: [place / name for place in places] for name in settings.files}
        else:
            paths = {"": [folder / INVITE, *([hosting.invite] if hosting.invite else [])]}
        self.invites = [self._endpoint.invite(paths[site], site=site, terms=terms) for site in paths]
        self.dispatcher = Dispatcher(journal, log)
        lobby.open(self.dispatcher)
        self._server.start(self.invites)

    def run(
        self, waiting: WaitLimits, observer: Observer | None, wording: Callable[[str], str] = str
    ) -> Result:
        transport = LiveTransport(self.dispatcher, waiting)
        try:
            result = reworded(transport.collect(observer), wording)
            self._endpoint.announce("finished")
            write_outputs(self._journal, result, transport.ledger)
            return result
        except (InputError, ProtocolError) as error:  # the same command would meet the same fault
            self.dispatcher.shut(FAILED)
            self._endpoint.announce("failed")
            if isinstance(error, InputError):
                self._journal.write(stored.Record(bad_input=True))
            raise
        except (BitlogitError, OSError, KeyboardInterrupt) as error:
            error.add_note(f"To resume, repeat the command with `out={self._journal.folder}`.")
            raise
        finally:
            self.dispatcher.shut(PAUSED)
            self._server.stop(PAUSED)
