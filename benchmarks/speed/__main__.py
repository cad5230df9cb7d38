"""Prints the speed tables as Markdown, and exits 1 if a case fails or misses what is required.

python -m benchmarks.speed [PART...] [--repeats 3] [--scale 0.1]
"""

import argparse
import compileall
import os
import secrets
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.speed import compose, features, races, report, targets
from benchmarks.speed.bench import ROOT, Bench

TARGETS = {
    "arrays": races.arrays,
    "files": races.files,
    "flower": races.flower,
    "width": races.width,
    "encoding": targets.encoding,
    "growth": targets.growth,
    "memory": targets.run_memory,
    "file-memory": targets.file_memory,
    "nodes": targets.many_nodes,
    "wide": targets.wide,
    "delay": targets.delay,
}
PACKAGES = ("bitlogit", "cli", "coordinator", "node", "proto")
FEATURES = {"commands": features.commands, "api": features.api, "compose": compose.cases}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__.splitlines()[0])
    add, parts = parser.add_argument, [*TARGETS, *FEATURES]
    usual = [part for part in parts if part != "compose" or "DOCKER_HOST" in os.environ]
    wording = f"{', '.join(parts)} (default: all, but compose only if DOCKER_HOST is set)"
    add("parts", nargs="*", default=usual, metavar="PART", help=wording)
    add("--repeats", type=int, default=3, help="of each time that goes into a ratio (default 3)")
    add("--scale", type=float, default=1.0, help="a share of the large inputs' rows, for a quick trial")
    add("--seed", type=int, default=secrets.randbelow(10**6), help="of the data (default: a new one)")
    add("--peers", type=Path, default=ROOT / "build" / "peers", metavar="DIR", help="their environment")
    add(
        "--brief", action="store_true", help="print the figures without their targets, as the manual has them"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)!r}. Choose from {', '.join(parts)}.")
    if arguments.repeats < 1 or not 0 < arguments.scale <= 1:
        parser.error("--repeats must be at least 1, and --scale above 0 and at most 1.")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    for package in PACKAGES:  # as an install does, in case Python is told not to save bytecode
        compileall.compile_dir(ROOT / package, quiet=1)
    rows: list[report.Target] = []
    timings: list[report.Timing] = []
    failed = False
    with tempfile.TemporaryDirectory(prefix="bitlogit-speed-") as folder:
        peers = arguments.peers.absolute()
        bench = Bench(Path(folder), peers, arguments.repeats, arguments.scale, arguments.seed)
        for part in arguments.parts:
            start = time.monotonic()
            found, measure = (rows, TARGETS[part]) if part in TARGETS else (timings, FEATURES[part])
            try:
                for row in measure(bench):
                    found.append(row)
                    print(f"{part}: {' | '.join(row.cells())}", file=sys.stderr)
            except RuntimeError as error:
                failed = True
                print(f"The part `{part}` failed. {error}\n")
            print(f"{part} took {time.monotonic() - start:.0f} s.", file=sys.stderr)
    report.show(bench, rows, timings, arguments.brief)
    return int(failed or any(row.verdict == report.MISSED for row in rows))


if __name__ == "__main__":
    sys.exit(main())
