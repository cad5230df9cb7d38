"""gRPC as both ends use it. They pass it plain bytes, so that the ledger counts what was really sent."""

import time
from collections.abc import Callable

import grpc

from bitlogit.errors import BitlogitError, InputError, ProtocolError
from bitlogit.journal.invite import Address, Invite
from bitlogit.protocol.limits import MAX_FRAME_BYTES

SERVICE = "bitlogit.Coordinator"
METHOD = "Exchange"
STUDY_SERVICE = "bitlogit.Study"
ADMITTED = ("bitlogit-admitted", "1")
"""The response header that tells a node that its token was taken, so that no hello is paid for in vain."""
PIECE_BYTES = 2**20
DEFAULT_DEADLINE = 600.0
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 1.0

Options = list[tuple[str, int | str]]


class Disconnected(BitlogitError):
    """Worth another try."""


class WrongToken(InputError):
    """Worth another try only with another invite."""


class RunFailed(BitlogitError):
    """The run has ended without a result, through no fault of this peer."""


_FINAL: dict[grpc.StatusCode, type[BitlogitError]] = {
    grpc.StatusCode.UNAUTHENTICATED: WrongToken,
    grpc.StatusCode.FAILED_PRECONDITION: InputError,
    grpc.StatusCode.PERMISSION_DENIED: InputError,
    grpc.StatusCode.ALREADY_EXISTS: InputError,
    grpc.StatusCode.INVALID_ARGUMENT: ProtocolError,
    grpc.StatusCode.OUT_OF_RANGE: ProtocolError,
    grpc.StatusCode.DATA_LOSS: ProtocolError,
    grpc.StatusCode.ABORTED: RunFailed,
}


def call_failure(call: grpc.Call) -> BitlogitError:
    """What the status of a call that has ended means to the caller."""
    code, details = call.code(), call.details()
    if code in _FINAL:
        return _FINAL[code](f"The coordinator says: {details}")
    return Disconnected(details or code.name)


class Backoff:
    """Pauses between attempts to reach a coordinator, for up to `deadline` seconds at a stretch."""

    def __init__(self, deadline: float, log: Callable[[str], None]) -> None:
        self.deadline, self._log = deadline, log
        self.reset()

    def reset(self) -> None:
        self._since, self._next_pause = time.monotonic(), FIRST_PAUSE
        self._logged: set[str] = set()

    def pause(self, obstacle: object) -> None:
        reason = str(obstacle).rstrip(".")
        if time.monotonic() - self._since > self.deadline:
            raise BitlogitError(f"No coordinator for {self.deadline:g} s: {reason}. Start it, and try again.")
        if reason not in self._logged:
            self._log(f"Waiting for the coordinator: {reason}.")
        self._logged.add(reason)
        time.sleep(self._next_pause)
        self._next_pause = min(1.3 * self._next_pause, LONGEST_PAUSE)


def _common_options(deadline: float) -> Options:
    # On a slow link the answer to a ping queues behind whole frames, so gRPC's own minute would cut every
    # attempt to send one.
    answer_ms = int(1000 * min(max(deadline, 10), 10**6))
    return [
        ("grpc.max_receive_message_length", MAX_FRAME_BYTES + 2**10),
        ("grpc.keepalive_time_ms", 10_000),
        ("grpc.keepalive_timeout_ms", 20_000),  # for TCP's acknowledgement, which shows an unplugged peer
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.http2.ping_timeout_ms", answer_ms),  # for the peer's own answer, which shows a frozen one
        ("grpc.http2.settings_timeout", answer_ms),
    ]


SERVER_OPTIONS: Options = [
    *_common_options(DEFAULT_DEADLINE),
    ("grpc.so_reuseport", 0),  # or a second coordinator would silently share the port
    ("grpc.http2.min_ping_interval_without_data_ms", 1_000),
    ("grpc.http2.max_ping_strikes", 0),
]


def authorisation(token: str) -> tuple[str, str]:
    return "authorization", f"Bearer {token}"


def open_channel(invite: Invite, deadline: float = DEFAULT_DEADLINE) -> grpc.Channel:
    """A channel that shares no connection, and no back-off, with an earlier one."""
    address = Address.parse(invite.address)
    options: Options = [
        *_common_options(deadline),
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_retries", 0),  # gRPC would resend bytes that nobody counts
        ("grpc.enable_http_proxy", int(not address.is_loopback)),
    ]
    if not invite.certificate:
        return grpc.insecure_channel(f"dns:///{address}", options)
    options.append(("grpc.ssl_target_name_override", invite.server_name))
    trusted = grpc.ssl_channel_credentials(invite.certificate.encode())
    return grpc.secure_channel(f"dns:///{address}", trusted, options)
