"""The options that `coordinator` and `serve` share: where to listen, and for which sites."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from bitlogit.errors import InputError
from bitlogit.journal.invite import Address
from bitlogit.protocol.limits import MAX_NODES
from bitlogit_coordinator.certificates import load_credentials
from bitlogit_coordinator.hosting import LOOPBACK, Hosting

MAX_NAME_BYTES = 200
"""A site's name is also that of its invite's file."""


def add_listening_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("network").add_argument
    add("--listen", default=str(LOOPBACK), metavar="HOST:PORT", help="(default: a free port on loopback)")
    add("--advertise", metavar="HOST:PORT", help="the address that nodes dial, if it is another")
    add("--certificate", type=Path, metavar="PEM", help="your own for TLS, in place of one made for the run")
    add("--key", type=Path, metavar="PEM", help="that certificate's private key")


def hosting_from(arguments: Namespace, invite: Path | None = None) -> Hosting:
    if bool(arguments.certificate) != bool(arguments.key):
        raise InputError("--certificate and --key go together. Pass both.")
    return Hosting(
        Address.parse(arguments.listen),
        Address.parse(arguments.advertise) if arguments.advertise else None,
        load_credentials(arguments.certificate, arguments.key) if arguments.key else None,
        invite,
        by_name=bool(arguments.sites),
    )


def site_names(text: str) -> tuple[str, ...]:
    names = [name.strip() for name in text.split(",")]
    for name in names:
        usable = name.isprintable() and 0 < len(name.encode()) <= MAX_NAME_BYTES
        if not usable or name.startswith(".") or "/" in name:
            raise ArgumentTypeError(f"{name!r} can't name a site, as it can't name the file of its invite")
    if len({name.casefold() for name in names}) < len(names) or len(names) > MAX_NODES:
        raise ArgumentTypeError(f"give up to {MAX_NODES} names that differ in more than case")
    return tuple(sorted(names))
