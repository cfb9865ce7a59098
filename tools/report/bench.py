"""Benchmark results, in the terminal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from auditlens.bench.measure import Measurement
from auditlens.bench.sweep import Point
from auditlens.host import facts
from auditlens.report.text import CLOCK_NOTES, not_measured_lines, number, paragraph, shorten, table

COUNTER_HEADINGS = {
    "cycles": "cycles",
    "instructions": "instructions",
    "ipc": "IPC",
    "branches": "branches",
    "branch_misses": "branch misses",
    "l1d_loads": "L1d loads",
    "l1d_misses": "L1d misses",
}


def _clock_note() -> list[str]:
    return paragraph(CLOCK_NOTES.get(facts.machine()["clock"], ""))


def bench_lines(results: Sequence[Measurement], skipped: Mapping[str, str]) -> list[str]:
    counters = [name for name in COUNTER_HEADINGS if any(name in r.per_call for r in results)]
    header = ["workload", ">best ns", ">median", ">deviation"]
    rows = [
        [
            shorten(result.workload, 40),
            *(number(value, 1) for value in result.summary("ns").values()),
            *(number(result.median(name), 2) for name in counters),
        ]
        for result in results
    ]
    return [
        "Cost per call, less an empty loop" + ("." if counters else ", by time only."),
        *_clock_note(),
        "",
        *table([*header, *(f">{COUNTER_HEADINGS[name]}" for name in counters)], rows),
        "",
        *not_measured_lines({**skipped, **(results[-1].not_measured if results else {})}),
    ]


def sweep_lines(points: Sequence[Point]) -> list[str]:
    compared = points[0].over_baseline_percent is not None
    header = [">working set", ">syscalls/s per CPU", ">overhead", ">over baseline"]
    rows = [
        [
            f"{point.working_set_bytes >> 10:,} KiB",
            number(point.syscalls_per_s),
            number(point.overhead_percent, 1, "%"),
            number(point.over_baseline_percent, 1, "%"),
        ][: 3 + compared]
        for point in points
    ]
    cpu = facts.cpu()
    meaning = "Overhead is what a getpid adds to the work between two calls: the whole syscall."
    if not compared:
        meaning += " For audit's part of it, give --baseline a sweep from a boot with audit=0."
    setting = (
        f"PCID: {'yes' if cpu['pcid'] else 'no'}. Huge pages: {cpu['huge_pages']}. "
        f"Meltdown: {facts.mitigations().get('meltdown')}."
    )
    return [
        *paragraph(meaning),
        *_clock_note(),
        "",
        *table(header[: 3 + compared], rows),
        "",
        setting,
    ]
