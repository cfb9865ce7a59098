from __future__ import annotations

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from auditlens.analysis.errors import AuditlensError
from auditlens.cli.common import add_json, bounded, emit, say, warn
from auditlens.cli.stored import add_decimal, open_boots
from auditlens.store import DEFAULT_DIR

if TYPE_CHECKING:
    import pandas as pd

    from auditlens.analysis.compare import Comparison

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
    key, is_selector, value = name.partition("=")
    if not is_selector or key not in SELECTORS or Path(name).exists():
        return open_boots([name], args.decimal)
    boots = open_boots([args.source], args.decimal)
    known = sorted(boots[key].dropna().unique()) if key in boots else []
    if value not in known:
        raise AuditlensError(
            f"no boot in {args.source} has {name}",
            f"choose from: {', '.join(known[:20])}"
            if known
            else "label them with `record --label`",
        )
    return boots[boots[key] == value]


def _gate(comparison: Comparison, limit: float) -> int:
    if not (cost := comparison.headline) or cost.change_percent is None:
        raise AuditlensError("--fail-over has nothing to judge: no cost per call in both groups")
    if round(cost.change_percent, 9) <= limit:
        return 0
    say(f"failed: {cost.metric} per call rose {cost.change_percent:.1f}%, over {limit:g}%")
    return 1


def run(args: argparse.Namespace) -> int:
    from auditlens.analysis.compare import compare
    from auditlens.report.comparison import comparison_lines

    comparison = compare(_group(args.a, args), _group(args.b, args))
    for warning in comparison.warnings:
        warn(warning)
    emit(args, asdict(comparison), comparison_lines(comparison, args.a, args.b))
    return 0 if args.fail_over is None else _gate(comparison, args.fail_over)
