"""A job as its user follows it, here or in a standing study: its log, progress and closing tables."""

import json
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from bitlogit.engine.job import Job
from bitlogit.engine.result import Progress, Result
from bitlogit.errors import BitlogitError
from bitlogit.journal.log import note
from bitlogit.journal.verify import file_digest
from bitlogit_cli import terminal
from bitlogit_cli.flags import as_flags
from bitlogit_cli.launcher import RUNS, LocalNodes
from bitlogit_cli.showing import show
from bitlogit_coordinator.coordinator import Coordinator
from bitlogit_coordinator.folder import INVITE, INVITES, LOG, RESULT, fresh_folder, open_journal
from bitlogit_coordinator.hosting import Hosting
from bitlogit_coordinator.journal import Journal
from bitlogit_coordinator.live import WaitLimits
from bitlogit_coordinator.settings import Settings

if TYPE_CHECKING:
    from bitlogit_coordinator.fleet.coordinator import FleetCoordinator


def run_in_folder(
    arguments: Namespace,
    settings: Settings,
    folder: Path,
    hosting: Hosting | None = None,
    nodes: LocalNodes | None = None,
    min_workers: int | None = None,
) -> int:
    """Begin or resume the run in `folder`, show its result and give the exit status."""
    hosting = hosting or Hosting()
    with open_journal(folder, settings) as journal:
        if journal.outputs:
            if nodes:
                nodes.require_same_files(journal.run, {site.name for site in journal.sites if site.answered})
            result = _stored_result(journal)
        else:
            log, resumed = _logger(folder, terminal.log), journal.run
            coordinator = _coordinator(journal, settings, hosting, nodes, log)
            opening = f"Resuming from round {journal.rounds}" if resumed else "Starting"
            invite, count = coordinator.invites[0], settings.devices or settings.workers
            tls = " with TLS" * bool(invite.certificate)
            peers = f"{count:,} {'device' if settings.devices else 'node'}{'s' * (count > 1)}"
            log(f"{opening} in {folder}, at {invite.address}{tls}, with {peers}.")
            if not nodes:
                log(_how_to_join(settings, folder, hosting))
            waiting = WaitLimits(arguments.deadline, min_workers or settings.workers)
            with terminal.progress(settings.job.options.scheme) as update:

                def observe(step: Progress) -> None:
                    _logger(folder, lambda line: update(step.done, line))(describe(step))

                result = coordinator.run(waiting, observe, as_flags)
            log(f"Wrote {folder / RESULT}. The journal's digest is {journal.file.digest.hex()}.")
    return show(result, arguments.json)


def run_in_study(arguments: Namespace, job: Job) -> int:
    """Ask the study of the invite `arguments.connect`, show the result and give the exit status."""
    from bitlogit_coordinator.client import ask_study

    with terminal.progress(job.options.scheme) as update:

        def observe(step: Progress) -> None:
            update(step.done, describe(step))

        invite, folder = arguments.connect, arguments.out or fresh_folder(RUNS)
        try:
            result = ask_study(invite, job, arguments.deadline, observe, terminal.log, folder, flags=True)
        finally:
            if not arguments.out:
                with suppress(OSError):  # it is empty if the job came to nothing
                    folder.rmdir()
    terminal.log(f"Wrote {folder / RESULT}.")
    return show(result, arguments.json)


def describe(step: Progress) -> str:
    spent = {"message bits": step.message_bits, "summary bits": step.summary_bits}
    parts = [f"{bits:,} {kind}" for kind, bits in spent.items() if bits]
    if step.squared_error is None:
        parts.append(f"step {step.step:.2g}")
    for loss in ("squared_error", "excess_risk"):
        beside = {
            "bound": f"{loss}_bound",
            "predicted": f"predicted_{loss}",
            "unlimited": f"unlimited_{loss}",
        }
        figures = {name: getattr(step, key) for name, key in beside.items()}
        known = ", ".join(f"{name} {figure:.2g}" for name, figure in figures.items() if figure is not None)
        if (value := getattr(step, loss)) is not None:
            parts.append(f"{loss.replace('_', ' ')} {value:.2g}" + f" ({known})" * bool(known))
    return "; ".join(parts)


def _coordinator(
    journal: Journal,
    settings: Settings,
    hosting: Hosting,
    nodes: LocalNodes | None,
    log: Callable[[str], None],
) -> "Coordinator | FleetCoordinator":
    if settings.devices:
        from bitlogit_coordinator.fleet.coordinator import FleetCoordinator

        return FleetCoordinator(journal, settings, hosting, log)
    coordinator = Coordinator(journal, settings, hosting, log)
    if nodes:
        nodes.release(coordinator.dispatcher.fail, log)
    return coordinator


def _logger(folder: Path, display: Callable[[str], None]) -> Callable[[str], None]:
    def log(line: str) -> None:
        display(line)
        note(folder / LOG, as_flags(line))

    return log


def _stored_result(journal: Journal) -> Result:
    path = journal.file.path.with_name(RESULT)
    if not path.is_file() or file_digest(path) != journal.outputs[RESULT]:
        raise BitlogitError(
            f"{path} was changed or removed. `bitlogit audit --json` recomputes a removed one."
        )
    terminal.log(f"The run in {path.parent} has finished already. This is its result.")
    result: Result = json.loads(path.read_bytes())
    return result


def _how_to_join(settings: Settings, folder: Path, hosting: Hosting) -> str:
    place = hosting.invite or folder / (INVITES if hosting.by_name else INVITE)
    if settings.devices:
        return f"Start devices with `bitlogit devices FILE --invite {place}`."
    invite = place / "NAME" if hosting.by_name else place
    return f"Start each with `bitlogit node{' FILE' * (not settings.job.data.design)} --invite {invite}`."
