"""Benchmark results, in the terminal."""

from __future__ import annotations

from auditlens.analysis.measurements import BenchHost, SweepResults, WorkloadResults
from auditlens.report.text import (
    CLOCK_NOTES,
    Right,
    not_measured_lines,
    number,
    paragraph,
    table,
)

COUNTER_HEADINGS = {
    "cycles": "cycles",
    "instructions": "instructions",
    "ipc": "IPC",
    "branches": "branches",
    "branch_misses": "branch misses",
    "l1d_loads": "L1d loads",
    "l1d_misses": "L1d misses",
}


def _clock_note(host: BenchHost) -> list[str]:
    return paragraph(CLOCK_NOTES.get(host.machine["clock"], ""))


def bench_lines(run: WorkloadResults) -> list[str]:
    results = run.measurements
    counters = [name for name in COUNTER_HEADINGS if any(name in r.per_call for r in results)]
    header = ["workload", Right("best ns"), Right("median"), Right("deviation")]
    rows = [
        [
            result.workload,
            *(number(value, 1) for value in result.summary("ns").values()),
            *(number(result.median(name), 2) for name in counters),
        ]
        for result in results
    ]
    return [
        "Cost per call, less an empty loop" + ("." if counters else ", by time only."),
        *_clock_note(run.host),
        "",
        *table([*header, *(Right(COUNTER_HEADINGS[name]) for name in counters)], rows),
        "",
        *not_measured_lines({**run.skipped, **(results[-1].not_measured if results else {})}),
    ]


def sweep_lines(run: SweepResults) -> list[str]:
    points, cpu = run.points, run.host.cpu
    compared = points[0].over_baseline_percent is not None
    columns = 4 if compared else 3
    header = [
        Right("working set"),
        Right("syscalls/s per CPU"),
        Right("overhead"),
        Right("over baseline"),
    ]
    rows = [
        [
            f"{point.working_set_bytes >> 10:,} KiB",
            number(point.syscalls_per_s),
            number(point.overhead_percent, 1, "%"),
            number(point.over_baseline_percent, 1, "%"),
        ][:columns]
        for point in points
    ]
    meaning = "Overhead is what a getpid adds to the work between two calls: the whole syscall."
    if not compared:
        meaning += " For audit's part of it, give --baseline a sweep from a boot with audit=0."
    setting = (
        f"PCID: {'yes' if cpu['pcid'] else 'no'}. Huge pages: {cpu['huge_pages']}. "
        f"Meltdown: {run.host.mitigations.get('meltdown')}."
    )
    return [
        *paragraph(meaning),
        *_clock_note(run.host),
        "",
        *table(header[:columns], rows),
        "",
        *paragraph(setting),
    ]
