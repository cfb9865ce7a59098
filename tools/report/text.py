"""Plain-text building blocks. Rules, labels and process names pass through `printable`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Mapping, Sequence

WIDTH = 100
CLOCK_NOTES = {
    "emulated": "Times are emulated: they are not hardware times, and say nothing about caches.",
    "instructions": "Times are on an emulator's instruction clock: 1 ns is 1 instruction.",
}


def printable(text: str) -> str:
    """Escape whatever a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shorten(text: str, width: int) -> str:
    """Cut from the middle: a rule's key is at its end."""
    keep = (width - 3) // 2
    return text if len(text) <= width else f"{text[:keep]}...{text[-keep:]}"


def paragraph(text: str, indent: int = 0) -> list[str]:
    lines = textwrap.wrap(
        printable(text), WIDTH - indent, break_long_words=False, break_on_hyphens=False
    )
    return [" " * indent + line for line in lines]


def not_measured_lines(reasons: Mapping[str, str]) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for key, reason in reasons.items():
        by_reason.setdefault(reason, []).append(key.rpartition(".")[2])
    notes = (f"Not measured ({', '.join(keys)}): {reason}." for reason, keys in by_reason.items())
    return [line for note in notes for line in paragraph(note)]


def number(value: float | None, digits: int = 0, suffix: str = "") -> str:
    """Unknown shows as a dash."""
    if value is None or value != value:
        return "-"
    return f"{round(value, digits) + 0:,.{digits}f}{suffix}"  # adding 0 turns -0.0 into 0.0


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Right(str):
    """The heading of a column that is aligned to the right."""


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [list(header)]
    cells += ([printable(str(cell)) for cell in row] for row in rows)
    widths = [max(map(len, column)) for column in zip(*cells)]
    return [
        "  ".join(
            cell.rjust(width) if isinstance(name, Right) else cell.ljust(width)
            for cell, width, name in zip(row, widths, header)
        ).rstrip()
        for row in cells
    ]
