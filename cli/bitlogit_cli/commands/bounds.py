"""`bitlogit bounds`: every result of the theory for one design and budget, with its assumptions."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict, replace
from typing import Any

from bitlogit.bounds.certificate import DELTA, certify
from bitlogit.bounds.lemmas import REMARKS, information_limit, lemma_limits, whole_row_limit
from bitlogit.bounds.minimax import LOSSES, Bound, bound_on_box, grouped_upper_bound, lower_bounds
from bitlogit.bounds.scores import check_propositions
from bitlogit.bounds.tails import tails_of
from bitlogit.data.synthetic import Experiment
from bitlogit.engine.job import Job, default_scheme
from bitlogit.engine.result import FORMAT
from bitlogit.experiments.rehearsal import measure_information
from bitlogit.protocol.limits import require_range
from bitlogit.report.sections import budget_words
from bitlogit.report.theory_tables import bound_table, remark
from bitlogit.schemes.grouped import Grouping
from bitlogit.schemes.options import Options
from bitlogit_cli.options import add_design_arguments, design_from
from bitlogit_cli.terminal import print_table


def add_arguments(parser: ArgumentParser) -> None:
    add_design_arguments(parser)
    add = parser.add_argument
    add("--rows", type=int, default=10**6, metavar="N", help="over all nodes (default %(default)s)")
    add("--bits", type=int, default=8, metavar="K", help="in a message (default %(default)s)")
    add("--average", action="store_true", help="K bits a row on average (Remark 1)")
    add("--rows-per-message", type=int, default=1, metavar="L", help="K bits for each L rows (Remark 2)")
    add("--box", type=float, default=1.0, metavar="B", help="half-width, for van Trees on a box (default 1)")
    add("--delta", type=float, default=DELTA, help="the certificate's chance to fail (default %(default)s)")
    add("--seed", type=int, default=0, help="draws θ as `run` does, for the certificate and --information")
    add(
        "--information",
        action="store_true",
        help="measure an encoder's Tr I_M, and check Propositions 1 to 3",
    )
    add(
        "--scheme",
        metavar="NAME",
        help="the encoder to measure (default: that of `run`); implies --information",
    )
    add("--quantiser", metavar="NAME", help="for that encoder; implies --information")
    add("--json", action="store_true", help="print JSON in place of tables")


def execute(arguments: Namespace) -> int:
    require_range("--box", arguments.box, 1e-6, 10**6)
    require_range("--delta", arguments.delta, 1e-12, 0.999)
    experiment = Experiment(design_from(arguments), arguments.rows, arguments.signal, workers=1)
    options = Options("", arguments.bits, arguments.quantiser, arguments.average, arguments.rows_per_message)
    options = replace(options, scheme=arguments.scheme or default_scheme(options, experiment))
    report = _report(Job(options, experiment, arguments.seed), experiment, arguments)
    if arguments.json:
        print(json.dumps(report, indent=2))
    else:
        _show(report)
    return 0


def _report(job: Job, experiment: Experiment, arguments: Namespace) -> dict[str, Any]:
    design, budget, rows = experiment.design, job.options.budget, experiment.rows
    theta, upper = experiment.drawn_shards(job.seed)[0].theta, grouped_upper_bound(design, budget, rows)
    certificate, why = None, upper.note
    if upper.value:
        group_rows = Grouping(design.dim, budget.bits).rows(rows).tolist()
        certificate = certify(design, budget.bits, theta, group_rows, arguments.delta)
        why = (
            f"with probability {1 - arguments.delta:.12g}, at this seed's θ"
            if certificate
            else "too few rows"
        )
    certified = [
        Bound("Certificate", loss, certificate[loss] if certificate else None, why) for loss in LOSSES
    ]
    report = {
        "format": FORMAT,
        "job": job.to_json(),
        **lower_bounds(design, budget, rows, experiment.signal),
        "box": asdict(bound_on_box(design, budget, rows, arguments.box)),
        "upper": [asdict(bound) for bound in (upper, *certified)],
        "certificate": certificate,
        "tails": asdict(tails_of(design)),
        "limits": [asdict(limit) for limit in (*lemma_limits(design, budget), whole_row_limit(design))],
        "assumption": REMARKS[budget.kind],
        "information": None,
        "propositions": None,
    }
    if arguments.information or arguments.scheme or arguments.quantiser:
        report["information"] = {
            **asdict(measure_information(job.options, experiment, job.seed)),
            "limit": information_limit(design, budget),
        }
        report["propositions"] = [asdict(check) for check in check_propositions(design, theta, job.seed)]
    return report


def _show(report: dict[str, Any]) -> None:
    data, options = report["job"]["data"], report["job"]["options"]
    setting = f"d = {data['design']['dim']}, n = {data['rows']:,}, {budget_words(options)}"
    print(f"The {data['design']['name']} design: {setting}", report["assumption"], "", sep="\n")
    limits = [(limit["name"], _number(limit["value"]), remark(limit)) for limit in report["limits"]]
    if kept := report["information"]:
        error = f"; standard error {kept['standard_error']:.2g}" if kept["standard_error"] else ""
        limits.append((f"Kept by {options['scheme']}", _number(kept["trace"]), kept["method"] + error))
    print_table("Limits on T, the Fisher information for each row", ("Result", "T", "Note"), limits)
    print_table(
        *bound_table("Lower bounds on the mean error at the worst θ", [*report["all"], report["box"]])
    )
    print_table(*bound_table("Upper bounds, for the grouped scheme", report["upper"]))
    if report["propositions"]:
        rows = [
            (
                check["name"],
                check["quantity"],
                *map(_number, (check["value"], check["standard_error"], check["limit"])),
            )
            for check in report["propositions"]
        ]
        print_table(
            "The tails of the score S, by Monte Carlo",
            ("Result", "Quantity", "Measured", "Standard error", "Limit"),
            rows,
        )


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}"
