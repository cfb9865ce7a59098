from __future__ import annotations

import argparse

from auditlens.analysis.layouts import read_layout
from auditlens.bench.replay import replay_layout
from auditlens.cli.common import add_json, add_layout, emit, warn
from auditlens.report.replay import replay_lines

EXAMPLE = "auditlens replay boot-001.json --syscall openat"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_layout(parser)
    parser.add_argument(
        "--syscall",
        default="getpid",
        metavar="NAME|N",
        help="whose walk to time (default: %(default)s)",
    )
    add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    replay = replay_layout(read_layout(args.file, args.boot), args.syscall)
    for warning in replay.warnings:
        warn(warning)
    emit(args, replay.as_json(), replay_lines(replay))
    return 0
