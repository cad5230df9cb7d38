"""`bitlogit node`: one site of a coordinator's run, or of a standing study."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from bitlogit.data.site_names import MAX_NAME
from bitlogit.errors import InputError
from bitlogit.journal.invite import state_folder
from bitlogit_cli import jobs
from bitlogit_cli.terminal import log, plain
from bitlogit_node.node import Node
from bitlogit_node.site import NodeSettings
from bitlogit_proto.messages import is_name


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", nargs="?", type=Path, metavar="FILE", help="this site's rows; none in a synthetic run")
    add("--invite", type=Path, required=True, metavar="PATH", help="the coordinator's invite; may come later")
    add("--name", help="of this site (default: that in its invite, or else that of its file)")
    add("--state", type=Path, metavar="DIR", help="keeps what is spent (default ~/.local/state/bitlogit)")
    add("--encoding", metavar="NAME", help="of the file, if it is not the one that the coordinator names")
    add("--policy", type=Path, metavar="FILE", help="what this site allows, as TOML; options win over it")
    add("--dry-run", action="store_true", help="check the file and show what would leave, without connecting")
    jobs.add_deadline(parser, "the coordinator; in a standing study, for good unless this is given")
    parser.set_defaults(deadline=None)
    jobs.add_limit_arguments(parser)


def execute(arguments: Namespace) -> int:
    if arguments.name is not None and not is_name(arguments.name):
        raise InputError(f"--name must be 1 to {MAX_NAME} printable characters.")
    settings = NodeSettings(
        arguments.invite,
        arguments.state or state_folder(),
        arguments.name or "",
        arguments.file,
        arguments.encoding,
        replace(jobs.limits_from(arguments), file=arguments.policy),
        arguments.deadline,
    )
    if arguments.dry_run:
        for line in settings.dry_run():
            print(plain(line))
    else:
        Node(settings, log).run()
    return 0
