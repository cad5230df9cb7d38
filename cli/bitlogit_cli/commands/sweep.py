"""`bitlogit sweep`: a grid of simulated experiments, with repeats."""

import signal
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from pathlib import Path

from bitlogit.data.designs import DESIGNS
from bitlogit.experiments.executors import dask_cluster, local_processes
from bitlogit.experiments.grid import Grid
from bitlogit.experiments.store import CELLS_CSV, RUNS_CSV, Sweep
from bitlogit.experiments.summary import summarise, verdicts
from bitlogit.experiments.sweep import run_sweep
from bitlogit.report.sweep_tables import cell_table
from bitlogit_cli.options import parameter, whole_number
from bitlogit_cli.terminal import log, plain, print_table, progress

MOST_SHOWN = 60
UPDATE_SECONDS = 1.0


def add_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("grid", "Each takes several values, apart by spaces or commas.")

    def axis(name: str, kind: Callable[[str], object], metavar: str, wording: str) -> None:
        def values(text: str) -> list[object]:
            if any(len(part) > 1 and part.isdigit() and part[0] == "0" for part in text.split(",")):
                raise ArgumentTypeError(f"commas part values, so write {text!r} without them")
            return [kind(part) for part in text.split(",") if part]

        default = " ".join(str(value) for value in getattr(Grid, name.replace("-", "_")) if value)
        wording += f" (default {default})" if default else ""
        group.add_argument(
            f"--{name}", type=values, nargs="+", action="extend", metavar=metavar, help=wording
        )

    axis("rows", whole_number, "N", "over all nodes")
    axis("bits", whole_number, "K", "for each message")
    axis("dim", whole_number, "D", "coefficients")
    axis("design", str, "NAME", ", ".join(DESIGNS))
    axis("scheme", str, "NAME", "built in, or plug-ins (default: the one that suits each design)")
    axis("signal", float, "S", "√(θᵀΣθ)")
    axis("correlation", float, "R", "of neighbouring columns")
    axis("degrees", float, "N", "of freedom, for student-t")
    axis("quantiser", str, "NAME", "for the schemes that take one")
    axis("rows-per-message", whole_number, "L", "one message for each L rows")
    axis("epsilon", float, "E", "for local differential privacy")
    wording = "a plug-in's own (repeatable)"
    group.add_argument("--parameter", type=parameter, action="append", metavar="NAME=A,B", help=wording)
    wording = "don't tell the estimator the law of X; 'no yes' runs both ways"
    group.add_argument("--unknown-law", nargs="*", choices=("no", "yes"), help=wording)
    wording = "K bits a row on average; 'no yes' sets that beside the strict budget"
    group.add_argument("--average", nargs="*", choices=("no", "yes"), help=wording)
    add = parser.add_argument
    add("--workers", type=int, default=4, metavar="W", help="simulated nodes in each run (default 4)")
    add("--repeats", type=int, default=10, metavar="R", help="runs in each cell (default 10)")
    add("--seed", type=int, default=0, help="of all randomness (default 0)")
    add("--out", type=Path, metavar="DIR", help="resumes or widens the sweep there (default: under sweeps/)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--jobs", type=int, metavar="N", help="processes on this machine (default: one for each core)")
    add("--dask", metavar="ADDRESS", help="of a Dask scheduler, whose workers make the runs")


def execute(arguments: Namespace) -> int:
    cells, skipped = _grid(arguments).cells()
    sweep = Sweep(cells, arguments.repeats, arguments.seed, dict(skipped))
    for line in verdicts(sweep, [])[: len(skipped)]:
        log(line)
    folder = arguments.out or Path("sweeps", time.strftime("%Y%m%d-%H%M%S"))
    place = local_processes(arguments.jobs) if arguments.dask is None else dask_cluster(arguments.dask, log)
    with place as executor, _observer() as observe:
        run_sweep(sweep, folder, executor, observe)
    summaries = summarise(sweep)
    if len(summaries) <= MOST_SHOWN:
        print_table(*cell_table(summaries, ["squared_error"]))
    written = f"Wrote {folder / RUNS_CSV} and {folder / CELLS_CSV}. For figures: bitlogit report {folder}"
    print(*map(plain, [*verdicts(sweep, summaries), written]), sep="\n")
    return 0


def _grid(arguments: Namespace) -> Grid:
    given = vars(arguments) | {"workers": [[arguments.workers]]}
    for name in ("average", "unknown_law"):
        if given[name] is not None:
            given[name] = [[answer == "yes" for answer in given[name] or ["yes"]]]
    parameters = defaultdict[str, list[str]](list)
    for name, values in arguments.parameter or ():
        parameters[name] += values.split(",")
    names = [field.name for field in fields(Grid) if given.get(field.name)]
    axes = {name: [value for values in given[name] for value in values] for name in names}
    return Grid(**axes, parameters=parameters)


@contextmanager
def _observer() -> Iterator[Callable[[Sweep], None]]:
    """Shows progress, at most once a second and once for each hundredth of the sweep.

    It also raises an interrupt again: one that lands in a finaliser, of which Dask has many, is swallowed.
    """
    shown_at, shown_share, interrupted = -UPDATE_SECONDS, -1.0, False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    def observe(sweep: Sweep) -> None:
        nonlocal shown_at, shown_share
        if interrupted:
            raise KeyboardInterrupt
        now, share = time.monotonic(), len(sweep.runs) / sweep.size
        if share == 1 or (now >= shown_at + UPDATE_SECONDS and share >= shown_share + 0.01):
            shown_at, shown_share = now, share
            update(share, f"{len(sweep.runs):,} of {sweep.size:,} runs")

    with progress("Sweep") as update, ExitStack() as restore:
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) is signal.default_int_handler:
                restore.callback(signal.signal, number, signal.signal(number, interrupt))
        yield observe
