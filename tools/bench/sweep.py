"""What syscalls cost a program, by how often it makes them and how much memory it uses."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.inputs import read_input
from auditlens.analysis.measurements import Point
from auditlens.native import binary, run_json

WORKING_SETS = (16 << 10, 1 << 20, 32 << 20)
LINES_PER_CALL = (16, 128, 1024, 8192, 65536)  # of work between two syscalls; this sets the rate
SECONDS_PER_RUN = 0.05


def _best_times(size: int, lines: int, cpu: int, repeats: int) -> list[float]:
    """With and without the syscall, in turns, so that drift hits both alike."""

    def once(workload: str) -> float:
        options = ["-w", str(size), "-l", str(lines), workload, str(max(8192 // lines, 1))]
        timing = run_json([binary("loop"), *options, str(SECONDS_PER_RUN)], cpu)
        return float(timing["ns"] / timing["calls"])

    turns = [(once("work-getpid"), once("work")) for _ in range(repeats)]
    return [min(times) for times in zip(*turns)]


def runs(repeats: int) -> int:
    """How many processes a sweep launches."""
    return 2 * repeats * len(WORKING_SETS) * len(LINES_PER_CALL)


def sweep(cpu: int, repeats: int) -> list[Point]:
    points = []
    for size in WORKING_SETS:
        for lines in LINES_PER_CALL:
            ns, alone = _best_times(size, lines, cpu, repeats)
            points.append(
                Point(size, lines, round(1e9 / ns), round(ns, 1), round(100 * (ns / alone - 1), 2))
            )
    return points


def read_baseline(path: str) -> dict[tuple[int, int], float]:
    """The times in a saved `bench --sweep --json`."""
    try:
        saved = json.loads(read_input(path))["sweep"]
        times = {(p["working_set_bytes"], p["lines_per_call"]): float(p["ns"]) for p in saved}
        if all(
            1e-3 < times[size, lines] < 1e15 for size in WORKING_SETS for lines in LINES_PER_CALL
        ):
            return times
    except (ValueError, KeyError, TypeError, RecursionError, OverflowError):
        pass
    raise AuditlensError(f"{path} is not the output of `auditlens bench --sweep --json`")


def against(points: Sequence[Point], baseline: dict[tuple[int, int], float]) -> list[Point]:
    return [
        replace(
            p,
            over_baseline_percent=round(
                100 * (p.ns / baseline[p.working_set_bytes, p.lines_per_call] - 1), 2
            ),
        )
        for p in points
    ]
