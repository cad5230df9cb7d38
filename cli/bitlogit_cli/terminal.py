"""Tables, progress and log lines. Text from files and peers is shown as text, never obeyed."""

import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from bitlogit_cli.flags import as_flags

_UNSEEN = ("Cc", "Cf", "Cs", "Zl", "Zp")  # controls, direction marks, undecodable bytes and line breaks


def plain(text: str) -> str:
    """`text` with each control character spelled out, so that it can't steer a terminal, and with flags."""
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in _UNSEEN else char for char in as_flags(text)
    )


def log(line: str) -> None:
    """One line on standard error, in one write, as several threads and processes share it."""
    sys.stderr.write(plain(line) + "\n")
    sys.stderr.flush()


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Columns of figures are set right, and others left. No cell is ever cut short."""
    head, *body = [[plain(cell) for cell in row] for row in (header, *rows)]
    columns: list[list[str]] = []
    for name, *cells in zip(head, *body, strict=True):
        width = max(map(_width, (name, *cells)))
        figures = sum(cell.lstrip("-−+<[ ")[:1].isdigit() for cell in cells)
        right = bool(columns) and 2 * figures >= sum(map(bool, cells)) > 0
        columns.append([_pad(cell, width, right) for cell in (name, "─" * width, *cells)])
    lines = ("  ".join(row).rstrip() for row in zip(*columns, strict=True))
    print(plain(title), *lines, "", sep="\n")


@contextmanager
def progress(description: str) -> Iterator[Callable[[float, str], None]]:
    """Gives `update(done, line)`, with `done` from 0 to 1: a bar on a terminal, and plain lines elsewhere."""
    if not sys.stderr.isatty():
        yield lambda done, line: log(f"{description} {done:4.0%}  {line}")
        return
    from rich.console import Console, Group
    from rich.live import Live
    from rich.markup import escape
    from rich.progress import Progress
    from rich.text import Text

    console = Console(stderr=True)
    bar = Progress(console=console)
    task = bar.add_task(escape(plain(description)), total=1)
    with Live(bar, console=console, transient=True, redirect_stdout=False) as live:

        def update(done: float, line: str) -> None:
            bar.update(task, completed=done)
            live.update(Group(bar, Text(plain(line))))

        yield update


def _width(text: str) -> int:
    """Terminal cells: none for an accent, and two for an East Asian character."""
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))


def _pad(text: str, width: int, right: bool) -> str:
    spaces = " " * (width - _width(text))
    return spaces + text if right else text + spaces
