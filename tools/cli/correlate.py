from __future__ import annotations

import argparse
from dataclasses import asdict

from auditlens.cli.common import add_json, emit
from auditlens.cli.stored import add_decimal, add_paths, add_replay, open_boots
from auditlens.report.text import paragraph

EXAMPLE = "auditlens correlate boots/ --replay\nauditlens correlate boots.csv"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser, "records, folders of them, or CSVs with cycles, spread and l1d_misses")
    add_replay(parser)
    add_decimal(parser)
    add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from auditlens.analysis.correlate import correlate
    from auditlens.report.correlation import conclusion, correlation_lines

    pairs = correlate(open_boots(args.paths, args.decimal, args.replay))
    lines = [*paragraph(conclusion(pairs)), "", *correlation_lines(pairs)]
    emit(args, {"pairs": [asdict(pair) for pair in pairs]}, lines)
    return 0
