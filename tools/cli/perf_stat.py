from __future__ import annotations

import argparse
from typing import Any

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.inputs import input_name, read_input
from auditlens.analysis.perfstat import PerfStat, parse_perf_stat
from auditlens.cli.common import add_json, count, emit, warn
from auditlens.report.text import not_measured_lines, number, table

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


def read_saved(path: str, args: argparse.Namespace) -> PerfStat:
    text = read_input(path)
    try:
        saved = parse_perf_stat(text, args.block, args.pmu)
    except AuditlensError as error:
        raise AuditlensError(f"{input_name(path)}: {error}", error.fix) from error
    for warning in saved.warnings:
        warn(f"{input_name(path)}: {warning}")
    return saved


def _with_ipc(counters: dict[str, float | None]) -> dict[str, Any]:
    cycles, instructions = counters["cycles"], counters["instructions"]
    return {"counters": counters, "ipc": instructions / cycles if cycles and instructions else None}


def _describe(path: str, args: argparse.Namespace) -> dict[str, Any]:
    saved = read_saved(path, args)
    return {
        "file": path,
        "calls": args.calls,
        **_with_ipc(saved.per_call(args.calls or 1)),
        "totals": saved.counters,
        "by_pmu": saved.by_pmu,
        "not_measured": saved.not_measured,
        "warnings": saved.warnings,
    }


def run(args: argparse.Namespace) -> int:
    first = _describe(args.file, args)
    result, columns = first, {"per call" if args.calls else "total": first}
    if args.second:
        second = _describe(args.second, args)
        pairs = {
            name: (value, second["counters"][name]) for name, value in first["counters"].items()
        }
        added = _with_ipc(
            {name: None if None in ab else ab[1] - ab[0] for name, ab in pairs.items()}
        )
        result = {**first, "second": second, "difference": added}
        columns = {"first": first, "second": second, "difference": added}

    shown = columns.values()
    rows = [
        [name, *(number(c["counters"][name], 2 if args.calls else 0) for c in shown)]
        for name in first["counters"]
    ]
    lines = table(
        ["per call" if args.calls and args.second else "", *(f">{name}" for name in columns)],
        [*rows, ["IPC", *(number(column["ipc"], 2) for column in shown)]],
    )
    reasons = {
        name: why for column in shown for name, why in column.get("not_measured", {}).items()
    }
    emit(args, result, [*lines, *not_measured_lines(reasons)])
    return 0
