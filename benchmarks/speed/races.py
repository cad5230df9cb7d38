"""bitlogit beside one process on the pooled rows, and beside Flower."""

import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from benchmarks.speed.bench import SITES, SMALL, Bench
from benchmarks.speed.processes import interleaved, measure
from benchmarks.speed.report import Target, at_least, at_most, ratio
from benchmarks.speed.rivals import SOLVERS, Contest

Contenders = Mapping[str, Callable[[], float]]
FITS = {"`pooled`": (), "`--bits 8`": ("--bits", 8)}
CALLS = {"`bitlogit.fit`": "fit", "`BitlogitClassifier.fit`": "classifier"}
OVER_PEER = {"Parquet": [(3.3, 4.5), (2.3, 3)], "CSV": [(2.3, 3), (2, 2.5)]}
WIDE_LEVELS = (20, 100, 500)
OUT_OF_THE_RACE = 1.5
"""A peer that takes this many times as long as another in the first turn gets no second."""


def arrays(bench: Bench) -> Iterator[Target]:
    contest = Contest.of(bench, bench.files(bench.large, "parquet"), SOLVERS)
    ours = {name: partial(contest.call, call) for name, call in CALLS.items()}
    seconds, peer = _race(bench, ours, {solver: partial(contest.peer, solver) for solver in SOLVERS})
    for name in CALLS:
        case = f"{name} on arrays, {bench.large}, the call alone"
        yield _over_peer(case, contest, peer, seconds[peer], seconds[name], 3, 5)


def files(bench: Bench) -> Iterator[Target]:
    contest = Contest.of(bench, bench.files(bench.large, "parquet"), SOLVERS)
    for kind, targets in OVER_PEER.items():
        paths = bench.files(bench.large, kind.lower())
        ours = {name: partial(contest.command, paths, *options) for name, options in FITS.items()}
        ours["Python"] = partial(_from_python, bench, paths)
        seconds, peer = _race(
            bench, ours, {solver: partial(contest.peer, solver, paths) for solver in SOLVERS}
        )
        for name, target in zip(FITS, targets, strict=True):
            case = f"`fit`, {SITES} {kind} files, {bench.large}, {name}"
            yield _over_peer(case, contest, peer, seconds[peer], seconds[name], *target)
        case = f"`bitlogit.fit` on those {kind} files, from launch: its time over the command's"
        yield at_most(case, *ratio(seconds["Python"], seconds["`pooled`"], 1, None))


def flower(bench: Bench) -> Iterator[Target]:
    for size, kind, target in [
        (bench.large, "Parquet", (2, 3)),
        (SMALL, "Parquet", (3.5, 5)),
        (SMALL, "CSV", (3.5, 5)),
    ]:
        contest = Contest.of(bench, bench.files(size, "parquet"), SOLVERS if size == bench.large else ())
        paths = bench.files(size, kind.lower())
        ours = {name: partial(contest.command, paths, *options) for name, options in FITS.items()}
        seconds = interleaved(ours | {"Flower": partial(contest.flower, paths)}, bench.repeats)
        for name in FITS:
            case = f"`fit`, {SITES} {kind} files, {size}, {name}: times as fast as Flower"
            yield at_least(case, *ratio(seconds["Flower"], seconds[name], *target))


def width(bench: Bench) -> Iterator[Target]:
    size = bench.size(10**6, 10)
    paths = bench.files(size, "parquet", levels=WIDE_LEVELS)
    contest = Contest.of(bench, paths, ["glum"])
    seconds, peer = _race(
        bench, {"ours": partial(contest.command, paths)}, {"glum": partial(contest.peer, "glum", paths)}
    )
    case = f"`fit`, Parquet, {size} and text of 20, 100 and 500 levels, with standard errors"
    yield _over_peer(case, contest, peer, seconds[peer], seconds["ours"], 1.3, 2)
    tables = {str(levels): bench.files(size, "parquet", levels=[levels]) for levels in (90, 900)}
    runs = {
        name: partial(bench.until_it_ends, "fit", *table, "--label", "y", "--bits", 8)
        for name, table in tables.items()
    }
    few, many = interleaved(runs, bench.repeats).values()
    case = f"`fit --bits 8`, {size}: time with a text column of 900 levels over that with 90"
    yield at_most(case, *ratio(many, few, 2, None))


def _from_python(bench: Bench, paths: list[Path]) -> float:
    program = "import sys, bitlogit; bitlogit.fit(sys.argv[1:], 'y')"
    return measure([sys.executable, "-c", program, *paths], cwd=bench.folder).seconds


def _race(bench: Bench, ours: Contenders, peers: Contenders) -> tuple[dict[str, float], str]:
    """Each one's median, and the name of the fastest peer."""
    trial = interleaved(peers, 1) if len(peers) > 1 else dict.fromkeys(peers, 1.0)
    close = {name: peers[name] for name in peers if trial[name] < OUT_OF_THE_RACE * min(trial.values())}
    seconds = interleaved({**ours, **close}, bench.repeats)
    return seconds, min(close, key=seconds.__getitem__)


def _over_peer(case: str, contest: Contest, peer: str, theirs: float, ours: float, *target: float) -> Target:
    *figures, detail = ratio(theirs, ours, *target)
    detail += f"; {peer}, {contest.tolerances[peer][1]:.1g} standard errors off"
    return at_least(f"{case}: times as fast as the peer", *figures, detail)
