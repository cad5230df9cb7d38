"""A standing study: one port and one set of invites, behind which each job is an ordinary run."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, Self

from bitlogit.engine.job import Job, check_job
from bitlogit.engine.policy import Terms
from bitlogit.engine.result import Progress, reworded
from bitlogit.errors import BitlogitError, InputError
from bitlogit.journal.log import note
from bitlogit_coordinator.analysts import MAX_FOLLOWERS, AnalystService
from bitlogit_coordinator.dispatcher import FAILED, PAUSED, Dispatcher
from bitlogit_coordinator.folder import (
    INVITES,
    LOG,
    QUEUE,
    open_journal,
    read_failure,
    require_unused,
    write_failure,
    write_outputs,
)
from bitlogit_coordinator.hosting import Endpoint, Hosting
from bitlogit_coordinator.jobs import JobQueue, QueuedJob
from bitlogit_coordinator.journal import FILE_NAME, Journal
from bitlogit_coordinator.live import LiveTransport, WaitLimits
from bitlogit_coordinator.lobby import Lobby
from bitlogit_coordinator.service import Server
from bitlogit_coordinator.settings import Settings
from bitlogit_proto import study_pb2 as wire
from bitlogit_proto.exchange_pb2 import StudyJob
from bitlogit_proto.messages import is_name

ANALYST_INVITE = "analyst.invite"
CANCELLED = "The job was cancelled."


class Study:
    """Sites and analysts can connect from the moment that this is made. Call `serve` next."""

    def __init__(
        self,
        folder: Path,
        sites: Sequence[str],
        hosting: Hosting,
        log: Callable[[str], None],
        as_flags: Callable[[str], str] = str,
    ) -> None:
        require_unused(folder, unless=QUEUE)
        self._sites, self._log, self._as_flags = sorted(sites), log, as_flags
        self.queue = JobQueue(folder)
        self._running: tuple[QueuedJob, Dispatcher] | None = None
        self._lobby = Lobby(len(sites), synthetic=False, standing=True, log=log)
        self._server = Server(self._lobby, MAX_FOLLOWERS)
        endpoint = Endpoint(folder, self.queue.study, hosting, self.queue.address, self._server.bind)
        self.queue.listen_at(endpoint.address)
        invites = [endpoint.invite([folder / INVITES / site], "standing", site) for site in sites]
        self.invite = endpoint.invite([folder / ANALYST_INVITE], "analyst")
        analysts = AnalystService(self.invite, self.queue, self._accept, self._cancel)
        self._server.start(invites, analysts.handler())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop(PAUSED)
        self.queue.close()

    def serve(self) -> NoReturn:
        while True:
            self.run_next()

    def run_next(self) -> None:
        """Wait for a job and run it to its end. One that is interrupted stays first in the queue."""
        with self.queue.changed:
            job = self.queue.changed.wait_for(self.queue.pending)[0]
        failure = None
        try:
            self._run(job)
        except BitlogitError as error:
            failure = error
        except Exception as error:  # a scheme's own fault, which must not take the study with it
            failure = BitlogitError(f"The job raised {error!r}.")
        if failure and (job.folder / FILE_NAME).is_file():
            # The journal may be what failed, and the analyst must hear of that all the same.
            with suppress(BitlogitError, OSError), Journal(job.folder, writable=True) as journal:
                if journal.run and not journal.outputs:
                    write_failure(journal, str(failure))
        with self.queue.changed:
            self._running = None
            self.queue.end(job, failure)
        outcome = f"Failed: {failure}" if failure else f"Finished, in {job.folder}."
        note(job.folder / LOG, outcome)
        self._log(f"Job {job.number}: {outcome}")

    def _run(self, job: QueuedJob) -> None:
        def log(line: str) -> None:
            note(job.folder / LOG, line)
            self._log(notice := f"Job {job.number}: {line}")
            self.queue.tell(job, wire.JobUpdate(notice=notice))

        def observe(step: Progress) -> None:
            self.queue.tell(job, wire.JobUpdate(progress=json.dumps(vars(step))))

        asker, flags = job.request["asker"], job.request["flags"]
        settings = Settings.of(_parse_job(job.request["job"]), len(job.sites), tuple(job.sites))
        with open_journal(job.folder, settings) as journal:
            if reason := read_failure(journal):
                raise BitlogitError(reason)
            if journal.outputs:
                return
            journal.begin(settings)
            journal.attempt(self.queue.address)
            terms = Terms.of(settings.job)
            log(f"{'Resuming' if journal.rounds else 'Starting'} for {asker}: {terms}.")
            opening = StudyJob(number=job.number, asker=asker, terms=json.dumps(terms.to_json()))
            dispatcher = Dispatcher(journal, log, opening)
            with self.queue.changed:
                self._running = job, dispatcher
                if job.cancelled:
                    raise BitlogitError(CANCELLED)
            transport = LiveTransport(dispatcher, WaitLimits(job.request["deadline"], len(job.sites)))
            try:
                self._lobby.open(dispatcher)
                result = transport.collect(observe)
            except Exception:
                dispatcher.shut(FAILED)
                raise
            finally:
                dispatcher.shut(PAUSED)
            write_outputs(journal, reworded(result, self._as_flags if flags else str), transport.ledger)

    # Called by the analysts' threads.

    def _accept(self, request: wire.JobRequest) -> QueuedJob:
        if not (is_name(request.id) and is_name(request.asker) and request.deadline > 0):
            raise InputError("A request needs an id, the name of who asks, and a deadline above 0.")
        _parse_job(request.job)
        with self.queue.changed:
            return self.queue.jobs.get(request.id) or self.queue.add(request, self._sites)

    def _cancel(self, job: QueuedJob) -> None:
        with self.queue.changed:
            job.cancelled, running = True, self._running
            if not job.ended and job is not self.queue.pending()[0]:
                self.queue.end(job, BitlogitError(CANCELLED))
        if running and running[0] is job:
            running[1].fail(BitlogitError(CANCELLED))


def _parse_job(text: str) -> Job:
    try:
        job = Job.from_json(json.loads(text))
        check_job(job)
    except BitlogitError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError("The study can't read this job. Install the same release as it has.") from None
    if job.data.design:
        raise InputError("A study works on its sites' files, and runs no synthetic experiment.")
    if job.data.reference:  # the path would be opened on the coordinator's machine
        raise InputError("A study takes no `reference`. Pass `schema` to do without summaries.")
    return job
