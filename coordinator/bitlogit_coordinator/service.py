"""The gRPC server: the token check, a pair of threads for each stream, and the standard health service."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Thread

import grpc
from grpc import StatusCode
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from bitlogit.errors import BitlogitError
from bitlogit.journal.invite import Invite
from bitlogit_coordinator.hosting import bind_server
from bitlogit_coordinator.lobby import Lobby
from bitlogit_coordinator.outbox import Outbox
from bitlogit_coordinator.roster import Refused
from bitlogit_proto.channels import ADMITTED, METHOD, SERVER_OPTIONS, SERVICE, authorisation

SPARE_THREADS = 16
"""For health checks and for peers that are being refused."""
STOP_GRACE = 1.0
WRONG_TOKEN = Refused(
    StatusCode.UNAUTHENTICATED, "The token is not this run's. Use the invite that this coordinator wrote."
)


class Tokens:
    """Finds the invite that a call was made with. It compares digests, so its timing tells nothing."""

    def __init__(self, invites: Sequence[Invite]) -> None:
        self._invites = {self._digest(authorisation(invite.token)[1]): invite for invite in invites}

    def holder(self, context: grpc.ServicerContext) -> Invite | None:
        offered = dict(context.invocation_metadata()).get(authorisation("")[0], "")
        return self._invites.get(self._digest(str(offered)))

    @staticmethod
    def _digest(header: str) -> bytes:
        return hashlib.sha256(header.encode(errors="replace")).digest()


class Server:
    def __init__(self, lobby: Lobby, other_calls: int = 0) -> None:
        # An open stream holds a thread, and a node's dead stream may linger beside its new one.
        self._lobby, threads = lobby, 3 * lobby.room + other_calls + SPARE_THREADS
        pool = ThreadPoolExecutor(threads)
        self._server = grpc.server(pool, options=SERVER_OPTIONS, maximum_concurrent_rpcs=threads)
        self.bind = partial(bind_server, self._server)

    def start(self, invites: Sequence[Invite], *services: grpc.GenericRpcHandler) -> None:
        """Serve the nodes that hold these invites."""
        exchange = partial(_exchange, self._lobby, Tokens(invites))
        handler: grpc.RpcMethodHandler[bytes, bytes] = grpc.stream_stream_rpc_method_handler(exchange)
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(SERVICE, {METHOD: handler}), *services]
        )
        healthy = health.HealthServicer()
        healthy.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(healthy, self._server)
        self._server.start()

    def stop(self, farewell: Refused) -> None:
        self._lobby.shut(farewell)
        self._server.stop(STOP_GRACE).wait()


def _exchange(
    lobby: Lobby, tokens: Tokens, messages: Iterator[bytes], context: grpc.ServicerContext
) -> Iterator[bytes]:
    invite = tokens.holder(context)
    outbox = Outbox(invite.site if invite else "")
    if invite:
        context.send_initial_metadata((ADMITTED,))
        lobby.enter(outbox)
        Thread(target=_listen, args=(lobby, outbox, messages), daemon=True).start()
    else:
        lobby.refuse(outbox, WRONG_TOKEN)
    for round_number, message in outbox.messages():
        if run := lobby.run_of(outbox):
            run.count_downlink(outbox, round_number, len(message))
        yield message
    if outbox.refusal:
        context.set_code(outbox.refusal.code)
        context.set_details(str(outbox.refusal))


def _listen(lobby: Lobby, outbox: Outbox, messages: Iterator[bytes]) -> None:
    orderly = False
    try:
        for message in messages:
            lobby.receive(outbox, message)
        orderly = True
    except grpc.RpcError:
        pass
    except Exception as error:  # from a scheme's own check; the run must not wait for a dead thread
        if (run := lobby.run_of(outbox)) and outbox.member is not None:
            run.fail(BitlogitError(f"Checking a frame raised {error!r}."))
    lobby.hang_up(outbox, orderly)
