"""Time and peak memory of commands.

A child starts with its parent's peak memory, so the benchmark's own process loads no data and no NumPy.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

Command = Sequence[object]
TIMEOUT = 900
MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Usage:
    seconds: float  # from the first launch until the first command has ended
    peaks: list[float]  # for each command, the resident megabytes of its largest process
    output: str  # of the first command


def measure(*commands: Command, cwd: Path, variables: Mapping[str, str] | None = None) -> Usage:
    """Start the commands together, and wait for all. The first is the one that gives the result."""
    with ThreadPoolExecutor(len(commands)) as waiters, ExitStack() as stack:
        logs = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in commands]
        output = stack.enter_context(tempfile.TemporaryFile("w+"))
        start, endings = time.perf_counter(), []
        for command, log in zip(commands, logs, strict=True):
            process = subprocess.Popen(
                list(map(str, command)),
                cwd=cwd,
                env={**os.environ, **(variables or {})},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL if endings else output,
                stderr=log,
                process_group=0,
            )
            stack.callback(_end, process)
            endings.append(waiters.submit(_reap, process))
        try:
            for ending in as_completed(endings, TIMEOUT):
                if status := ending.result()[0]:
                    place = endings.index(ending)
                    logs[place].seek(0)
                    words, cause = " ".join(map(str, commands[place])), logs[place].read().splitlines()[-1:]
                    raise RuntimeError(f"`{words}` ended with status {status}. {''.join(cause)}")
        except TimeoutError:
            raise RuntimeError(f"`{' '.join(map(str, commands[0]))}` took over {TIMEOUT} s.") from None
        output.seek(0)
        return Usage(endings[0].result()[1] - start, [end.result()[2] for end in endings], output.read())


@contextmanager
def standing(*commands: Command, cwd: Path) -> Iterator[None]:
    """Keep these commands running meanwhile."""
    with ExitStack() as stack:
        for command in commands:
            quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
            process = stack.enter_context(
                subprocess.Popen(list(map(str, command)), cwd=cwd, process_group=0, **quiet)
            )
            stack.callback(_end, process)
        yield


def interleaved(contenders: Mapping[str, Callable[[], float]], repeats: int) -> dict[str, float]:
    """Each one's median. They take turns, so that a slow spell of the machine falls on all alike."""
    turns = [{name: contender() for name, contender in contenders.items()} for _ in range(repeats)]
    return {name: median(turn[name] for turn in turns) for name in contenders}


def _reap(process: subprocess.Popen[bytes]) -> tuple[int, float, float]:
    """Its status, when it ended, and its peak."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return process.returncode, time.perf_counter(), usage.ru_maxrss * MAXRSS_BYTES / 1e6


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
