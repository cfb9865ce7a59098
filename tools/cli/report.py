from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.incidents.stored import Stored, in_order, with_id
from auditlens.analysis.records import RecordSet
from auditlens.bundled import how_to_get_libraries
from auditlens.cli.common import add_json, count, say, show, show_json, warn, write_exclusions
from auditlens.cli.stored import add_paths, add_replay, open_records, replayed_times
from auditlens.files import write_atomically
from auditlens.report.incidents import incident_lines, timeline_lines
from auditlens.report.text import plural

if TYPE_CHECKING:
    from auditlens.analysis.summary import Summary

EXAMPLE = (
    "auditlens report\nauditlens report --incident last\n"
    "auditlens report boots/ --replay --html ticket.html"
)
NO_BOOTS: dict[str, object] = {
    "boots": [],
    "pairs": [],
    "fleet": None,
    "steps": [],
    "layout_cost": None,
    "cure": None,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument(
        "--limit", type=count, default=200, metavar="N", help="rows to print (default: %(default)s)"
    )
    parser.add_argument(
        "--incident", metavar="ID|last", help="only this incident of `watch`, in full"
    )
    parser.add_argument(
        "--exclusions",
        metavar="FILE",
        help="with --incident, write its suggested exclusions, as a file for rules.d",
    )
    parser.add_argument(
        "--html", type=Path, metavar="FILE", help="also write a self-contained page"
    )
    parser.add_argument(
        "--fail-on",
        choices=("overflow", "crowded"),
        help=(
            "exit 1 if in any record a cache set overflows, or for `crowded` merely lacks room;"
            " exit 2 if one cannot be judged"
        ),
    )
    add_replay(parser)
    add_json(parser)
    parser.set_defaults(run=run)


def _gate(summary: Summary, skipped: int, fail_on: str) -> int:
    if fail_on == "crowded" and summary.crowded:
        say(f"failed: the entries lack room in {plural(summary.crowded, 'record')}")
        return 1
    if summary.overflowing:
        say(f"failed: a cache set overflows in {plural(summary.overflowing, 'record')}")
        return 1
    if unknown := skipped + summary.without_layout:
        raise AuditlensError(f"--fail-on cannot judge {plural(unknown, 'record')}: no layout")
    return 0


def _page(summary: Summary | None, incidents: list[Stored], limit: int) -> str:
    from auditlens.report.html import render_page
    from auditlens.report.incident_page import render_incidents

    return render_page(summary, limit, incidents) if summary else render_incidents(incidents, limit)


def _lines(summary: Summary | None, incidents: list[Stored], args: argparse.Namespace) -> list[str]:
    """Incidents come last, since the end is what stays on the screen."""
    parts = []
    if summary:
        from auditlens.report.boots import report_lines

        parts.append(report_lines(summary, args.limit))
    if args.incident or (len(incidents) == 1 and not summary):
        parts += map(incident_lines, incidents)
    elif incidents:
        parts.append(timeline_lines(incidents, args.limit))
    return [line for part in parts for line in ("", *part)][1:]


def _summary(found: RecordSet, args: argparse.Namespace) -> Summary | None:
    """Only boots take pandas, and its absence must not keep anyone from a host's incidents."""
    try:
        from auditlens.analysis.summary import summarise
    except ModuleNotFoundError as error:
        if not found.incidents or args.json or args.html or args.fail_on or args.replay:
            raise
        boots = plural(len(found.records), "boot record")
        warn(f"left out {boots}, for lack of {error.name}: {how_to_get_libraries()}")
        return None
    return summarise(found.records, replayed_times(found.records) if args.replay else None)


def run(args: argparse.Namespace) -> int:
    found = open_records(args.paths, incidents_suffice=True)
    incidents, summary = in_order(found.incidents), None
    if args.incident:
        incidents = with_id(incidents, args.incident)
    elif found.records:
        summary = _summary(found, args)
    if not summary and (args.fail_on or args.replay):
        raise AuditlensError("--fail-on and --replay need a layout, and an incident has none")
    if args.exclusions:
        if not args.incident or len(incidents) > 1:
            raise AuditlensError(
                "--exclusions is for one incident", "name its file, and --incident"
            )
        profile = incidents[0].record.get("profile")
        write_exclusions(profile.get("drop_in") if profile else None, args.exclusions, found.paths)
    if args.html:
        page = _page(summary, incidents, args.limit)
        write_atomically(args.html, page.encode(), inputs=found.paths, private=False)
        say(f"wrote {args.html}")
    if args.json:
        show_json(
            {
                **(summary.as_json() if summary else NO_BOOTS),
                "incidents": [stored.as_json() for stored in incidents],
                "skipped": [str(error) for error in found.skipped],
            }
        )
    else:
        show(_lines(summary, incidents, args))
    return _gate(summary, len(found.skipped), args.fail_on) if summary and args.fail_on else 0
