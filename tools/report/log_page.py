"""The result of `log` as one page that needs no network and runs no script."""

from __future__ import annotations

from importlib.util import find_spec

from auditlens import __version__
from auditlens.analysis.logs.schema import LogReport
from auditlens.report import log
from auditlens.report.pages import template

ROWS = 15
NO_CHART = "There is no chart over time, since drawing one needs the auditlens-report package."


def _chart(report: LogReport) -> str:
    """Empty where this copy has no matplotlib."""
    if not find_spec("matplotlib"):
        return ""
    from auditlens.report import charts

    return charts.log_timeline(report["timeline"], report["changes"])


def render_log_page(report: LogReport) -> str:
    has_timeline = len(report["timeline"]) > 1
    chart = _chart(report) if has_timeline else ""
    notes = list(log.footnotes(report))
    if has_timeline and not chart:
        notes.append(NO_CHART)
    return template("log.html").render(
        version=__version__,
        headline=report["summary"],
        report=report,
        exclusions=report["exclusions"],
        timeline=chart,
        over_time=[
            *([log.peak_table(report)] if has_timeline else []),
            *([log.change_table(report, ROWS)] if report["changes"] else []),
        ],
        breakdowns=list(log.breakdown_tables(report, ROWS)),
        notes=notes,
    )
