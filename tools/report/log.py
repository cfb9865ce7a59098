"""The result of `log`, as sentences and tables that the terminal and the page both show."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, cast

from auditlens.analysis.logs.schema import BarRow, LogReport
from auditlens.analysis.logs.verdict import change_in_words
from auditlens.analysis.profile.volume import size_text
from auditlens.report.profile import Table, exclusion_lines
from auditlens.report.text import (
    Right,
    not_measured_notes,
    number,
    output_width,
    paragraph,
    plural,
    table,
)

_BLOCKS = "▁▂▃▄▅▆▇█"
_CHANGES_SHOWN = 5
# A breakdown's key in the result, the key of its rows' names, its heading, and a row with no name.
_BREAKDOWNS = (
    ("keys", "key", "key", "(no key)"),
    ("rules", "rule", "rule", "(no one rule)"),
    ("programs", "program", "program", "(no program)"),
    ("paths", "prefix", "path prefix", "(no file)"),
    ("syscalls", "syscall", "syscall", "(no syscall)"),
    ("users", "user", "user", "(no user)"),
    ("record_types", "type", "record type", ""),
    ("hosts", "host", "host", "(not named)"),
)


def _gigabytes(size: float | None) -> str:
    return number(None if size is None else size / 1e9, 3)


def breakdown_tables(report: LogReport, limit: int) -> Iterator[Table]:
    """The name comes last, since it may be long, and must not be cut."""
    for key, title, heading, unnamed in _BREAKDOWNS:
        rows = cast("list[dict[str, Any]]", report.get(key) or [])
        if not rows or (key == "hosts" and len(rows) == 1):
            continue
        unit = "records" if key == "record_types" else "events"
        cells = [
            [
                number(row[unit]),
                size_text(row["bytes"]),
                number(row["percent"], 1, "%"),
                _gigabytes(row["bytes_per_day"]),
                row[title] or unnamed,
            ]
            for row in rows[:limit]
        ]
        if rest := rows[limit:]:
            cells.append(
                ["", size_text(sum(r["bytes"] for r in rest)), "", "", f"({len(rest):,} more)"]
            )
        yield Table([*map(Right, (unit, "bytes", "share", "GB/day")), heading], cells)


def _length(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.3g} {unit}"
    return f"{seconds:.3g} s"


def peak_table(report: LogReport) -> Table:
    rows = [
        [
            bar["start"],
            number(bar["events"]),
            _gigabytes(bar["bytes_per_day"]),
            bar["key"] or "(no key)",
        ]
        for bar in report["peaks"]
    ]
    width = _length(report["peaks"][0]["seconds"])
    return Table([f"peak of {width}", Right("events"), Right("GB/day"), "largest key"], rows)


def change_table(report: LogReport, limit: int) -> Table:
    rows = []
    for change in report["changes"][-limit:]:
        keys = change["new_keys"]
        listed = ", ".join(keys[:4]) + (f" and {len(keys) - 4} more" if keys[4:] else "")
        rows.append([change["time"], change_in_words(change), listed])
    return Table(["latest rule changes", "what", "new keys"], rows)


def _sparkline(bars: Sequence[BarRow]) -> str:
    """A space is a step with no event, and `|` is a hole of many."""
    highest, marks = max(bar["bytes"] for bar in bars), []
    for before, bar in zip([bars[0], *bars], bars):
        silent = (bar["start_s"] - before["start_s"]) // bar["seconds"] - 1
        marks.append("|" if silent > 96 else " " * silent)
        marks.append(_BLOCKS[round((len(_BLOCKS) - 1) * bar["bytes"] / highest)])
    return "".join(marks)


def footnotes(report: LogReport) -> list[str]:
    read = f"Read {size_text(report['bytes'])} in {plural(len(report['files']), 'file')}"
    read += f": {plural(report['events'], 'event')} in {plural(report['records'], 'record')}"
    if report["first"]:
        read += f", from {report['first']} to {report['last']} ({_length(report['duration_s'])})"
    left_out = {
        "unreadable": report["unreadable"],
        "not audit records": report["other_lines"],
        "outside --since and --until": report["outside_window"],
    }
    parts = [
        f"{why}, {plural(lines['lines'], 'line')} ({size_text(lines['bytes'])})"
        for why, lines in left_out.items()
        if lines["lines"]
    ]
    notes = [f"{read}.", f"Left out: {'; '.join(parts)}." if parts else ""]
    if cut_off := report["losses"]["cut_off_events"]:
        notes.append(f"Cut off, with no SYSCALL record: {plural(cut_off, 'event')}.")
    gaps = {key: why for key, why in report["not_measured"].items() if key != "rules"}
    return [note for note in (*notes, *report["notes"], " ".join(not_measured_notes(gaps))) if note]


def log_lines(report: LogReport, limit: int) -> list[str]:
    lines = [*paragraph(f"{report['verdict']}: {report['summary']}"), ""]
    for sentence in (*report["evidence"], f"Next: {report['next_step']}"):
        lines += paragraph(sentence)
    lines += exclusion_lines(report["exclusions"])
    for found in breakdown_tables(report, limit):
        lines += ["", *table(*found)]
    if len(bars := report["timeline"]) > 1:
        title = f"Bytes in each {_length(bars[0]['seconds'])}, from {bars[0]['start']}:"
        marks, width = _sparkline(bars), output_width()
        lines += ["", *paragraph(title)]
        lines += (marks[start : start + width] for start in range(0, len(marks), width))
        lines += ["", *table(*peak_table(report))]
    if report["changes"]:
        lines += ["", *table(*change_table(report, _CHANGES_SHOWN))]
    return [*lines, "", *(line for note in footnotes(report) for line in paragraph(note))]
