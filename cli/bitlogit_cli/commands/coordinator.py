"""`bitlogit coordinator`: a run whose nodes are started separately, here or on other hosts."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from bitlogit.errors import InputError
from bitlogit.protocol.limits import require_range
from bitlogit_cli import jobs
from bitlogit_cli.launcher import RUNS
from bitlogit_cli.running import run_in_folder
from bitlogit_coordinator.certificates import load_credentials
from bitlogit_coordinator.coordinator import LOOPBACK, Hosting
from bitlogit_coordinator.folder import fresh_folder, unfinished_folder
from bitlogit_coordinator.settings import Settings
from bitlogit_proto.invite import Address


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("nodes").add_argument
    add("--workers", type=int, required=True, metavar="W", help="how many nodes to wait for")
    add("--min-workers", type=int, metavar="M", help="after the deadline, finish with as few as M")
    add("--listen", default=str(LOOPBACK), metavar="HOST:PORT", help="(default: a free port on loopback)")
    add("--advertise", metavar="HOST:PORT", help="the address that nodes dial, if it is another")
    add("--certificate", type=Path, metavar="PEM", help="your own for TLS, in place of one made for the run")
    add("--key", type=Path, metavar="PEM", help="that certificate's private key")
    add("--invite", type=Path, metavar="PATH", help="also write the invite here")
    add(
        "--runs",
        type=Path,
        metavar="DIR",
        help="resume an unfinished run under DIR, or start a new one there",
    )
    jobs.add_experiment_arguments(parser)
    jobs.add_table_arguments(parser, required=False)
    jobs.add_run_arguments(parser)


def execute(arguments: Namespace) -> int:
    _refuse_mixed_options(arguments)
    data = jobs.experiment_from(arguments) if arguments.label is None else jobs.table_from(arguments)
    settings = Settings.of(jobs.job_from(arguments, data), arguments.workers)
    if arguments.min_workers is not None:
        require_range("--min-workers", arguments.min_workers, 1, arguments.workers)
    hosting = Hosting(
        Address.parse(arguments.listen),
        Address.parse(arguments.advertise) if arguments.advertise else None,
        load_credentials(arguments.certificate, arguments.key) if arguments.key else None,
        arguments.invite,
    )
    unfinished = unfinished_folder(arguments.runs, settings) if arguments.runs else None
    folder = arguments.out or unfinished or fresh_folder(arguments.runs or RUNS)
    return run_in_folder(arguments, settings, folder, hosting, min_workers=arguments.min_workers)


def _refuse_mixed_options(arguments: Namespace) -> None:
    if arguments.out and arguments.runs:
        raise InputError("--out and --runs both say where the run goes. Choose one.")
    if bool(arguments.certificate) != bool(arguments.key):
        raise InputError("--certificate and --key go together. Pass both.")
    if arguments.label is None:
        add_others, problem = partial(jobs.add_table_arguments, required=False), "is for files. Add --label"
    else:
        add_others, problem = partial(jobs.add_experiment_arguments), "is for synthetic rows. Drop --label"
    others = ArgumentParser()
    add_others(others)
    for name, default in vars(others.parse_args([])).items():
        if getattr(arguments, name) != default:
            raise InputError(f"--{name} {problem}, or leave --{name} out.")
