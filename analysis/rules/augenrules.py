"""What augenrules makes of a rules.d folder. It joins the files with `cat`, and sorts with awk."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence

from auditlens.analysis.rules import auditctl
from auditlens.analysis.rules.auditctl import Version
from auditlens.analysis.rules.host import Awk
from auditlens.analysis.rules.source import Part, Row, rows_of

# Its patterns allow for blanks with \s, which mawk takes for the letter s.
_BLANKS: dict[Awk, str] = {"gawk": r"[ \t\r\f\v]*", "mawk": "s*"}
# It keeps only the last line of each of these kinds, and moves it: before the rest, or after.
_MOVED = {-3: "{0}-D{0}$", -2: "{0}-b", -1: "{0}-f", 1: "{0}-e"}


def is_rule_file(name: str) -> bool:
    return name.endswith(".rules") and not name.startswith(".")


def version_order(path: str) -> tuple[list[tuple[list[int], int]], str]:
    """As `ls -v`: the stem decides; numbers go by value, and letters before other characters."""

    def weight(character: str) -> int:
        if character == "~":
            return -1  # before the end of the text, which weighs 0
        return ord(character) if character.isalpha() else ord(character) + 256

    def weights(text: str) -> list[int]:
        return [*map(weight, text), 0]

    name = posixpath.basename(path)
    stem = re.sub(r"(\.[A-Za-z~][A-Za-z0-9~]*)*$", "", name)
    parts = re.findall(r"([^0-9]*)([0-9]*)", stem)
    return [(weights(text), int(digits or 0)) for text, digits in parts], name


def has_a_space(part: Part) -> bool:
    return bool(re.search(r"[ \t\n]", posixpath.basename(part.name)))


def turns_of(parts: Sequence[Part]) -> set[Version]:
    """The releases from which augenrules reads these files otherwise."""
    turns: set[Version] = set()
    if any("\r" in part.text for part in parts):
        turns.add(auditctl.STRIPS_CR)
    if any(map(has_a_space, parts)):
        turns.add(auditctl.READS_NAMES_WITH_SPACES)
    return turns


def _files_read(parts: Sequence[Part], version: Version) -> Sequence[Part]:
    """Older releases take each word of a file's name for a file."""
    if version >= auditctl.READS_NAMES_WITH_SPACES:
        return parts
    by_name = {posixpath.basename(part.name): part for part in parts}
    read = []
    for part in parts:
        if has_a_space(part):
            words = re.split(r"[ \t\n]", posixpath.basename(part.name))
            read += [by_name[word] for word in words if word in by_name]
        else:
            read.append(part)  # not by its name, which the parts of one YAML file share
    return read


def _joined(parts: Sequence[Part]) -> Iterator[Row]:
    """A last line with no newline runs into the first line of the next file."""
    unfinished: Row | None = None
    for part in parts:
        if not (rows := rows_of(part)):
            continue
        if unfinished:
            text = unfinished.text + rows[0].text
            rows[0] = unfinished._replace(text=text, joined_to=part.name if rows[0].text else None)
        unfinished = None if part.text.endswith("\n") else rows.pop()
        yield from rows
    if unfinished:
        yield unfinished


def rows_in(parts: Sequence[Part], version: Version, awk: Awk) -> list[Row]:
    """In the order of the files, with comments kept, in a form that auditctl would skip."""
    rows = []
    for row in _joined(_files_read(parts, version)):
        text = row.text.removesuffix("\r") if version >= auditctl.STRIPS_CR else row.text
        if comment := re.match(f"{_BLANKS[awk]}(#.*)", text, re.DOTALL):
            text = comment[1][: auditctl.LONGEST_LINE // 4].rstrip("\r")
        rows.append(row._replace(text=text))
    return rows


def loading_order(texts: Sequence[str], awk: Awk) -> list[int]:
    """The positions of the lines that it keeps, in the order in which it writes them."""
    patterns = {
        place: re.compile(pattern.format(_BLANKS[awk])) for place, pattern in _MOVED.items()
    }
    groups: dict[int, list[int]] = {0: []}
    for position, text in enumerate(texts):
        if place := next((n for n, pattern in patterns.items() if pattern.match(text)), 0):
            groups[place] = [position]
        else:
            groups[0].append(position)
    return [position for place in sorted(groups) for position in groups[place]]
