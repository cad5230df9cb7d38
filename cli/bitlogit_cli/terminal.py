"""Tables, progress and log lines. Text from files and peers is shown as text, never obeyed."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from bitlogit.errors import printable
from bitlogit_cli.flags import as_flags


def plain(text: str) -> str:
    """A message with flags for its keywords, and no control character to steer a terminal."""
    return printable(as_flags(text))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from bitlogit.report.tables import Table, as_text

    print(as_text(Table(as_flags(title), header, list(rows))), end="\n\n")


def log(line: str) -> None:
    """One line on standard error, in one write, as several threads and processes share it."""
    sys.stderr.write(plain(line) + "\n")
    sys.stderr.flush()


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
