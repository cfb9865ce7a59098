"""The incidents' part of the report's page."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from auditlens import __version__
from auditlens.analysis.incidents.stored import Stored
from auditlens.report import incident_charts, incidents
from auditlens.report.pages import template
from auditlens.report.text import CLOCK_NOTES, not_measured_notes, plural

IN_FULL = 10  # the latest ones, so that the page stays small


def _in_full(stored: Stored) -> dict[str, Any]:
    incident, profile = stored.incident, stored.record.get("profile")
    return {
        "title": incidents.title(stored),
        "summary": incidents.summary(incident),
        "facts": [*incidents.facts(incident), *incidents.rule_changes(incident)],
        "next_step": incident["next_step"],
        "chart": incident_charts.course(incident),
        "sources": incidents.sources_table(incident),
        "exclusions": profile.get("exclusions", []) if profile else [],
        "notes": not_measured_notes(incident["not_measured"]),
    }


def incident_section(found: Sequence[Stored], limit: int) -> dict[str, Any] | None:
    """The latest come first."""
    if not found:
        return None
    latest = list(reversed(found[-limit:]))
    clocks = {stored.record["machine"]["clock"] for stored in latest}
    return {
        "heading": plural(len(found), "incident"),
        "left_out": len(found) - len(latest),
        "overview": incident_charts.overview([stored.incident for stored in latest]),
        "rows": [
            {
                "when": stored.incident["started_at"].replace("T", " ").removesuffix("Z"),
                "host": stored.record["host"],
                "length": incidents.length(stored.incident["duration_s"]),
                "kinds": incidents.kinds(stored.incident),
                "summary": incidents.summary(stored.incident),
            }
            for stored in latest
        ],
        "in_full": [_in_full(stored) for stored in latest[:IN_FULL]],
        "notes": [note for clock, note in CLOCK_NOTES.items() if clock in clocks],
    }


def render_incidents(found: Sequence[Stored], limit: int) -> str:
    """A page for records that are all incidents."""
    return template("incidents_page.html").render(
        version=__version__,
        headline=plural(len(found), "incident"),
        incidents=incident_section(found, limit),
    )
