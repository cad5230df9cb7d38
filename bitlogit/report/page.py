"""One HTML page with no script and no link out. Every piece of text is escaped here, and nowhere else."""

import base64
import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from bitlogit.errors import printable
from bitlogit.report.tables import Table

if TYPE_CHECKING:  # tables alone, as for Jupyter, need no Matplotlib
    from bitlogit.report.drawing import Chart

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
MOST_OPEN_ROWS = 70
"""A longer table starts folded."""
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 1080px;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.6rem; margin-bottom: .3rem }
h2 { font-size: 1.2rem; margin-top: 2.4rem; padding-bottom: .2rem; border-bottom: 1px solid #ddd }
.alert { padding: .5rem .8rem; border-left: 4px solid #d55e00; background: #fdf3ec }
figure { margin: 1.4rem 0 }
img { width: 100% }
figcaption { color: #555; font-size: .9rem }
details { margin: 1.2rem 0; overflow-x: auto }
summary { font-weight: 600; cursor: pointer }
table { border-collapse: collapse; font-size: .85rem; font-variant-numeric: tabular-nums; margin-top: .4rem }
th, td { padding: .2rem .55rem; text-align: left; border-bottom: 1px solid #eee; unicode-bidi: plaintext }
th { border-bottom-color: #999; vertical-align: bottom }
td { max-width: 34rem }
tbody tr:hover { background: #f4f8fb }
.n { text-align: right }
td.n { white-space: nowrap }
"""


@dataclass
class Page:
    title: str
    charts: list["Chart"] = field(default_factory=list)
    _body: list[str] = field(default_factory=list)

    def heading(self, text: str, level: int = 2) -> None:
        self._body.append(_element(f"h{level}", text))

    def add(self, parts: Iterable[Table | str]) -> None:
        for part in parts:
            if isinstance(part, Table):
                self.table(part)
            else:
                self.paragraph(part)

    def paragraph(self, text: str, alert: bool = False) -> None:
        self._body.append(_element("p", text, "alert" * alert))

    def chart(self, chart: "Chart", prefix: str = "") -> None:
        self.charts.append(replace(chart, name=prefix + chart.name))
        source = f"data:image/svg+xml;base64,{base64.b64encode(chart.files['svg']).decode()}"
        caption = _element("figcaption", chart.caption) if chart.caption else ""
        self._body.append(f'<figure><img alt="{_text(chart.title)}" src="{source}">{caption}</figure>')

    def table(self, table: Table) -> None:
        kinds = ["n" * table.holds_figures(column) for column in range(len(table.header))]

        def row(tag: str, cells: Sequence[str]) -> str:
            return f"<tr>{''.join(_element(tag, *cell) for cell in zip(cells, kinds, strict=True))}</tr>"

        folded = len(table.rows) > MOST_OPEN_ROWS
        self._body += [
            "<details>" if folded else "<details open>",
            _element("summary", table.title + f" ({len(table.rows):,} rows)" * folded),
            f"<table><thead>{row('th', table.header)}</thead><tbody>",
            *(row("td", cells) for cells in table.rows),
            "</tbody></table></details>",
        ]

    def fragment(self) -> str:
        """To stand in another page."""
        return "\n".join(["<div>", _element("strong", self.title), *self._body, "</div>"])

    def html(self) -> str:
        head = [
            '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
            _element("title", self.title),
            f"<style>{STYLE}</style>\n</head>\n<body>",
        ]
        return "\n".join([*head, _element("h1", self.title), *self._body, "</body>\n</html>\n"])


def _element(tag: str, text: str, kind: str = "") -> str:
    opening = f'{tag} class="{kind}"' if kind else tag
    return f"<{opening}>{_text(text)}</{tag}>"


def _text(text: str) -> str:
    return html.escape(printable(text))
