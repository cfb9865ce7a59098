from __future__ import annotations

import argparse

from auditlens.analysis.inputs import input_name
from auditlens.analysis.perfstat.per_call import SavedRun, read_run
from auditlens.cli.common import add_json, count, emit, warn
from auditlens.report.perf_stat import runs_json, runs_lines

EXAMPLE = "auditlens perf-stat audit-off.txt audit-on.txt --calls 10000000"


def add_selectors(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--calls", type=count, metavar="N", help="how many calls the saved run made"
    )
    parser.add_argument(
        "--block", type=count, metavar="N", help="in a file of several runs, take the Nth"
    )
    parser.add_argument(
        "--pmu", metavar="NAME", help="on a hybrid CPU, take one type of core, such as cpu_core"
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE|-", help="saved output: text, -x or -j")
    parser.add_argument(
        "second", nargs="?", metavar="FILE", help="a second run, to show what it adds to the first"
    )
    add_selectors(parser)
    add_json(parser)
    parser.set_defaults(run=run)


def read_saved(path: str, args: argparse.Namespace) -> SavedRun:
    saved = read_run(path, args.calls, args.block, args.pmu)
    for warning in saved.stat.warnings:
        warn(f"{input_name(path)}: {warning}")
    return saved


def run(args: argparse.Namespace) -> int:
    first = read_saved(args.file, args)
    second = read_saved(args.second, args) if args.second else None
    emit(args, runs_json(first, second), runs_lines(first, second))
    return 0
