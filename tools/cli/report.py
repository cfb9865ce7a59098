from __future__ import annotations

import argparse

from auditlens.cli.common import add_json, count, show, show_json
from auditlens.cli.stored import add_paths, open_records

EXAMPLE = "auditlens report\nauditlens report boots/"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument(
        "--limit", type=count, default=200, metavar="N", help="rows to print (default: %(default)s)"
    )
    add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from auditlens.analysis.summary import summarise
    from auditlens.report.boots import report_lines

    found = open_records(args.paths)
    summary = summarise(found.records)
    if args.json:
        show_json({**summary.as_json(), "skipped": [str(error) for error in found.skipped]})
    else:
        show(report_lines(summary, args.limit))
    return 0
