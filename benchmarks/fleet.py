"""A fleet on loopback: its calls a second beside an empty handler's, its bytes, and the coordinator's memory.

    python -m benchmarks.fleet [FOLDER] [--devices N] [--bits K] [--epsilon E]

FOLDER has the flights as CSV files. Its rows are drawn with replacement, N in all, and each is a device.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import grpc
import numpy as np

from benchmarks.cluster import BITLOGIT, Cluster
from bitlogit.arrays import Floats
from bitlogit.data.readers.files import TableFile
from bitlogit.data.schema import Schema, parse_schema
from bitlogit.device import Sender, row_key
from bitlogit.protocol import cut
from bitlogit_cli.commands.devices import AT_ONCE, read_rows
from bitlogit_coordinator.certificates import OWN_FILE, own_credentials

EMPTY_CALLS, TLS_DEVICES, TLS_AT_ONCE = 20_000, 2_000, 8
MOST_DEVICES, DEADLINE = 2_000_000, 1800


def serve_empty(style: str) -> None:
    """Print the port, and answer with nothing until standard input closes."""

    def prepare(server: Any, behaviour: Any) -> Any:
        calls: Any = {"Call": grpc.unary_unary_rpc_method_handler(behaviour)}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Empty", calls)])
        print(server.add_insecure_port("127.0.0.1:0"), flush=True)
        return server

    async def nothing(request: bytes, context: object) -> bytes:
        return b""

    async def on_a_loop() -> None:
        server = prepare(grpc.aio.server(), nothing)
        await server.start()
        await asyncio.to_thread(sys.stdin.read)
        await server.stop(0)

    if style == "asyncio":
        asyncio.run(on_a_loop())
        return
    server = prepare(grpc.server(ThreadPoolExecutor(1)), lambda request, context: b"")
    server.start()
    sys.stdin.read()
    server.stop(0)


def empty_rate(style: str) -> float:
    """Calls a second, made as `bitlogit devices` makes them."""
    command = [sys.executable, "-c", f"from benchmarks.fleet import serve_empty; serve_empty({style!r})"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout
        with grpc.insecure_channel(f"127.0.0.1:{int(server.stdout.readline())}") as channel:
            call: Any = channel.unary_unary("/Empty/Call")
            call(b"", timeout=60, wait_for_ready=True)
            began = time.perf_counter()
            for span in cut(range(EMPTY_CALLS), AT_ONCE):
                for future in [call.future(b"", timeout=60) for _ in span]:
                    future.result()
            return EMPTY_CALLS / (time.perf_counter() - began)


def draw_rows(files: list[Path], schema: Schema, count: int) -> tuple[Floats, Floats]:
    fleets = [read_rows(TableFile(path), schema) for path in files]
    table = np.vstack([np.column_stack(rows.read(range(len(rows)))) for rows in fleets])
    drawn = table[np.random.default_rng(0).integers(len(table), size=count)]
    return drawn[:, :-1], drawn[:, -1]


def watch_memory(process: subprocess.Popen[bytes], peaks: list[int]) -> None:
    """Its high-water mark, in bytes. That of `wait4` would count this process's memory at the fork."""
    while process.poll() is None:
        try:
            peaks.append(
                1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
            )
        except (OSError, IndexError):
            return
        time.sleep(0.05)


def run_fleet(folder: Path, options: list[Any], features: Floats, labels: Floats) -> dict[str, Any]:
    """The devices share one connection, as those of `bitlogit devices` do."""
    peaks: list[int] = []
    with Cluster(folder) as cluster:
        cluster.coordinator(*options)
        threading.Thread(
            target=watch_memory, args=(cluster.processes["coordinator"], peaks), daemon=True
        ).start()
        with closing(Sender(cluster.invite, folder / "state", 60)) as sender:
            began = time.perf_counter()
            for span in cut(range(len(labels)), AT_ONCE):
                rows = slice(span.start, span.stop)
                sender.deliver([row_key(b"%d" % row) for row in span], features[rows], labels[rows])
            seconds = time.perf_counter() - began
        if cluster.wait("coordinator") not in (0, 3):
            raise RuntimeError(cluster.log("coordinator"))
        result: dict[str, Any] = json.loads((cluster.out / "result.json").read_text())
        return result | {
            "seconds": seconds,
            "peak": max(peaks),
            "journal": (cluster.out / "journal").stat().st_size,
        }


def tls_rate(folder: Path, options: list[Any], features: Floats, labels: Floats) -> float:
    """Devices a second, when each reads the invite, stores its message and connects all on its own."""

    def alone(row: int) -> None:
        with closing(Sender(cluster.invite, folder / "state" / str(row), 60)) as sender:
            sender.deliver([row_key(b"")], features[row : row + 1], labels[row : row + 1])

    with Cluster(folder) as cluster, ThreadPoolExecutor(TLS_AT_ONCE) as pool:
        own_credentials(folder)
        cluster.coordinator(*options, "--certificate", folder / OWN_FILE, "--key", folder / OWN_FILE)
        alone(0)
        began = time.perf_counter()
        list(pool.map(alone, range(1, len(labels))))
        return (len(labels) - 1) / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path(__file__).parents[1] / "examples/flights"
    )
    parser.add_argument("--devices", type=int, default=200_000)
    parser.add_argument("--bits", type=int, default=16)
    parser.add_argument("--epsilon", type=float)
    arguments = parser.parse_args()
    if not 0 < (devices := arguments.devices) <= MOST_DEVICES:
        parser.error(f"--devices must be from 1 to {MOST_DEVICES:,}")
    files = sorted(arguments.folder.glob("*.csv*"))
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        schema = folder / "schema.toml"
        schema.write_bytes(subprocess.check_output([*BITLOGIT, "schema", *files, "--label", "late"]))
        options = ["--schema", schema, "--bits", arguments.bits, "--devices", devices, "--deadline", DEADLINE]
        options += ["--epsilon", arguments.epsilon] if arguments.epsilon else []
        features, labels = draw_rows(files, parse_schema(schema.read_text()), devices)
        empty = {style: empty_rate(style) for style in ("asyncio", "thread")}
        run = run_fleet(folder / "shared", options, features, labels)
        apart = tls_rate(folder / "apart", options, features[:TLS_DEVICES], labels[:TLS_DEVICES])
    rate = 2 * devices / run["seconds"]
    print(f"{devices:,} devices, {len(run['coefficients'])} coefficients, {arguments.bits} bits")
    print(f"  {run['reason'] or 'converged'}, in {run['seconds']:.0f} s")
    print(
        "  empty handler: " + ", ".join(f"{calls:,.0f} calls/s ({style})" for style, calls in empty.items())
    )
    print(f"  fleet: {rate:,.0f} calls/s, {rate / max(empty.values()):.2f} of the quicker")
    print(f"  a new TLS connection for each: {apart:,.0f} devices/s")
    down, up = (run[way]["wire_bytes"] / devices for way in ("downlink", "uplink"))
    print(
        f"  bytes for each device: {down:,.0f} down, {up:,.0f} up, {run['journal'] / devices:.1f} journalled"
    )
    print(f"  the coordinator's peak memory: {run['peak'] / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
