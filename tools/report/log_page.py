"""The result of `log` as one page that needs no network and runs no script."""

from __future__ import annotations

from auditlens import __version__
from auditlens.analysis.logs.schema import LogReport
from auditlens.report import charts, log
from auditlens.report.pages import template

ROWS = 15


def render_log_page(report: LogReport) -> str:
    has_timeline = len(report["timeline"]) > 1
    return template("log.html").render(
        version=__version__,
        headline=report["summary"],
        report=report,
        exclusions=report["exclusions"],
        timeline=charts.log_timeline(report["timeline"], report["changes"]) if has_timeline else "",
        over_time=[
            *([log.peak_table(report)] if has_timeline else []),
            *([log.change_table(report, ROWS)] if report["changes"] else []),
        ],
        breakdowns=list(log.breakdown_tables(report, ROWS)),
        notes=log.footnotes(report),
    )
