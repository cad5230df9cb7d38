"""A result on standard output."""

from bitlogit.engine.result import Result, result_json, reworded
from bitlogit.report.sections import alerts, text_of
from bitlogit_cli.flags import as_flags
from bitlogit_cli.terminal import log

NOT_CONVERGED = 3


def show(result: Result, as_json: bool = False) -> int:
    """Gives the exit status."""
    result = reworded(result, as_flags)
    for line in alerts(result) if as_json else ():
        log(line)
    print(result_json(result) if as_json else text_of(result))
    return 0 if result["converged"] else NOT_CONVERGED
