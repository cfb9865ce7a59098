from __future__ import annotations

import argparse

from auditlens.analysis.errors import AuditlensError
from auditlens.bench.workloads import WORKLOADS
from auditlens.benchmarker import Benchmarker, BenchOptions
from auditlens.cli.common import add_json, bounded, count, emit, warn
from auditlens.cli.window import check_command
from auditlens.report.bench import bench_lines, sweep_lines

EXAMPLE = """sudo auditlens bench
sudo auditlens bench --sweep --baseline audit-off.json
sudo auditlens bench -- make -C project"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-w",
        "--workload",
        action="append",
        choices=WORKLOADS,
        metavar="NAME",
        help="; ".join(f"{name}: {w.summary}" for name, w in WORKLOADS.items()) + " (default: all)",
    )
    add(
        "--calls",
        type=count,
        metavar="N",
        help="calls per repeat (default: 0.2 s worth); for COMMAND, how many it makes",
    )
    add(
        "--repeats",
        type=bounded(int, 1, 1000),
        default=5,
        metavar="N",
        help="fresh processes per workload (default: %(default)s)",
    )
    add(
        "--cpu",
        type=bounded(int, 0, 65535),
        metavar="N",
        help="the CPU to pin to (default: the last)",
    )
    add("--sweep", action="store_true", help="overhead by syscall rate and working-set size")
    add(
        "--baseline",
        metavar="FILE",
        help="with --sweep: its saved JSON from another boot, such as one with audit=0",
    )
    add(
        "--allow-logging",
        action="store_true",
        help="run a workload even if a rule could log every call",
    )
    add_json(parser)
    add(
        "command",
        nargs="*",
        metavar="-- COMMAND",
        help="measure this command instead; its output is discarded",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    if (args.baseline and not args.sweep) or (args.sweep and (args.command or args.workload)):
        raise AuditlensError("--baseline needs --sweep, and --sweep takes no workload or command")
    check_command(args.command)
    options = BenchOptions(args.repeats, args.calls, args.cpu, args.allow_logging)
    benchmarker = Benchmarker(options, warn)
    if args.sweep:
        swept = benchmarker.sweep(args.baseline)
        emit(args, swept.as_json(), sweep_lines(swept))
    else:
        results = benchmarker.workloads(args.workload or [], args.command)
        emit(args, results.as_json(), bench_lines(results))
    return 0
