from __future__ import annotations

import argparse
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.gate.footprint import Work
from auditlens.bench import sweep
from auditlens.bench.measure import Measurement, Runner
from auditlens.bench.safety import flood_risk
from auditlens.bench.workloads import WORKLOADS, scratch_tree, unavailable
from auditlens.cli.common import add_json, bounded, count, emit, warn
from auditlens.cli.window import check_command
from auditlens.gate import Gate, programs, work
from auditlens.host import facts
from auditlens.host.probing import Undisturbed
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


def _obstacle(
    name: str, gate: Gate, args: argparse.Namespace, tree: Path | None = None
) -> str | None:
    for syscall, permission in WORKLOADS[name].calls.items():
        if risk := flood_risk(gate.rules_in_force, syscall, tree, permission):
            if not args.allow_logging:
                return f"{risk} (--allow-logging runs it anyway)"
            if danger := gate.danger_of_flood():
                return f"{risk}; that would panic this host (-f 2), as {danger}"
    return unavailable(name)


def _insist_on_room(gate: Gate, planned: Work) -> None:
    if refusal := gate.refusal(planned):
        raise AuditlensError(
            f"benchmarking is not safe here: {refusal}", "`auditlens doctor` shows audit's state"
        )


def _run_sweep(
    args: argparse.Namespace, gate: Gate, runner: Runner
) -> tuple[dict[str, Any], list[str]]:
    if reason := _obstacle("getpid", gate, args):
        raise AuditlensError(reason)
    baseline = sweep.read_baseline(args.baseline) if args.baseline else None
    _insist_on_room(gate, work.loop(sweep.runs(args.repeats)))
    points = sweep.sweep(runner.cpu, args.repeats)
    if baseline:
        points = sweep.against(points, baseline)
    return {"sweep": [asdict(point) for point in points]}, sweep_lines(points)


def _run_workloads(
    args: argparse.Namespace, gate: Gate, runner: Runner
) -> tuple[dict[str, Any], list[str]]:
    names = list(dict.fromkeys(args.workload or ([] if args.command else WORKLOADS)))
    benchmarks = len(names) + (1 if args.command else 0)
    _insist_on_room(gate, programs.counted_loop(benchmarks * (args.repeats + 2)))
    results: list[Measurement] = []
    skipped = {}
    if args.command:
        results.append(runner.measure_command(args.command, args.calls or 1, args.repeats))
    with ExitStack() as stack:
        tree, no_tree = None, None
        if any(WORKLOADS[name].needs_files for name in names):
            no_tree = gate.refusal(programs.scratch_tree())
            tree = None if no_tree else stack.enter_context(scratch_tree())
        for name in names:
            if no_tree and WORKLOADS[name].needs_files:
                skipped[name] = f"its files were not made: {no_tree}"
            elif reason := _obstacle(name, gate, args, tree):
                skipped[name] = reason
            else:
                results.append(runner.measure(name, args.calls, args.repeats, tree))
    result = {"workloads": [measured.as_json() for measured in results], "skipped": skipped}
    return result, bench_lines(results, skipped)


def run(args: argparse.Namespace) -> int:
    if (args.baseline and not args.sweep) or (args.sweep and (args.command or args.workload)):
        raise AuditlensError("--baseline needs --sweep, and --sweep takes no workload or command")
    check_command(args.command)
    gate, runner = Gate(), Runner(args.cpu)
    if gate.blind:
        warn("the audit rules cannot be read, so nothing checks that these calls go unlogged")
    calm = Undisturbed()
    result, lines = (_run_sweep if args.sweep else _run_workloads)(args, gate, runner)
    if disturbance := calm.disturbance():
        warn(f"these figures are too high: {disturbance}")
    host = {"kernel": facts.kernel()["release"], "cpu": facts.cpu(), "machine": facts.machine()}
    extra = {"mitigations": facts.mitigations(), "disturbed_by": disturbance}
    emit(args, {**result, **host, **extra}, lines)
    return 0
