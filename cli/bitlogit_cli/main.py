"""The `bitlogit` program. Only the command that is called gets imported: start-up is most of a small run."""

import os
import signal
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NoReturn

from bitlogit.errors import BitlogitError, InputError
from bitlogit.journal.release import RELEASE
from bitlogit_cli.address_space import fit_address_space
from bitlogit_cli.process import QuickExit, importing
from bitlogit_cli.terminal import log

COMMANDS = {
    "run": "Run a synthetic experiment on local node processes.",
    "fit": "Fit a model to files, with one local node process for each file.",
    "describe": "Give a study's first table, by site and by class.",
    "validate": "Score a fitted model where the rows are.",
    "compare": "Test one fitted model against a larger one, by their likelihoods.",
    "serve": "Keep a study standing, for its sites' nodes and its analyst.",
    "schema": "Draft a schema from pilot or public rows.",
    "devices": "Send each row of a file as a device of its own.",
    "coordinator": "Conduct a run for nodes that are started separately.",
    "node": "Join a coordinator's run, with a file or with synthetic rows.",
    "audit": "Recount a run's bits and recompute its estimate from its journal.",
    "predict": "Apply a fitted model to a file.",
    "bounds": "Show the lower bounds on the error for a design and a budget.",
    "plan": "Work out the rows, bits or error of a run before making it.",
    "sweep": "Simulate a grid of experiments.",
    "report": "Draw runs, a study or a sweep as one HTML page.",
}
BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[:1].upper()}{message[1:]}. See `{self.prog} --help`.")


def main(argv: Sequence[str] | None = None) -> int:
    # Before NumPy loads. Threads would fight the other processes of a run, and their number changes
    # rounding, which a resumed run must repeat exactly.
    os.environ.update(dict.fromkeys(BLAS_THREADS, "1"))
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its faults are reported in our own words
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own reserves a gigabyte of addresses
    if argv is not None:  # the process is the caller's
        return exit_status(lambda: _dispatch(argv))
    ending = QuickExit()
    ending.status = exit_status(lambda: _dispatch(sys.argv[1:]))
    return ending.status


def exit_status(action: Callable[[], int]) -> int:
    """Run a process's work. A failure or a signal unwinds it, and becomes one line and a status."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return action()
    except BitlogitError as error:
        log(" ".join([f"bitlogit: {error}", *getattr(error, "__notes__", ())]))
        return error.exit_status
    except KeyboardInterrupt as interrupt:
        log(" ".join(["bitlogit: Stopped.", *getattr(interrupt, "__notes__", ())]))
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        log(f"bitlogit: {error.filename}: {error.strerror}." if error.filename else f"bitlogit: {error}.")
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 1


def _dispatch(argv: Sequence[str]) -> int:
    fit_address_space()
    parser = _Parser(
        prog="bitlogit", description="Logistic regression over links that carry a few bits a row."
    )
    parser.add_argument("--version", action="store_true", help="show the version")
    commands = parser.add_subparsers(metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in argv[:1]:
            with importing():
                module = import_module(f"bitlogit_cli.commands.{name}")
            module.add_arguments(command)
            return int(module.execute(command.parse_args(argv[1:])))
    if not parser.parse_args(argv).version:
        parser.print_help(sys.stderr)
        return InputError.exit_status
    print("bitlogit", RELEASE)
    return 0
