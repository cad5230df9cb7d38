"""The coordinator's process in `run`, `fit` and `coordinator`: its log, progress and closing tables."""

import json
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import strftime

from bitlogit.engine.result import Progress, Result, result_json
from bitlogit.errors import BitlogitError
from bitlogit_cli import terminal
from bitlogit_cli.flags import as_flags
from bitlogit_cli.launcher import LocalNodes
from bitlogit_coordinator.coordinator import Coordinator, Hosting
from bitlogit_coordinator.folder import INVITE, RESULT, open_journal
from bitlogit_coordinator.journal import Journal
from bitlogit_coordinator.live import WaitLimits
from bitlogit_coordinator.settings import Settings, file_digest

LOG = "run.log"
NOT_CONVERGED = 3


def run_in_folder(
    arguments: Namespace,
    settings: Settings,
    folder: Path,
    hosting: Hosting | None = None,
    nodes: LocalNodes | None = None,
    min_workers: int | None = None,
) -> int:
    """Begin or resume the run in `folder`, show its result and give the exit status."""
    with open_journal(folder, settings) as journal:
        if journal.outputs:
            if nodes:
                nodes.require_same_files(journal.run)
            result = _stored_result(journal)
        else:
            log, resumed = _logger(folder, terminal.log), journal.run
            coordinator = Coordinator(journal, settings, hosting or Hosting(), log)
            if nodes:
                nodes.release(coordinator.dispatcher.fail, log)
            opening = f"Resuming from round {journal.rounds}" if resumed else "Starting"
            address = coordinator.invite.address + " with TLS" * bool(coordinator.invite.certificate)
            plural = "s" * (settings.workers > 1)
            log(f"{opening} in {folder}, at {address}, with {settings.workers} node{plural}.")
            if not nodes:
                invite = hosting.invite if hosting and hosting.invite else folder / INVITE
                log(f"Start each with `bitlogit node{' FILE' * _has_files(settings)} --invite {invite}`.")
            waiting = WaitLimits(arguments.deadline, min_workers or settings.workers)
            with terminal.progress(settings.job.options.scheme) as update:

                def observe(step: Progress) -> None:
                    _logger(folder, lambda line: update(step.done, line))(describe(step))

                result = coordinator.run(waiting, observe, as_flags)
            log(f"Wrote {folder / RESULT}. The journal's digest is {journal.file.digest.hex()}.")
    _show(result, settings, arguments.json)
    return 0 if result["converged"] else NOT_CONVERGED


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


def _logger(folder: Path, show: Callable[[str], None]) -> Callable[[str], None]:
    def log(line: str) -> None:
        show(line)
        # A full disk is the journal's to report.
        with suppress(OSError), (folder / LOG).open("a", encoding="utf-8") as file:
            file.write(f"{strftime('%Y-%m-%d %H:%M:%S')} {terminal.plain(line)}\n")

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


def _has_files(settings: Settings) -> bool:
    return settings.job.data.design is None


def _show(result: Result, settings: Settings, as_json: bool) -> None:
    if as_json:
        for line in [*result["warnings"], *filter(None, [result["reason"]])]:
            terminal.log(f"Warning: {line}")
        print(result_json(result))
    elif _has_files(settings):
        from bitlogit_cli.commands import show_fit

        show_fit.show(result)
    else:
        from bitlogit_cli.commands import show_experiment

        show_experiment.show(result)
