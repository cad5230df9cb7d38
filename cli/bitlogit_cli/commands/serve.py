"""`bitlogit serve`: the coordinator of a standing study."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from bitlogit_cli.flags import as_flags
from bitlogit_cli.listening import add_listening_arguments, hosting_from, site_names
from bitlogit_cli.terminal import log
from bitlogit_coordinator.folder import INVITES
from bitlogit_coordinator.study import ANALYST_INVITE, Study


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--sites", type=site_names, required=True, metavar="A,B", help="each gets an invite of its own")
    add("--out", type=Path, required=True, metavar="DIR", help="the study's folder; resumes the one there")
    add_listening_arguments(parser)


def execute(arguments: Namespace) -> int:
    folder = arguments.out
    with Study(folder, arguments.sites, hosting_from(arguments), log, as_flags) as study:
        log(f"Serving {folder} at {study.invite.address}{' with TLS' * bool(study.invite.certificate)}.")
        log(f"Start each site with `bitlogit node FILE --invite {folder / INVITES / 'NAME'}`.")
        log(f"Ask with `bitlogit fit --connect {folder / ANALYST_INVITE} ...`.")
        study.serve()
