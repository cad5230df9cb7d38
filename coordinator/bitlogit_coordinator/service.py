"""The gRPC server: the token check, a pair of threads for each stream, and the standard health service."""

import hmac
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from threading import Thread

import grpc
from grpc import StatusCode
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from bitlogit.errors import BitlogitError, InputError
from bitlogit_coordinator.certificates import Credentials
from bitlogit_coordinator.dispatcher import Dispatcher
from bitlogit_coordinator.outbox import Outbox
from bitlogit_coordinator.roster import Refused
from bitlogit_proto.channels import ADMITTED, METHOD, SERVER_OPTIONS, SERVICE, authorisation
from bitlogit_proto.invite import Address

SPARE_THREADS = 16
"""For health checks and for peers that are being refused."""
STOP_GRACE = 1.0


class Server:
    def __init__(self, workers: int) -> None:
        # An open stream holds a thread, and a node's dead stream may linger beside its new one.
        threads = 2 * workers + SPARE_THREADS
        pool = ThreadPoolExecutor(threads)
        self._server = grpc.server(pool, options=SERVER_OPTIONS, maximum_concurrent_rpcs=threads)

    def bind(self, address: Address, credentials: Credentials | None) -> Address:
        """The address with its real port."""
        try:
            if credentials:
                pair = grpc.ssl_server_credentials([(credentials.key, credentials.chain)])
                return address._replace(port=self._server.add_secure_port(str(address), pair))
            return address._replace(port=self._server.add_insecure_port(str(address)))
        except RuntimeError:
            raise InputError(
                f"Can't listen on {address}: the port is in use, or the host is not this machine. "
                "Pass another `listen`."
            ) from None

    def start(self, dispatcher: Dispatcher, token: str) -> None:
        def exchange(messages: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
            return _exchange(dispatcher, token, messages, context)

        handler: grpc.RpcMethodHandler[bytes, bytes] = grpc.stream_stream_rpc_method_handler(exchange)
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(SERVICE, {METHOD: handler})]
        )
        healthy = health.HealthServicer()
        healthy.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(healthy, self._server)
        self._server.start()

    def stop(self) -> None:
        self._server.stop(STOP_GRACE).wait()


def _exchange(
    dispatcher: Dispatcher, token: str, messages: Iterator[bytes], context: grpc.ServicerContext
) -> Iterator[bytes]:
    outbox = Outbox()
    header, expected = authorisation(token)
    offered = dict(context.invocation_metadata()).get(header, "")
    if hmac.compare_digest(str(offered).encode(errors="replace"), expected.encode()):
        context.send_initial_metadata((ADMITTED,))
        Thread(target=_listen, args=(dispatcher, outbox, messages), daemon=True).start()
    else:
        reason = "The token is not this run's. Use the invite that this coordinator wrote."
        dispatcher.refuse(outbox, Refused(StatusCode.UNAUTHENTICATED, reason))
    for round_number, message in outbox.messages():
        dispatcher.count_downlink(outbox, round_number, len(message))
        yield message
    if outbox.refusal:
        context.set_code(outbox.refusal.code)
        context.set_details(str(outbox.refusal))


def _listen(dispatcher: Dispatcher, outbox: Outbox, messages: Iterator[bytes]) -> None:
    try:
        for message in messages:
            dispatcher.receive(outbox, message)
    except grpc.RpcError:
        dispatcher.hang_up(outbox, orderly=False)
    except Exception as error:  # from a scheme's own check; the run must not wait for a dead thread
        dispatcher.fail(BitlogitError(f"Checking a frame raised {error!r}."))
    else:
        dispatcher.hang_up(outbox, orderly=True)
