from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from auditlens.analysis.errors import AuditlensError
from auditlens.cli.common import add_json, count, say, show, show_json
from auditlens.cli.stored import add_paths, add_replay, open_records, replayed_times
from auditlens.files import write_atomically
from auditlens.report.text import plural

if TYPE_CHECKING:
    from auditlens.analysis.summary import Summary

EXAMPLE = "auditlens report\nauditlens report boots/ --replay --html ticket.html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument(
        "--limit", type=count, default=200, metavar="N", help="rows to print (default: %(default)s)"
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


def run(args: argparse.Namespace) -> int:
    from auditlens.analysis.summary import summarise
    from auditlens.report.boots import report_lines

    found = open_records(args.paths)
    summary = summarise(found.records, replayed_times(found.records) if args.replay else None)
    if args.html:
        from auditlens.report.html import render_page

        write_atomically(
            args.html,
            render_page(summary, args.limit).encode(),
            inputs=found.paths,
            private=False,
        )
        say(f"wrote {args.html}")
    if args.json:
        show_json({**summary.as_json(), "skipped": [str(error) for error in found.skipped]})
    else:
        show(report_lines(summary, args.limit))
    return _gate(summary, len(found.skipped), args.fail_on) if args.fail_on else 0
