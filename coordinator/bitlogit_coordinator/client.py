"""The analyst's side of a standing study: ask for a job, follow it across restarts, and fetch its result."""

import getpass
import json
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc

from bitlogit.engine.job import Job
from bitlogit.engine.result import Observer, Progress, Result
from bitlogit.errors import BitlogitError, InputError, ProtocolError
from bitlogit.journal.invite import Invite
from bitlogit.journal.log import replace_file
from bitlogit_coordinator.folder import OUTPUTS, RESULT, require_unused
from bitlogit_proto import study_pb2 as wire
from bitlogit_proto.channels import (
    DEFAULT_DEADLINE,
    STUDY_SERVICE,
    Backoff,
    Disconnected,
    authorisation,
    call_failure,
    open_channel,
)

REQUEST = "request.json"
CANCEL_TIMEOUT = 3.0
CODECS: Any = wire.JobRequest.SerializeToString, wire.JobUpdate.FromString


class _JobFailed(Exception):
    """Carries the study's own verdict, after which the request is spent."""


def ask_study(
    invite: Path,
    job: Job,
    deadline: float = DEFAULT_DEADLINE,
    observer: Observer | None = None,
    log: Callable[[str], None] = lambda line: None,
    out: Path | None = None,
    flags: bool = False,
) -> Result:
    """The job's result. `deadline` is how long to wait for the invite, the study and each site.

    `out` gets a copy of the job's folder, and the same call with the same `out` follows the same job. With
    `flags`, the result names options as the command line does. KeyboardInterrupt cancels the job.
    """
    text = json.dumps(job.to_json())
    request = wire.JobRequest(job=text, asker=_user(), deadline=deadline, flags=flags, whole_folder=bool(out))
    request.id = _remembered_id(out, text) if out else secrets.token_hex(16)
    if out and (out / RESULT).exists():
        log(f"The job in {out} has finished already. This is its result.")
        return dict(json.loads((out / RESULT).read_bytes()))
    backoff = Backoff(deadline, log)
    try:
        while True:
            try:
                return _follow(invite, request, backoff, observer, log, out)
            except Disconnected as obstacle:
                backoff.pause(obstacle)
    except _JobFailed as failed:
        _forget(out)
        raise failed.args[0] from None
    except KeyboardInterrupt as interrupt:
        if _cancel(invite, request):
            _forget(out)
            interrupt.add_note("The job is cancelled, and the study goes on.")
        raise


def _follow(
    path: Path,
    request: wire.JobRequest,
    backoff: Backoff,
    observer: Observer | None,
    log: Callable[[str], None],
    out: Path | None,
) -> Result:
    invite, result = _read_invite(path), bytearray()
    begun: set[str] = set()
    with open_channel(invite, backoff.deadline) as channel:
        ask: Any = channel.unary_stream(f"/{STUDY_SERVICE}/Ask", *CODECS)
        call, heard = ask(request, metadata=[authorisation(invite.token)]), False
        try:
            for update in call:
                heard = True
                if update.HasField("failure"):
                    kind = InputError if update.failure.bad_input else BitlogitError
                    raise _JobFailed(kind(update.failure.reason))
                if update.notice:
                    log(update.notice)
                elif update.progress and observer:
                    observer(Progress(**json.loads(update.progress)))
                elif update.file.name == RESULT:
                    result += update.file.content
                elif out and update.file.name in OUTPUTS:
                    with (out / update.file.name).open("ab" if update.file.name in begun else "wb") as file:
                        file.write(update.file.content)
                    begun.add(update.file.name)
        except grpc.RpcError:
            if heard:
                backoff.reset()
            raise call_failure(call) from None
    if not result:
        raise ProtocolError("The study sent no result.")
    if out:
        replace_file(out / RESULT, bytes(result))
    return dict(json.loads(result))


def _cancel(path: Path, request: wire.JobRequest) -> bool:
    with suppress(BitlogitError, grpc.RpcError), open_channel(invite := _read_invite(path)) as channel:
        cancel: Any = channel.unary_unary(f"/{STUDY_SERVICE}/Cancel", *CODECS)
        cancel(wire.JobRequest(id=request.id), CANCEL_TIMEOUT, [authorisation(invite.token)])
        return True
    return False


def _read_invite(path: Path) -> Invite:
    if invite := Invite.read(path, roles=("analyst",)):
        return invite
    raise Disconnected(f"{path} doesn't exist")


def _remembered_id(out: Path, job: str) -> str:
    require_unused(out, unless=REQUEST)
    if not (out / REQUEST).exists():
        replace_file(out / REQUEST, json.dumps({"id": secrets.token_hex(16), "job": job}).encode())
    with suppress(ValueError, LookupError, TypeError):
        earlier = json.loads((out / REQUEST).read_bytes())
        if earlier["job"] == job:
            return str(earlier["id"])
    raise InputError(f"{out} holds a job with other settings. Repeat those, or pass another `out`.")


def _forget(out: Path | None) -> None:
    if out:
        (out / REQUEST).unlink(missing_ok=True)


def _user() -> str:
    """Who asks, for the sites' logs. It is the caller's own word; only the invite is checked."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unnamed"
