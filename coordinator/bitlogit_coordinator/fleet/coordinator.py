"""One attempt at a fleet's run: listen, invite, collect and write the result. Any attempt can be resumed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

from bitlogit.data.spec import TableSpec
from bitlogit.engine.result import Observer, Progress, Result, result_json, reworded
from bitlogit.errors import BitlogitError, InputError
from bitlogit.journal.log import replace_file
from bitlogit_coordinator.fleet.live import LiveFleet
from bitlogit_coordinator.fleet.service import Server
from bitlogit_coordinator.fleet.tickets import Signer
from bitlogit_coordinator.folder import INVITE, write_outputs
from bitlogit_coordinator.hosting import Endpoint, Hosting, bind_server
from bitlogit_coordinator.journal import Journal
from bitlogit_coordinator.live import WaitLimits
from bitlogit_coordinator.settings import Settings
from bitlogit_proto import journal_pb2 as stored
from bitlogit_proto.device_wire import columns_digest

SITE = "devices"
INTERIM = "interim.json"


class FleetCoordinator:
    """Devices can call from the moment that this is made. Call `run` next."""

    def __init__(
        self, journal: Journal, settings: Settings, hosting: Hosting, log: Callable[[str], None]
    ) -> None:
        budget, schema = settings.job.options.budget, cast(TableSpec, settings.job.data).parsed_schema
        assert schema
        self._journal, self._log, self._server = journal, log, Server(budget.bits)
        self._columns = columns_digest(schema.label, schema.model.names)
        journal.begin(settings)
        if not journal.sites:
            journal.write(stored.Record(join=stored.Join(member=0, name=SITE, identity=SITE.encode())))
            journal.write(stored.Record(start=stored.Start(members=[0])))
        self._endpoint = Endpoint(
            journal.folder, journal.run, hosting, journal.address, partial(bind_server, self._server.grpc)
        )
        journal.attempt(self._endpoint.address)
        paths = [journal.folder / INVITE, *([hosting.invite] if hosting.invite else [])]
        terms = {"bits": budget.bits, "epsilon": budget.epsilon, "schema": schema.to_json()}
        self.invites = [self._endpoint.invite(paths, role="device", terms=terms)]
        self._server.start(self.invites[0].token, Signer(self._endpoint.secret))

    def run(
        self, waiting: WaitLimits, observer: Observer | None, wording: Callable[[str], str] = str
    ) -> Result:
        journal = self._journal

        def observe(step: Progress) -> None:
            messages = fleet.ledger.total().messages
            interim = {"messages": messages, "estimates": step.estimates}
            replace_file(journal.folder / INTERIM, f"{result_json(interim)}\n".encode())
            if observer:
                observer(replace(step, done=messages / fleet.devices))  # rounds outgrow their schedule

        try:
            fleet = LiveFleet(journal, self._server, self._columns, waiting.deadline, self._log)
            result = reworded(fleet.run(observe), wording)
            self._endpoint.announce("finished")
            fleet.finish()
            fleet.enter_traffic(result)
            write_outputs(journal, result, fleet.ledger)
            (journal.folder / INTERIM).unlink(missing_ok=True)
            return result
        except InputError:  # the same command would meet the same fault
            self._endpoint.announce("failed")
            journal.write(stored.Record(bad_input=True))
            raise
        except (BitlogitError, OSError, KeyboardInterrupt) as error:
            error.add_note(f"To resume, repeat the command with `out={journal.folder}`.")
            raise
        finally:
            self._server.stop()
