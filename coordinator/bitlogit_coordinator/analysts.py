"""The calls that an analyst makes to a standing study: ask for a job and follow it, or cancel it."""

from collections.abc import Callable, Iterator
from functools import partial
from threading import Semaphore

import grpc
from grpc import StatusCode

from bitlogit.errors import BitlogitError
from bitlogit.journal.invite import Invite
from bitlogit_coordinator.folder import COEFFICIENTS, LEDGER, RESULT
from bitlogit_coordinator.jobs import JobQueue, QueuedJob
from bitlogit_coordinator.journal import FILE_NAME
from bitlogit_coordinator.service import Tokens
from bitlogit_proto import study_pb2 as wire
from bitlogit_proto.channels import PIECE_BYTES, STUDY_SERVICE

MAX_FOLLOWERS = 32
"""Each holds a thread. Any more wait and try again, so that they can't shut the nodes out."""
TICK = 1.0


class AnalystService:
    def __init__(
        self,
        invite: Invite,
        queue: JobQueue,
        accept: Callable[[wire.JobRequest], QueuedJob],
        cancel: Callable[[QueuedJob], None],
    ) -> None:
        self._tokens, self._queue, self._accept, self._cancel_job = Tokens([invite]), queue, accept, cancel
        self._followers = Semaphore(MAX_FOLLOWERS)

    def handler(self) -> grpc.GenericRpcHandler:
        codecs = wire.JobRequest.FromString, wire.JobUpdate.SerializeToString
        methods = {
            "Ask": grpc.unary_stream_rpc_method_handler(self._ask, *codecs),
            "Cancel": grpc.unary_unary_rpc_method_handler(self._cancel, *codecs),
        }
        return grpc.method_handlers_generic_handler(STUDY_SERVICE, methods)

    def _ask(self, request: wire.JobRequest, context: grpc.ServicerContext) -> Iterator[wire.JobUpdate]:
        self._require_analyst(context)
        try:
            job = self._accept(request)
        except BitlogitError as error:
            yield wire.JobUpdate(failure=wire.JobFailure(reason=str(error), bad_input=error.exit_status == 2))
            return
        if not self._followers.acquire(blocking=False):
            context.abort(StatusCode.RESOURCE_EXHAUSTED, "the study has many requests to answer")
        try:
            yield from self._follow(job, context)
        finally:
            self._followers.release()
        if job.failure:
            yield wire.JobUpdate(failure=job.failure)
        elif job.ended:
            yield from _files(job, request.whole_folder)

    def _cancel(self, request: wire.JobRequest, context: grpc.ServicerContext) -> wire.JobUpdate:
        self._require_analyst(context)
        if job := self._queue.jobs.get(request.id):
            self._cancel_job(job)
        return wire.JobUpdate()

    def _require_analyst(self, context: grpc.ServicerContext) -> None:
        if not self._tokens.holder(context):
            context.abort(StatusCode.UNAUTHENTICATED, "The token is not that of this study's analyst.")

    def _follow(self, job: QueuedJob, context: grpc.ServicerContext) -> Iterator[wire.JobUpdate]:
        queue, told, ahead, ended = self._queue, 0, 0, False
        while context.is_active() and not ended:
            with queue.changed:
                place = sum(other.number < job.number for other in queue.pending()) * (not job.ended)
                news, ended = job.updates[told:], job.ended
                if not (news or ended or place != ahead):
                    queue.changed.wait(TICK)
            if place and place != ahead:
                yield wire.JobUpdate(notice=f"Job {job.number} is queued behind {place}.")
            yield from news
            told, ahead = told + len(news), place


def _files(job: QueuedJob, whole_folder: bool) -> Iterator[wire.JobUpdate]:
    if not (job.folder / RESULT).is_file():
        yield wire.JobUpdate(failure=wire.JobFailure(reason=f"The result of job {job.number} was removed."))
        return
    for name in [FILE_NAME, LEDGER, COEFFICIENTS] * whole_folder + [RESULT]:
        if (job.folder / name).is_file():
            with (job.folder / name).open("rb") as file:
                for piece in iter(partial(file.read, PIECE_BYTES), b""):
                    yield wire.JobUpdate(file=wire.FilePiece(name=name, content=piece))
