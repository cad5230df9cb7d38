"""Flower at its quickest: one round of full local fits, averaged, over plain gRPC.

    with_flower.py server HOST PORT CLIENTS    prints the slopes
    with_flower.py client HOST PORT FILE

`start_server` and `start_client` need the fewest processes. There is no round to fetch the first parameters,
and none to evaluate.
"""

import json
import socket
import sys
import time

TOLERANCE = 1e-4
"""scikit-learn's own. An average of local fits gains nothing from a tighter one."""


def server(host: str, port: str, clients: str) -> None:
    from flwr.common import ndarrays_to_parameters
    from flwr.server import ServerConfig, start_server
    from flwr.server.strategy import FedAvg

    def print_slopes(round_number, arrays, config):
        if round_number:
            print(json.dumps(arrays[0].tolist()))

    strategy = FedAvg(
        min_fit_clients=int(clients),
        min_available_clients=int(clients),
        fraction_evaluate=0,
        initial_parameters=ndarrays_to_parameters([]),
        evaluate_fn=print_slopes,
    )
    start_server(server_address=f"{host}:{port}", config=ServerConfig(num_rounds=1), strategy=strategy)


def client(host: str, port: str, file: str) -> None:
    from flwr.client import NumPyClient, start_client
    from solvers import lbfgs, load

    solver = lbfgs(TOLERANCE)

    class Site(NumPyClient):
        def fit(self, parameters, config):
            features, labels = load([file])
            return [solver(features, labels)], len(labels), {}

    while True:  # a client that comes before its server would fail
        with socket.socket() as probe:
            if not probe.connect_ex((host, int(port))):
                break
        time.sleep(0.01)
    start_client(server_address=f"{host}:{port}", client=Site().to_client(), insecure=True)


if __name__ == "__main__":
    {"server": server, "client": client}[sys.argv[1]](*sys.argv[2:])
