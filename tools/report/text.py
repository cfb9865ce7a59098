"""Plain-text building blocks. Rules, labels and process names pass through `printable`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache

DEFAULT_WIDTH = 100  # where there is no terminal; sentences are never wider, as that reads badly
LEAST_WIDTH = 20
GAP = 2  # between two columns
USUAL_NAME = 16  # as long as a process's name can be
# What a reader may copy: a command in backquotes, or a rule.
_COPIED = r"\S*`[^`]+`\S*|-[aAw] \S+(?: -[A-Za-z] \S+)+"
_OPTION = r"-[A-Za-z] [^\s-]\S*"
CLOCK_NOTES = {
    "emulated": "Times are emulated: they are not hardware times, and say nothing about caches.",
    "instructions": "Times are on an emulator's instruction clock: 1 ns is 1 instruction.",
}


def printable(text: str) -> str:
    """Escape whatever a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


@cache
def terminal_width() -> int | None:
    """Of stdout, or else of stderr or stdin, which tell it when the output goes to a pager."""
    for fd in (1, 2, 0):
        with suppress(OSError):
            if columns := os.get_terminal_size(fd).columns:
                return columns
    return None


def output_width() -> int:
    wanted = os.environ.get("COLUMNS", "")
    columns = int(wanted) if re.fullmatch("[0-9]{1,5}", wanted) else 0
    return max(columns or terminal_width() or DEFAULT_WIDTH, LEAST_WIDTH)


def cell_width(text: str) -> int:
    """How many of a terminal's columns some printable text takes."""
    if text.isascii():
        return len(text)
    import unicodedata  # it is seldom needed, and a rule may log each import

    visible = [c for c in text if unicodedata.category(c) not in ("Mn", "Me")]
    return len(visible) + sum(unicodedata.east_asian_width(c) in "WF" for c in visible)


def padded(text: str, width: int) -> str:
    return text + " " * (width - cell_width(text))


def clipped(text: str, width: int) -> str:
    """As much of its start as fits."""
    if text.isascii():
        return text[: max(width, 0)]
    for place, character in enumerate(text):
        width -= cell_width(character)
        if width < 0:
            return text[:place]
    return text


def _pieces(word: str, width: int) -> list[str]:
    """A long word, cut after a slash or a comma where there is one."""
    pieces = []
    while cell_width(word) > width:
        piece = clipped(word, width) or word[0]
        end = max(piece.rfind("/"), piece.rfind(",")) + 1
        pieces.append(piece[:end] if 2 * end > len(piece) else piece)
        word = word[len(pieces[-1]) :]
    return [*pieces, word] if word else pieces


def _words(text: str, width: int, cut: bool) -> list[str]:
    """The stretches within which a line does not break."""
    if not cut:
        return re.findall(rf"{_COPIED}|\S+", text)
    found = re.findall(rf"{_OPTION}|\S+", text)
    return [w for whole in found for w in (whole.split() if cell_width(whole) > width else [whole])]


def wrap(text: str, width: int, cut: bool = False, first_width: int | None = None) -> list[str]:
    """Lines of printable text. A command, a rule or a word that is too long stays on one line.

    With `cut` those are broken too, so that no line is too long.
    """
    room = width if first_width is None else first_width
    if cell_width(text) <= room:
        return [text] if text else []
    lines: list[str] = []
    narrowest = max(min(width, room), 1)
    for word in _words(text, narrowest, cut):
        room = room if len(lines) <= 1 else width
        if lines and cell_width(lines[-1]) + 1 + cell_width(word) <= room:
            lines[-1] += f" {word}"
        else:
            lines += _pieces(word, narrowest) if cut else [word]
    return lines


def hanging(
    label: str, text: str, width: int | None = None, hang: int | None = None, cut: bool = False
) -> list[str]:
    """The text after a label. Its later lines are indented by `hang`, or else past the label."""
    width = width or output_width()
    hang = cell_width(label) if hang is None else hang
    first, *rest = wrap(printable(text), width - hang, cut, width - cell_width(label)) or [""]
    return [label + first, *(" " * hang + line for line in rest)]


def paragraph(text: str, indent: int = 0) -> list[str]:
    width = min(output_width(), DEFAULT_WIDTH)
    return [" " * indent + line for line in wrap(printable(text).strip(), width - indent)]


def not_measured_notes(reasons: Mapping[str, str]) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for key, reason in reasons.items():
        by_reason.setdefault(reason, []).append(key.rpartition(".")[2])
    return [f"Not measured ({', '.join(keys)}): {reason}." for reason, keys in by_reason.items()]


def not_measured_lines(reasons: Mapping[str, str]) -> list[str]:
    return [line for note in not_measured_notes(reasons) for line in paragraph(note)]


def number(value: float | None, digits: int = 0, suffix: str = "") -> str:
    """Unknown shows as a dash."""
    if value is None or value != value:
        return "-"
    return f"{round(value, digits) + 0:,.{digits}f}{suffix}"  # adding 0 turns -0.0 into 0.0


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Right(str):
    """The heading of a column that is aligned to the right."""


def _shrink(widths: list[int], floors: Sequence[int], room: int) -> None:
    """Narrow the columns until they fit the room, first the one that has most to spare."""
    while sum(widths) > room:
        column = max(range(len(widths)), key=lambda n: widths[n] - floors[n])
        if widths[column] <= floors[column]:
            return
        widths[column] -= 1


def _longest_word(cells: Iterable[str]) -> int:
    return max((cell_width(word) for cell in cells for word in cell.split()), default=0)


def _column_widths(header: Sequence[str], rows: Sequence[Sequence[str]], room: int) -> list[int]:
    """Names give way first, down to a usual length. Then figures wrap, and then names give more."""
    columns = list(zip(header, *rows))
    widths = [max(map(cell_width, column)) for column in columns]
    figures = [isinstance(heading, Right) for heading in header]
    least = [_longest_word(c if right else c[:1]) for c, right in zip(columns, figures)]
    usual = [max(floor, USUAL_NAME) for floor in least]
    if not figures[-1]:
        usual[-1] = least[-1]  # the last column's names can go under their rows
    _shrink(widths, [w if right else u for w, u, right in zip(widths, usual, figures)], room)
    for n in sorted(range(len(widths)), key=lambda n: least[n] - widths[n]):
        if figures[n] and sum(widths) > room:
            widths[n] = least[n]
    _shrink(widths, least, room)
    return widths


def _row_lines(
    header: Sequence[str], row: Sequence[str], widths: Sequence[int], width: int
) -> list[str]:
    """A name that is too long for its column runs on, and the rest of the row goes under it."""
    lines: list[str] = []
    first = start = 0  # the line and the place in it at which the next cell goes

    def put(number: int, place: int, text: str) -> None:
        lines.extend([""] * (number + 1 - len(lines)))
        lines[number] = padded(lines[number], place) + text

    for heading, cell, column in zip(header, row, widths):
        if isinstance(heading, Right):
            for n, piece in enumerate(wrap(cell, column, cut=True)):
                put(first + n, start + column - cell_width(piece), piece)
        elif row is header:
            for n, piece in enumerate(wrap(cell, column, cut=True)):
                put(first + n, start, piece)
        elif cell_width(cell) <= column:
            put(first, start, cell)
        else:
            if start + cell_width(cell) <= width:
                put(first, start, cell)
            else:
                lines += hanging(" " * (4 if start else 0), cell, width, hang=4, cut=True)
            first = len(lines)
        start += column + GAP
    return [line.rstrip() for line in lines] or [""]


def _as_sentences(header: Sequence[str], rows: Iterable[Sequence[str]], width: int) -> list[str]:
    """For a terminal that has no room for the columns."""
    lines = []
    for row in rows:
        facts = (
            f"{heading}: {cell}" if heading else cell for heading, cell in zip(header, row) if cell
        )
        lines += hanging("", "; ".join(facts), width, hang=2, cut=True)
    return lines


def table(
    header: Sequence[str], rows: Iterable[Sequence[object]], width: int | None = None
) -> list[str]:
    """It keeps to the width, by default the terminal's, and leaves nothing out to do so."""
    width = width or output_width()
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    room = width - GAP * (len(header) - 1)
    widths = _column_widths(header, cells, room)
    if sum(widths) > room:
        return _as_sentences(header, cells, width)
    return [line for row in (header, *cells) for line in _row_lines(header, row, widths, width)]
