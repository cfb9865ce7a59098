"""Would a rule match a syscall? True, False, or None where too little is known."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath
from typing import Any

from auditlens.analysis.rules.event import Event, Value, key_of, values_of
from auditlens.analysis.rules.model import COMPARISONS, Field, Rule

COMPARE: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "&": lambda left, right: bool(left & right),
    "&=": lambda left, right: bool(left & right == right),
}


def _operands(field: Field, event: Event) -> tuple[Value, Value] | None:
    """The two values that the field compares, or None if the event leaves one of them out."""
    known = values_of(event)
    if field.name != "field_compare":
        key = key_of(field)
        return (known[key], field.value) if key in known else None
    if int(field.value) not in COMPARISONS:
        return None
    left, right = COMPARISONS[int(field.value)]
    return (known[left], known[right]) if left in known and right in known else None


def holds(field: Field, event: Event) -> bool | None:
    if field.name == "key":
        return True
    operands = _operands(field, event)
    if operands is None or field.is_stand_in:
        return None
    actual, wanted = operands
    if actual is None or wanted is None:
        return None if field.op == "!=" else False
    if field.name == "perm":
        found = COMPARE["&"](actual, wanted)
    elif field.name == "dir":
        found = PurePosixPath(str(actual)).is_relative_to(str(wanted))
    else:
        return COMPARE[field.op](actual, wanted)
    return found if field.op == "=" else not found


def matches(rule: Rule, event: Event) -> bool | None:
    results = {holds(field, event) for field in rule.fields}
    if False in results:
        return False
    return None if None in results else True


def may_log(rules: Iterable[Rule], syscall: int, event: Event) -> Rule | None:
    """A rule that could put the syscall in the log, or None if certainly none does."""
    # Task rules come first: one that says `always` logs every syscall of the task.
    for rule in sorted(rules, key=lambda rule: rule.list != "task"):
        if rule.list == "task" or (rule.list == "exit" and rule.covers(syscall)):
            result = matches(rule, event)
            if rule.action == "always" and result is not False:
                return rule
            if result:
                return None
    return None
