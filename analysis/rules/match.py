"""Would a rule match a syscall? True, False, or None where too little is known."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any, Optional, Union

from auditlens.analysis.rules.model import COMPARISONS, Field, Rule

# What is known of a syscall, by field name. None says that no condition on the field can hold,
# as with `dir` for a call that names no file. A missing name is unknown.
Facts = Mapping[str, Optional[Union[int, str]]]

OF_A_FILE = ("inode", "devmajor", "devminor", "filetype", "obj_uid", "obj_gid")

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


# For these fields the fact is the permission that the call needs, or the file that it names.
_FILE_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "perm": COMPARE["&"],
    "dir": lambda file, folder: PurePosixPath(file).is_relative_to(folder),
}


def holds(field: Field, facts: Facts) -> bool | None:
    if field.name == "key":
        return True
    if field.name in _FILE_TESTS and (fact := facts.get(field.name)) is not None:
        return _FILE_TESTS[field.name](fact, field.value) == (field.op == "=")
    names, right = [field.name], [field.value]
    if field.name == "field_compare":
        names, right = COMPARISONS.get(int(field.value), "?").split(","), []
    if any(name not in facts for name in names):
        return None
    operands = [*(facts[name] for name in names), *right]
    if None in operands:
        return None if field.op == "!=" else False
    return COMPARE[field.op](*operands)


def matches(rule: Rule, facts: Facts) -> bool | None:
    results = {holds(field, facts) for field in rule.fields}
    return False if False in results else None if None in results else True


def may_log(rules: Iterable[Rule], syscall: int, facts: Facts) -> Rule | None:
    """A rule that could put the syscall in the log, or None if certainly none does."""
    # Task rules come first: one that says `always` logs every syscall of the task.
    for rule in sorted(rules, key=lambda rule: rule.list != "task"):
        if rule.list == "task" or (rule.list == "exit" and rule.covers(syscall)):
            result = matches(rule, facts)
            if rule.action == "always" and result is not False:
                return rule
            if result:
                return None
    return None
