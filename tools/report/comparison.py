"""A comparison of two groups of boots, in the terminal."""

from __future__ import annotations

from auditlens.analysis.compare import Change, Comparison, Stats
from auditlens.report.text import CLOCK_NOTES, Right, number, paragraph, table


def _significance(change: Change) -> str:
    if change.p_value is None:
        return "unknown: too few boots, use 4 or more each"
    return f"{'significant' if change.significant else 'not significant'}, p = {change.p_value:.2g}"


def _cells(stats: Stats) -> list[str]:
    values = (stats.min, stats.mean, stats.median, stats.max)
    return [
        number(stats.n),
        *(number(v, 2) for v in values),
        number(stats.relative_deviation_percent, 2, "%"),
    ]


def comparison_lines(comparison: Comparison, a: str, b: str) -> list[str]:
    headline = "The groups have no cost per call in common."
    if (cost := comparison.headline) and cost.change_percent is not None:
        direction = "more" if cost.change_percent >= 0 else "fewer"
        headline = (
            f"B takes {abs(cost.change_percent):.1f}% {direction} {cost.metric} per call than A "
            f"({_significance(cost)})."
        )
    for change in comparison.metrics:
        if change.metric == "modelled_misses":
            headline += (
                f" In the cache model, a call misses {change.a.mean:.1f} times in A and"
                f" {change.b.mean:.1f} in B."
            )
    rows = []
    for change in comparison.metrics:
        percent = "-" if change.change_percent is None else f"{change.change_percent:+.1f}%"
        rows.append([change.metric, "A", *_cells(change.a), "", ""])
        rows.append(["", "B", *_cells(change.b), percent, _significance(change)])
    header = [
        "",
        "",
        Right("n"),
        Right("min"),
        Right("mean"),
        Right("median"),
        Right("max"),
        Right("deviation"),
        Right("change"),
        "",
    ]
    note = paragraph(CLOCK_NOTES.get(comparison.clock or "", ""))
    return [*paragraph(headline), *note, "", f"A: {a}", f"B: {b}", "", *table(header, rows)]
