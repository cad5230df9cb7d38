"""How time and memory grow with the rows, the nodes, the columns and the network's delay."""

import json
import shutil
import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.proxy import Proxy
from benchmarks.speed.bench import ROOT, SITES, Bench
from benchmarks.speed.processes import Command, interleaved, measure
from benchmarks.speed.races import FITS
from benchmarks.speed.report import Target, at_least, at_most, ratio, verdict

SCHEMES = {
    "grouped": ("--scheme", "grouped"),
    "moment": ("--scheme", "moment"),
    "score": ("--scheme", "score", "--design", "gaussian"),
    "pooled": ("--scheme", "pooled"),
}
FLAT_MEMORY = 1.1
"""Memory counts as independent of the rows if twice as many take at most this multiple."""


def encoding(bench: Bench) -> Iterator[Target]:
    command = [sys.executable, "-m", "benchmarks.speed.encoding", bench.large.rows, bench.repeats, bench.seed]
    seconds = json.loads(measure(command, cwd=ROOT, variables={"OPENBLAS_NUM_THREADS": "1"}).output)
    case = (
        f"`score`, {bench.large}, k=8, one core: encoding time over one float32 product with a 64×128 matrix"
    )
    yield at_most(case, *ratio(seconds["encoding"], seconds["product"], 4, 2.5))


def growth(bench: Bench) -> Iterator[Target]:
    few = bench.size(500_000, 28)
    sizes = {"few": few, "many": few._replace(rows=10 * few.rows)}
    for scheme, options in SCHEMES.items():
        runs = {
            name: partial(_seconds, bench, "run", *options, *size.options) for name, size in sizes.items()
        }
        seconds = interleaved(runs, bench.repeats)
        case = f"`run`, `{scheme}`: time for ten times the rows of {few}"
        yield at_most(case, *ratio(seconds["many"], seconds["few"], 11, None))


def run_memory(bench: Bench) -> Iterator[Target]:
    size = bench.size(10**8, 28)
    for scheme in ("grouped", "score"):
        usage = bench.run("run", "--scheme", scheme, *size.options)
        case = f"`run`, `{scheme}`, {size}: peak memory of any process"
        yield at_most(case, usage.peaks[0], 250, 120, f"in {usage.seconds:.0f} s", " MB")


def file_memory(bench: Bench) -> Iterator[Target]:
    whole = bench.size(10**7, 32)
    half = whole._replace(rows=whole.rows // 2)
    peaks = {}
    for size in (half, whole):
        files = bench.files(size, "parquet", sites=1)
        for name, options in FITS.items():
            usage = bench.run("coordinator", "--workers", 1, "--label", "y", *options, nodes=[files])
            peaks[name, size] = usage.peaks[1]
        shutil.rmtree(files[0].parent)  # gigabytes
    limit = 1.5 * 4 * whole.rows * whole.dim / 1e6 + 200
    for name in FITS:
        peak, earlier = peaks[name, whole], peaks[name, half]
        yield Target(
            f"A node with a Parquet file of {whole}, {name}: peak memory",
            f"≤ {limit:,.0f} MB (1.5 × the float32 table + 200 MB)",
            "independent of rows",
            f"{peak:,.0f} MB",
            verdict(peak <= limit, peak <= FLAT_MEMORY * earlier),
            f"{earlier:,.0f} MB for half the rows",
        )


def many_nodes(bench: Bench) -> Iterator[Target]:
    most, details = 0, []
    for workers in (100, 200):
        try:
            usage = bench.run("run", *SCHEMES["score"], *bench.size(10**6, 28).options, "--workers", workers)
        except RuntimeError as error:
            details.append(str(error))
            break
        most = workers
        details.append(f"{workers} in {usage.seconds:.1f} s")
    yield at_least("Node processes in one run of `score`", most, 100, 200, ", ".join(details))


def wide(bench: Bench) -> Iterator[Target]:
    arguments = ["run", "--design", "gaussian", "--bits", "64", *bench.size(10**6, 1000).options]
    try:
        usage = bench.run(*arguments)
        outcome = "converges", verdict(True), f"in {usage.seconds:.0f} s, with {usage.peaks[0]:.0f} MB"
    except RuntimeError as error:
        outcome = "fails", verdict(False), str(error)
    yield Target(f"`{' '.join(arguments)}`", "finishes and converges", "", *outcome)


def delay(bench: Bench) -> Iterator[Target]:
    def through_proxy(round_trip: float, options: Command, nodes: list[Command]) -> float:
        with Proxy(round_trip) as proxy:
            return bench.run("coordinator", "--workers", SITES, *proxy.options, *options, nodes=nodes).seconds

    size, files = bench.size(10**6, 28), bench.files(bench.large, "parquet")
    cases: dict[str, tuple[Command, list[Command]]] = {
        f"synthetic rows, {size}": ([*SCHEMES["score"], *size.options], [[]] * SITES),
        f"files, {bench.large}": (["--label", "y", "--bits", 8], [[file] for file in files]),
    }
    for name, case in cases.items():
        runs = {"near": partial(through_proxy, 0, *case), "far": partial(through_proxy, 0.05, *case)}
        near, far = interleaved(runs, bench.repeats).values()
        wording = f"Time that 50 ms of round-trip delay adds to `score` on {name}"
        yield at_most(wording, far - near, 3, 1.5, f"{far:.2f} s − {near:.2f} s", " s")


def _seconds(bench: Bench, *arguments: object) -> float:
    return bench.run(*arguments).seconds
