"""The report on one run, or on a study's several."""

from collections.abc import Mapping

from bitlogit.engine.result import Result
from bitlogit.report.page import Page
from bitlogit.report.run_figures import run_charts
from bitlogit.report.sections import alerts, outline, sections, title

ORDER = ("describe", "fit", "validate")
"""As in a paper."""


def run_page(results: Mapping[int, Result]) -> Page:
    """Each result's number goes on its heading and its figures."""
    ordered = sorted(results.items(), key=lambda entry: ORDER.index(entry[1]["kind"]))
    page = Page(title(ordered[0][1]) if len(ordered) == 1 else "Study report")
    for place, result in ordered:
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
