"""Options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from bitlogit.data.designs import DESIGNS, Design


def add_design_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("synthetic design")
    add = group.add_argument
    add("--design", choices=DESIGNS, default=DESIGNS[0], help="the law of the rows (default %(default)s)")
    add("--dim", type=int, default=28, metavar="D", help="coefficients (default %(default)s)")
    add("--signal", type=float, default=0.5, metavar="S", help="√(θᵀΣθ) (default %(default)s)")
    add("--correlation", type=float, default=0.0, metavar="R", help="of neighbouring columns (default 0)")
    add("--degrees", type=float, default=5.0, metavar="N", help="of freedom, for student-t (default 5)")


def design_from(arguments: Namespace) -> Design:
    return Design(arguments.design, arguments.dim, arguments.correlation, arguments.degrees)


def whole_number(text: str) -> int:
    """Also takes 1e6."""
    value = float(text)
    if not value.is_integer():
        raise ValueError(text)
    return int(value)


def parameter(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ArgumentTypeError(f"write {text!r} as NAME=VALUE")
    return name, value
