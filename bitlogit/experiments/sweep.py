"""Running a sweep: every repeat of every cell, each a whole run in the simulator."""

from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from functools import cache
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from queue import SimpleQueue

from threadpoolctl import threadpool_limits

from bitlogit.bounds.minimax import LOSSES
from bitlogit.engine.local import simulate
from bitlogit.errors import BitlogitError
from bitlogit.experiments.grid import Cell
from bitlogit.experiments.store import Run, Slot, Sweep, recording
from bitlogit.experiments.summary import write_tables
from bitlogit.schemes import load_scheme

WINDOW = 2048
"""Runs that are handed out and not yet back: enough for a large cluster, and a bound on memory."""


def run_sweep(
    sweep: Sweep, folder: Path, executor: Executor, observer: Callable[[Sweep], None] | None = None
) -> None:
    """Make the runs that `folder` lacks. Its CSV files are brought up to date, even after an interrupt."""
    with recording(folder, sweep) as record:
        try:
            for slot, run in _finished(sweep, executor):
                record(slot, run)
                if observer:
                    observer(sweep)
        except (BitlogitError, KeyboardInterrupt) as stop:
            kept = f"{len(sweep.runs):,} of {sweep.size:,} runs"
            stop.add_note(f"{kept} are kept. To resume, repeat the command with `out={folder}`")
            raise
        finally:
            if sweep.runs:
                write_tables(sweep, folder)


def measure(cell: Cell, seed: int, code: str) -> Run:
    """One repeat, in whichever process is given it. `code` is that of the sweep's own process."""
    if code != (own := _code(cell.scheme)):
        raise BitlogitError(f"A worker has bitlogit {own}. Install {code} there, as here.")
    # The number of threads changes rounding. It isn't restored, as other runs may share this process.
    threadpool_limits(1)
    result = simulate(cell.job(seed))
    run = {"seed": seed, "converged": result["converged"]}
    sources = {"": "truth", "predicted_": "predicted", "unlimited_": "unlimited", "bound_": "bounds"}
    for prefix, source in (sources | {"certified_": "certificate"}).items():
        run |= {prefix + loss: (result[source] or {}).get(loss) for loss in LOSSES}
    return (
        run
        | {name: result["uplink"][name] for name in ("messages", "message_bits", "summary_bits")}
        | {"revision": load_scheme(cell.scheme).revision}
    )


@cache
def _code(scheme: str) -> str:
    return f"{version('bitlogit')} with revision {load_scheme(scheme).revision} of {scheme}"


def _finished(sweep: Sweep, executor: Executor) -> Iterator[tuple[Slot, Run]]:
    waiting, running, done = iter(sweep.pending()), dict[Future[Run], Slot](), SimpleQueue[Future[Run]]()
    try:
        while True:
            for cell, repeat in islice(waiting, WINDOW - len(running)):
                future = executor.submit(measure, cell, cell.seed(sweep.seed, repeat), _code(cell.scheme))
                running[future] = cell, repeat
                future.add_done_callback(done.put)
            if not running:
                return
            future = done.get()
            slot = running.pop(future)
            yield slot, _outcome(future, f"{slot[0]}, `seed={slot[0].seed(sweep.seed, slot[1])}`")
    except BrokenExecutor:
        raise BitlogitError("A process of the sweep was lost. If memory ran out, use fewer `jobs`.") from None
    except CancelledError:
        raise BitlogitError("The cluster dropped the sweep's runs. Check that its scheduler is up.") from None


def _outcome(future: Future[Run], place: str) -> Run:
    error = future.exception()
    if error is None or isinstance(error, BrokenExecutor | CancelledError):
        return future.result()
    if isinstance(error, BitlogitError):
        raise type(error)(f"{place}: {error}")
    raise BitlogitError(f"{place}: the run raised {type(error).__name__}: {error}.") from error
