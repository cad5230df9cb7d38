"""`bitlogit coordinator`: a run whose nodes are started separately, here or on other hosts."""

import math
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from bitlogit.errors import InputError
from bitlogit.protocol.limits import require_range
from bitlogit_cli import jobs
from bitlogit_cli.launcher import RUNS
from bitlogit_cli.listening import add_listening_arguments, hosting_from, site_names
from bitlogit_cli.running import run_in_folder
from bitlogit_coordinator.folder import fresh_folder, unfinished_folder
from bitlogit_coordinator.settings import Settings
from bitlogit_proto.channels import DEFAULT_DEADLINE

MAX_DEVICES = 10**9


def add_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("nodes")
    add = group.add_mutually_exclusive_group(required=True).add_argument
    add("--sites", type=site_names, default=(), metavar="A,B", help="each gets an invite of its own")
    add("--workers", type=int, metavar="W", help="how many nodes to wait for, with one shared invite")
    add("--devices", type=int, metavar="N", help="in place of nodes, collect one message from each of N")
    add = group.add_argument
    add("--min-workers", type=int, metavar="M", help="after the deadline, finish with as few as M")
    add("--invite", type=Path, metavar="PATH", help="also write the invite here; with --sites, a folder")
    add("--runs", type=Path, metavar="DIR", help="resume an unfinished run under DIR, or start one there")
    add_listening_arguments(parser)
    jobs.add_experiment_arguments(parser)
    jobs.add_table_arguments(parser, required=False)
    jobs.add_run_arguments(parser)
    parser.set_defaults(deadline=None)


def execute(arguments: Namespace) -> int:
    files = any(getattr(arguments, name, None) is not None for name in ("label", "formula", "schema"))
    _refuse_mixed_options(arguments, files)
    devices = arguments.devices or 0
    if arguments.workers is None:
        arguments.workers = len(arguments.sites) or 1
    arguments.deadline = arguments.deadline or (math.inf if devices else DEFAULT_DEADLINE)
    data = jobs.table_from(arguments) if files else jobs.experiment_from(arguments)
    settings = Settings.of(jobs.job_from(arguments, data), arguments.workers, arguments.sites, devices)
    if arguments.devices is not None:
        _check_fleet(arguments, settings)
    if arguments.min_workers is not None:
        require_range("--min-workers", arguments.min_workers, 1, arguments.workers)
    hosting = hosting_from(arguments, arguments.invite)
    unfinished = unfinished_folder(arguments.runs, settings) if arguments.runs else None
    folder = arguments.out or unfinished or fresh_folder(arguments.runs or RUNS)
    return run_in_folder(arguments, settings, folder, hosting, min_workers=arguments.min_workers)


def _check_fleet(arguments: Namespace, settings: Settings) -> None:
    require_range("--devices", arguments.devices, 1, MAX_DEVICES)
    options = settings.job.options
    if "schema" not in settings.job.data.needs or not options.bits or options.scheme != "score":
        raise InputError("--devices needs --schema and --bits, and the scheme score. Pass those.")
    if arguments.min_workers is not None or options.average or options.rows_per_message > 1:
        raise InputError(
            "Each device sends one message of exactly --bits. "
            "Leave out --min-workers, --average and --rows-per-message."
        )


def _refuse_mixed_options(arguments: Namespace, files: bool) -> None:
    if arguments.out and arguments.runs:
        raise InputError("--out and --runs both say where the run goes. Choose one.")
    if files:
        add_others, problem = partial(jobs.add_experiment_arguments), "is for synthetic rows. Drop --label"
    else:
        add_others, problem = partial(jobs.add_table_arguments, required=False), "is for files. Add --label"
    others = ArgumentParser()
    add_others(others)
    for name, default in vars(others.parse_args([])).items():
        if getattr(arguments, name) != default:
            raise InputError(f"`{name}` {problem}, or leave `{name}` out.")
