"""Node processes on this machine, for `run` and `fit`.

They are forked after the imports and before gRPC starts, which is both quick and safe. Each then holds its
own rows and reaches the coordinator by gRPC alone. None outlives the launcher, even if that is killed.
"""

import gc
import math
import multiprocessing
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import closing, suppress
from dataclasses import replace
from importlib import import_module
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from threading import Lock, Thread
from typing import TYPE_CHECKING, Self

from bitlogit.data.spec import TableSpec
from bitlogit.engine.job import Job
from bitlogit.errors import BitlogitError, InputError
from bitlogit_cli import terminal
from bitlogit_cli.process import importing
from bitlogit_coordinator.folder import INVITE, fresh_folder
from bitlogit_coordinator.settings import Settings
from bitlogit_node.account import Account
from bitlogit_node.limits import Limits
from bitlogit_node.node import Node
from bitlogit_node.site import NodeSettings

if TYPE_CHECKING:
    from bitlogit.data.selection import Selection

RUNS = Path("runs")
RESTARTS_EACH = 3
"""Nodes that are killed more often than this are probably out of memory."""
STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


def launch(arguments: Namespace, job: Job, files: Mapping[str, Path], limits: Limits) -> int:
    """Do a run with a local node for each named file or, with none, for each synthetic shard."""
    sites: Sequence[tuple[str, Path | None]] = list(files.items()) or [("", None)] * arguments.workers
    settings = Settings.of(job, len(sites), tuple(sorted(files)))
    selection = _selection(job)
    folder = arguments.out or fresh_folder(RUNS)
    encoding = getattr(arguments, "encoding", None)
    if limits.min_cell is None:
        limits = replace(limits, min_cell=1)  # this user holds every row already
    # A node needs no deadline, as it ends with this process.
    wanted = [
        NodeSettings(folder / INVITE, folder / "nodes", name, file, encoding, limits, math.inf, local=True)
        for name, file in sites
    ]
    os.environ.setdefault("JE_ARROW_MALLOC_CONF", "background_thread:false")  # no thread before a fork
    with importing():
        for module in _node_modules(files.values()):
            import_module(module)
    with LocalNodes(wanted, selection) as nodes:
        with importing():
            from bitlogit_cli.running import run_in_folder

        return run_in_folder(arguments, settings, folder, nodes=nodes)


def _node_modules(files: Iterable[Path]) -> Iterator[str]:
    """What the nodes are likely to import as they go. Imported before the fork, it is loaded only once."""
    yield "grpc._channel"
    for file in files:
        yield from ("bitlogit_node.site_file", "bitlogit.engine.table_guard")
        is_parquet = file.suffix.lower() in (".parquet", ".pq") or file.is_dir()
        yield "bitlogit.data.readers.parquet" if is_parquet else "bitlogit.data.readers.csv"


def _selection(job: Job) -> "Selection | None":
    if not isinstance(job.data, TableSpec) or job.kind != "fit" or job.data.reference:
        return None
    from bitlogit.data.selection import select

    return select(job.data)


class LocalNodes:
    def __init__(self, wanted: list[NodeSettings], selection: "Selection | None") -> None:
        """With a `selection`, each node reads those columns while the coordinator starts."""
        self._wanted, self._selection = wanted, selection
        self._processes: dict[BaseProcess, NodeSettings] = {}
        self._lock, self._stopping = Lock(), False
        # Nothing is ever written to the first two pipes: the nodes wait for them to close.
        self._gate, self._gate_end = multiprocessing.Pipe(duplex=False)
        self._lifeline, self._lifeline_end = multiprocessing.Pipe(duplex=False)
        self._errors, self._errors_end = multiprocessing.Pipe(duplex=False)

    def __enter__(self) -> Self:
        gc.freeze()  # or each child's collector would copy every page that it shares
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # until each child has set its own handlers
        try:
            for settings in self._wanted:
                self._start("fork", settings, [self._gate_end, self._lifeline_end])
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:  # a node's state is always on disk, so there is nothing to wait for
            self._stopping = True
            for process in self._processes:
                process.kill()
            for process in self._processes:
                process.join()

    def release(self, fail: Callable[[BitlogitError], None], log: Callable[[str], None]) -> None:
        """Let the nodes read the invite. From now on, restart any that is killed, and report failures."""
        self._gate_end.close()
        Thread(target=self._watch, args=(fail, log), daemon=True).start()

    def require_same_files(self, run: str, answered: Set[str]) -> None:
        """A finished run's result must not pass for that of files that have changed since."""
        for settings in self._wanted:
            if settings.name in answered and (file := settings.open_file(None)):
                with closing(Account.open(settings.state, run, settings.name)) as account:
                    if "" not in account.versions:
                        raise InputError(
                            f"The run has finished, but {settings.state} no longer shows that {file.path} is "
                            "the file that it fitted. To fit again, pass another --out."
                        )
                    file.rows(account.versions[""])

    def _start(self, method: str, settings: NodeSettings, inherited: list[Connection]) -> None:
        context = (
            multiprocessing.get_context("fork") if method == "fork" else multiprocessing.get_context("spawn")
        )
        pipes = (self._gate, self._lifeline, self._errors_end)
        process = context.Process(target=_serve, args=(settings, self._selection, *pipes, inherited))
        process.start()
        self._processes[process] = settings

    def _watch(self, fail: Callable[[BitlogitError], None], log: Callable[[str], None]) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        restarts_left = RESTARTS_EACH * len(self._wanted)
        while self._processes:
            ready = wait([self._errors, *(process.sentinel for process in self._processes)])
            if self._errors in ready:
                return fail(self._errors.recv())
            with self._lock:
                if self._stopping:
                    return None
                for process in [process for process in self._processes if process.sentinel in ready]:
                    process.join()
                    settings = self._processes.pop(process)
                    if process.exitcode == 0:
                        continue
                    restarts_left -= 1
                    ending = (
                        f"The process of {settings.name or 'a node'} ended with status {process.exitcode}"
                    )
                    if restarts_left < 0 or (process.exitcode or 0) > 0:
                        return fail(BitlogitError(f"{ending}."))
                    log(f"{ending}. Starting it again.")
                    self._start("spawn", settings, [])  # gRPC is running by now, so a fork could hang
        return None


def _serve(
    settings: NodeSettings,
    selection: "Selection | None",
    gate: Connection,
    lifeline: Connection,
    errors: Connection,
    inherited: list[Connection],
) -> None:
    for end in inherited:
        end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the launcher, which then ends the nodes
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    Thread(target=_end_with, args=(lifeline,), daemon=True).start()
    try:
        file = settings.open_file(None)
        if file and selection:
            file.read_ahead(selection)
        gate.poll(None)
        Node(settings, terminal.log, file).run()
    except (BitlogitError, OSError) as error:
        kind = type(error) if isinstance(error, BitlogitError) else BitlogitError
        with suppress(OSError):
            errors.send(kind(str(error)).at(settings.name or "A node"))
    except Exception as error:  # multiprocessing would bypass the program's own hook
        sys.excepthook(type(error), error, error.__traceback__)
        sys.exit(1)


def _end_with(lifeline: Connection) -> None:
    lifeline.poll(None)
    os._exit(1)
