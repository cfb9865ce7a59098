from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.rules.model import Rule
from auditlens.bench import sweep
from auditlens.bench.measure import Measurement, Runner
from auditlens.bench.safety import flood_risk
from auditlens.bench.workloads import WORKLOADS, scratch_tree, unavailable
from auditlens.cli.common import add_json, bounded, count, emit, warn
from auditlens.cli.watch import check_command
from auditlens.host import facts, netlink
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


def _rules_to_respect(args: argparse.Namespace) -> list[Rule]:
    try:
        return (
            netlink.read_rules()
            if not args.allow_logging and netlink.read_status()["enabled"]
            else []
        )
    except PermissionError:
        warn("the audit rules cannot be read, so nothing checks that these calls go unlogged")
    except OSError:
        pass  # the kernel has no audit
    return []


def _obstacle(name: str, rules: Sequence[Rule], tree: Path | None = None) -> str | None:
    for syscall, permission in WORKLOADS[name].calls.items():
        if risk := flood_risk(rules, syscall, tree, permission):
            return f"{risk} (--allow-logging runs it anyway)"
    return unavailable(name)


def _run_sweep(args: argparse.Namespace, runner: Runner) -> tuple[dict[str, Any], list[str]]:
    if reason := _obstacle("getpid", _rules_to_respect(args)):
        raise AuditlensError(reason)
    baseline = sweep.read_baseline(args.baseline) if args.baseline else None
    points = sweep.sweep(runner.cpu, args.repeats)
    if baseline:
        points = sweep.against(points, baseline)
    return {"sweep": [asdict(point) for point in points]}, sweep_lines(points)


def _run_workloads(args: argparse.Namespace, runner: Runner) -> tuple[dict[str, Any], list[str]]:
    results: list[Measurement] = []
    skipped = {}
    if args.command:
        results.append(runner.measure_command(args.command, args.calls or 1, args.repeats))
    if names := args.workload or ([] if args.command else WORKLOADS):
        rules = _rules_to_respect(args)
        with scratch_tree() as tree:
            for name in dict.fromkeys(names):
                if reason := _obstacle(name, rules, tree):
                    skipped[name] = reason
                else:
                    results.append(runner.measure(name, args.calls, args.repeats, tree))
    result = {"workloads": [measured.as_json() for measured in results], "skipped": skipped}
    return result, bench_lines(results, skipped)


def run(args: argparse.Namespace) -> int:
    if (args.baseline and not args.sweep) or (args.sweep and (args.command or args.workload)):
        raise AuditlensError("--baseline needs --sweep, and --sweep takes no workload or command")
    check_command(args.command)
    runner = Runner(args.cpu)
    result, lines = (_run_sweep if args.sweep else _run_workloads)(args, runner)
    host = {"kernel": facts.kernel()["release"], "cpu": facts.cpu(), "machine": facts.machine()}
    emit(args, {**result, **host, "mitigations": facts.mitigations()}, lines)
    return 0
