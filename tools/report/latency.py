"""The latency of the walk, in the terminal."""

from __future__ import annotations

from collections import Counter

from auditlens.analysis.schema import Distribution, Latency
from auditlens.report.text import CLOCK_NOTES, Right, number, output_width, paragraph, table

BAR_CELLS = 40
BESIDE_A_BAR = 40  # the most columns that a bucket's figures take
WHOLE_HOOK = (
    "This kernel has no function for the walk alone, so the times include writing records and "
    "waiting on the backlog."
)


def _histogram(latency: Latency) -> list[str]:
    counts: Counter[int] = Counter()
    for low, high, count in latency["histogram"]:
        counts[int(max(low + high, 0) / 2).bit_length()] += count
    tallest = max([*counts.values(), 1])
    cells = min(BAR_CELLS, max(output_width() - BESIDE_A_BAR, 8))
    rows = (
        (
            f"{2**n // 2:,} - {2**n - 1:,}",
            number(counts[n]),
            "█" * round(cells * counts[n] / tallest),
        )
        for n in range(min(counts, default=0), max(counts, default=-1) + 1)
    )
    return table([Right("ns"), Right("walks"), ""], rows)


def _row(name: str, row: Distribution) -> list[str]:
    values = (
        row["samples"],
        row["mean_ns"],
        row["p50_ns"],
        row["p90_ns"],
        row["p99_ns"],
        row["max_ns"],
    )
    return [name, *map(number, values)]


def latency_lines(latency: Latency, syscalls: int = 15) -> list[str]:
    if latency["mean_ns"] is None:
        return ["No walk of the exit list was timed: no audited process made a syscall."]
    rows = [_row(row["name"], row) for row in latency["syscalls"][:syscalls]]
    whole = latency.get("timed") == "exit hook"
    subject = "Audit's whole exit hook" if whole else "Walking the exit list"
    return [
        f"{subject} takes {latency['mean_ns']:,.0f} ns per syscall, on average.",
        *paragraph(WHOLE_HOOK if whole else ""),
        *paragraph(CLOCK_NOTES.get(latency["clock"], "")),
        "",
        *table(
            [
                "syscall",
                Right("walks"),
                Right("mean ns"),
                Right("p50"),
                Right("p90"),
                Right("p99"),
                Right("max"),
            ],
            [*rows, _row("all", latency)],
        ),
        "",
        *_histogram(latency),
        "",
        *paragraph(
            f"{latency['probe']} on {', '.join(latency['functions'])} for {latency['duration_s']:g}"
            f" s, less {latency['probe_cost_ns']:,.0f} ns of probe cost. Missed:"
            f" {latency['missed']:,}. Preempted, so counted but not timed:"
            f" {latency['preempted']:,}."
        ),
    ]
