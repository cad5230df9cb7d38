"""`bitlogit node`: one site of a coordinator's run."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from bitlogit.data.site_names import MAX_NAME, name_files
from bitlogit.errors import InputError
from bitlogit_cli import jobs
from bitlogit_cli.terminal import log
from bitlogit_node.node import Node, NodeSettings
from bitlogit_proto.messages import is_name


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", nargs="?", type=Path, metavar="FILE", help="this site's rows; none in a synthetic run")
    add("--invite", type=Path, required=True, metavar="PATH", help="the coordinator's invite; may come later")
    add("--name", help="of this site (default: that of its file)")
    add("--state", type=Path, metavar="DIR", help="keeps what is spent (default ~/.local/state/bitlogit)")
    add("--encoding", metavar="NAME", help="of the file, if it is not the one that the coordinator names")
    jobs.add_deadline(parser, "the coordinator")
    jobs.add_limit_arguments(parser)


def execute(arguments: Namespace) -> int:
    name = next(iter(name_files([arguments.file]))) if arguments.file else ""
    if arguments.name is not None and not is_name(name := arguments.name):
        raise InputError(f"--name must be 1 to {MAX_NAME} printable characters.")
    state = arguments.state or Path(os.getenv("XDG_STATE_HOME") or Path.home() / ".local/state", "bitlogit")
    limits = jobs.limits_from(arguments)
    settings = NodeSettings(
        arguments.invite, state, name, arguments.file, arguments.encoding, limits, arguments.deadline
    )
    Node(settings, log).run()
    return 0
