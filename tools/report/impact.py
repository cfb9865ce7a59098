"""The result of `rules impact`, for a terminal."""

from __future__ import annotations

from auditlens.analysis.impact.schema import Amounts, Impact
from auditlens.analysis.profile_schema import Interval
from auditlens.report.profile import WAYS
from auditlens.report.text import (
    CLOCK_NOTES,
    Right,
    not_measured_notes,
    number,
    paragraph,
    plural,
    table,
)


def _short(value: float) -> str:
    return number(value, 0 if abs(value) >= 100 or not value else 1 if abs(value) >= 1 else 3)


def _with_bounds(value: float | None, bounds: Interval | None, scale: float = 1) -> str:
    if bounds is None:
        return number(None)
    likely = "?" if value is None else _short(value * scale)
    low, high = (_short(end * scale) for end in bounds)
    return likely if low == high else f"{likely} ({low} to {high})"


def _cells(row: Amounts) -> list[str]:
    return [
        _with_bounds(row["events_per_s"], row["events_per_s_ci95"]),
        _with_bounds(row["bytes_per_day"], row["bytes_per_day_ci95"], 1e-9),
        _with_bounds(row["cpu_cores"], row["cpu_cores_ci95"]),
    ]


def _footnotes(impact: Impact) -> list[str]:
    kept = "They replace the loaded rules" if impact["replaces"] else "They add to the loaded rules"
    if impact["removed_rules"]:
        kept += f", and remove {impact['removed_rules']:,} of them"
    lost = impact["added"]["throughput_lost_percent_ci95"]
    return [
        f"Nothing was loaded. New or changed: {plural(len(impact['rules']), 'rule')}. {kept}.",
        f"Work limited by the CPU would lose {lost[0]:g}% to {lost[1]:g}% of its throughput."
        if lost
        else "",
        (
            f"{impact['duration_s']:.1f} s at {impact['calls_per_s']:,.0f} syscalls a second,"
            f" counted for {100 * impact['coverage']:.3g}% of it, and {impact['calls_kept']:,}"
            f" calls kept. Own cost about {impact['overhead_percent']:.2f}% of a CPU. Bytes and CPU"
            " time are modelled, and brackets hold 95% intervals."
        ),
        f"Sampled {WAYS.get(impact['way']['name'], '')}: {impact['way']['reason']}.",
        CLOCK_NOTES.get(impact["clock"], ""),
        " ".join(not_measured_notes(impact["not_measured"])),
    ]


def impact_lines(impact: Impact, limit: int) -> list[str]:
    lines = [*paragraph(f"{impact['verdict']}: {impact['summary']}"), ""]
    sentences = [*impact["evidence"], f"Next: {impact['next_step']}"]
    sentences += (f"Fails --fail-over: {breach}" for breach in impact["over_limits"])
    if impact["limits"] and not impact["over_limits"]:
        sentences.append(f"Passes --fail-over: within {' and '.join(impact['limits'])}.")
    lines += (line for sentence in sentences for line in paragraph(sentence))
    rows = [[*_cells(row), f"{row['line']}: {row['rule']}"] for row in impact["rules"][:limit]]
    if more := len(impact["rules"][limit:]):
        rows.append(["", "", "", f"({more:,} more)"])
    rows += (
        [*_cells(impact["added"]), "all that they add"],
        [*_cells(impact["total"]), "all of audit then"],
    )
    lines += [
        "",
        *table([Right("events/s"), Right("GB/day"), Right("cores"), "line and rule"], rows),
        "",
    ]
    lines.append("It cannot see:")
    lines += (line for sentence in impact["cannot_see"] for line in paragraph(sentence, indent=2))
    return [*lines, "", *(line for note in _footnotes(impact) for line in paragraph(note))]
