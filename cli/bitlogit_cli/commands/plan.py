"""`bitlogit plan`: the rows, bits or error of a run, and its bytes, before making it."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from bitlogit.data.designs import DESIGNS
from bitlogit.engine.keywords import read_text
from bitlogit.engine.result import FORMAT
from bitlogit.experiments.advice import advise, size
from bitlogit.experiments.plan import Answer, Question, plan
from bitlogit.report.tables import LOSS_NAMES, number
from bitlogit.schemes import SCHEMES
from bitlogit_cli.options import add_design_arguments, design_from, whole_number
from bitlogit_cli.terminal import plain, print_table
from bitlogit_coordinator.meter import wire_bytes

OUT_OF_REACH = 3


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the question", "Give two of --rows, --bits and --error.").add_argument
    add("--rows", type=whole_number, metavar="N", help="over all nodes")
    add("--bits", type=int, metavar="K", help="for each message")
    add("--error", type=float, metavar="TARGET", help="the mean loss to reach")
    losses = [loss.replace("_", "-") for loss in LOSS_NAMES]
    add("--loss", choices=losses, default=losses[0], help="what --error means (default %(default)s)")
    add("--workers", type=int, default=4, metavar="W", help="nodes, which share the rows evenly (default 4)")
    add_design_arguments(parser)
    add = parser.add_argument_group("schemes").add_argument
    add("--scheme", nargs="+", action="extend", metavar="NAME", help="to compare (default: all built in)")
    add("--quantiser", metavar="NAME", help="for the schemes that take one")
    add("--average", action="store_true", help="K bits a row on average")
    add("--rows-per-message", type=int, default=1, metavar="L", help="K bits for each L rows")
    add("--epsilon", type=float, metavar="E", help="each message is ε-locally differentially private")
    add("--unknown-law", action="store_true", help="the law of X is learnt from the messages")
    add("--schema", type=Path, metavar="FILE", help="plan for a fit under this schema, which gives --dim")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")


def execute(arguments: Namespace) -> int:
    if arguments.schema:
        from bitlogit.data.schema import parse_schema

        arguments.dim, arguments.unknown_law = parse_schema(read_text(arguments.schema)).model.dim, True
        if arguments.design == DESIGNS[0]:
            arguments.design = "gaussian"  # real rows' law doesn't depend on θ
    names = (
        "signal",
        "workers",
        "rows",
        "bits",
        "error",
        "quantiser",
        "average",
        "rows_per_message",
        "epsilon",
        "unknown_law",
    )
    given = {name: getattr(arguments, name) for name in names}
    question = Question(design_from(arguments), loss=arguments.loss.replace("-", "_"), **given)
    answers = plan(question, arguments.scheme or list(SCHEMES), wire_bytes)
    choice, advice = advise(question, answers)
    if arguments.json:
        report = {"format": FORMAT, "question": asdict(question), "schemes": list(map(asdict, answers))}
        print(json.dumps(report | {"choice": choice and choice.scheme, "advice": advice}, indent=2))
    else:
        header = ("Scheme", "Rows", "Bits", *LOSS_NAMES.values(), "Uplink", "Downlink")
        print_table(_title(question), header, map(_row, answers))
        notes = [f"{answer.scheme}: {answer.note}" for answer in answers if answer.note]
        print(*map(plain, [*notes, *advice]), sep="\n")
    return 0 if choice else OUT_OF_REACH


def _title(question: Question) -> str:
    design = question.design
    correlation = f", correlation {design.correlation:g}" if design.correlation else ""
    target = f"; target {LOSS_NAMES[question.loss].lower()} {question.error:g}" if question.error else ""
    return (
        f"The {design.name} design: d = {design.dim:,}, signal {question.signal:g}{correlation}, "
        f"nodes: {question.workers}{target}"
    )


def _row(answer: Answer) -> list[str]:
    errors = [number(answer.errors.get(loss)) for loss in LOSS_NAMES]
    counts = [number(answer.rows, ","), number(answer.bits, ",")]
    name = answer.scheme + " (won't do)" * (not answer.feasible)
    return [name, *counts, *errors, size(answer.uplink_bytes), size(answer.downlink_bytes)]
