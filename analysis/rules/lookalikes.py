"""Rules that are the same on some hosts, where the second then fails to load as a duplicate.

`uid=chrony` is `uid=123` where that is chrony's id, and `-w /x` is `path=/x` where /x is a file.
Two names can have one id, too.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from auditlens.analysis.rules.line import Line
from auditlens.analysis.rules.model import Field, Rule
from auditlens.analysis.rules.values import GROUPS, USERS

_IDS = USERS | GROUPS


def _blurred(rule: Rule) -> Hashable:
    def blur(field: Field) -> Field:
        if field.name in _IDS:
            return field._replace(value=0)
        return field._replace(name="path") if field.name == "dir" else field

    return rule.list, rule.action, rule.mask, tuple(map(blur, rule.fields))


def _doubts(line: Line) -> tuple[object, ...]:
    names = (field.is_stand_in and field.value for field in line.rule.fields)
    return line.command.kind_is_guessed, *names


def lookalikes(lines: Sequence[Line]) -> Iterator[tuple[Line, Line]]:
    """Each line that could repeat an earlier one, with such a line."""
    if not any(any(_doubts(line)) for line in lines):
        return
    earlier: dict[Hashable, dict[Hashable, Line]] = {}
    for line in lines:
        alike, doubts = earlier.setdefault(_blurred(line.rule), {}), _doubts(line)
        if other := next((first for theirs, first in alike.items() if theirs != doubts), None):
            yield line, other
        alike.setdefault(doubts, line)
