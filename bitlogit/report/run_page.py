"""The report on one run, or on a study's several."""

from collections.abc import Sequence

from bitlogit.engine.result import Result
from bitlogit.report.page import Page
from bitlogit.report.run_figures import run_charts
from bitlogit.report.sections import alerts, outline, sections, title

ORDER = ("describe", "fit", "validate")
"""As in a paper."""


def run_page(results: Sequence[Result]) -> Page:
    ordered = sorted(results, key=lambda result: ORDER.index(result["kind"]))
    page = Page(title(ordered[0]) if len(ordered) == 1 else "Study report")
    for place, result in enumerate(ordered, start=1):
        if len(ordered) > 1:
            page.heading(f"{place}. {title(result)}", level=1)
        page.paragraph(outline(result))
        for alert in alerts(result):
            page.paragraph(alert, alert=True)
        charts = run_charts(result)
        for heading, parts in sections(result, full=True).items():
            page.heading(heading)
            for chart in charts.get(heading, ()):
                page.chart(chart, prefix=f"{place}-" * (len(ordered) > 1))
            page.add(parts)
    return page
