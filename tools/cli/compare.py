from __future__ import annotations

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from auditlens.cli.common import add_json, bounded, emit, say, warn
from auditlens.cli.stored import add_decimal, open_boots
from auditlens.store import DEFAULT_DIR

if TYPE_CHECKING:
    import pandas as pd


EXAMPLE = "auditlens compare boots-6.1/ boots-6.12/\nauditlens compare label=before label=after"
SELECTORS = ("label", "kernel", "host", "rules")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "a",
        metavar="A",
        help=f"a folder of records, a CSV, or KEY=VALUE for one of: {', '.join(SELECTORS)}",
    )
    parser.add_argument("b", metavar="B", help="the same; changes are from A to B")
    parser.add_argument(
        "--from",
        dest="source",
        default=DEFAULT_DIR,
        metavar="PATH",
        help="where KEY=VALUE looks (default: %(default)s)",
    )
    parser.add_argument(
        "--fail-over",
        type=bounded(float, 0, 1e6),
        metavar="PERCENT",
        help="exit 1 if B's mean cost per call is more than this above A's",
    )
    add_decimal(parser)
    add_json(parser)
    parser.set_defaults(run=run)


def _group(name: str, args: argparse.Namespace) -> pd.DataFrame:
    from auditlens.analysis.compare import select_boots

    key, is_selector, value = name.partition("=")
    if not is_selector or key not in SELECTORS or Path(name).exists():
        return open_boots([name], args.decimal)
    return select_boots(open_boots([args.source], args.decimal), key, value, args.source)


def run(args: argparse.Namespace) -> int:
    from auditlens.analysis.compare import compare
    from auditlens.report.comparison import comparison_lines

    comparison = compare(_group(args.a, args), _group(args.b, args))
    for warning in comparison.warnings:
        warn(warning)
    emit(args, asdict(comparison), comparison_lines(comparison, args.a, args.b))
    if args.fail_over is not None and (rise := comparison.rise_over(args.fail_over)):
        say(
            f"failed: {rise.metric} per call rose {rise.change_percent:.1f}%,"
            f" over {args.fail_over:g}%"
        )
        return 1
    return 0
