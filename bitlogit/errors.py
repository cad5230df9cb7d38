"""The product's own errors. Each message is one line: the place, the cause and the remedy.

A message names an option as Python does, in backticks: `bits`, `scheme='score'` or `ignore="id"`, with a
user's own text in double quotes. The command line respells these as its flags.
"""

from typing import Self


class BitlogitError(Exception):
    """A run can't go on."""

    exit_status = 1
    private = ""
    """A fuller message that quotes the rows. It is for their owner, and never leaves a node."""

    def with_private(self, message: str) -> Self:
        self.private = message
        return self

    def at(self, place: str) -> Self:
        """The same error, placed. A site that is named after its file isn't named twice."""

        def placed(text: str) -> str:
            return text if text.startswith(f"{place}.") else f"{place}: {text}"

        return type(self)(placed(str(self))).with_private(self.private and placed(self.private))

    def revealed(self) -> Self:
        """The error as the rows' owner should see it."""
        return type(self)(self.private) if self.private else self


class InputError(BitlogitError, ValueError):
    """The user's options or files are at fault."""

    exit_status = 2


class ProtocolError(BitlogitError):
    """A peer, or a scheme's code, broke the rules of the exchange."""


def printable(text: str) -> str:
    """`text` with each unprintable character spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
