"""`python -m bitlogit_cli.health INVITE` exits 0 if the invite's coordinator is serving, and else 1."""

import sys
from pathlib import Path

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from bitlogit.errors import BitlogitError
from bitlogit.journal.invite import Invite
from bitlogit_cli.main import exit_status
from bitlogit_proto.channels import open_channel

TIMEOUT = 3.0


def check(arguments: list[str]) -> int:
    invite = Invite.read(Path(arguments[0])) if arguments else None
    if invite is None:
        raise BitlogitError("There is no invite to check. Pass its path.")
    with open_channel(invite) as channel:
        try:
            answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), TIMEOUT)
        except grpc.RpcError as error:
            raise BitlogitError(f"{invite.address} doesn't answer: {error.details()}") from None
    return int(answer.status != health_pb2.HealthCheckResponse.SERVING)


if __name__ == "__main__":
    sys.exit(exit_status(lambda: check(sys.argv[1:])))
