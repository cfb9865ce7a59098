"""Is there an event that meets some conditions, and escapes some others?

The search starts from the usual event and repairs it, in three steps:

1. Find the first fault: a required condition that fails, or a forbidden set that holds in full.
2. List the repairs for it. Each is a demand on one variable, such as "auid must not be unset".
3. For each repair, pick a value that meets every demand so far on that variable, and go on from
   there. If that leads nowhere, try the next repair.

For example, require `auid>=1000` and forbid `auid=unset`. The usual auid is unset, which is the
highest number of all, so the requirement holds but so does the forbidden set. The one repair is
that auid must not be unset, and 1000 is the first candidate for that. No fault is left:

>>> from auditlens.analysis.rules.model import UNSET, Field
>>> logged_in = frozenset([Field("auid", ">=", 1000)])
>>> example(logged_in, [frozenset([Field("auid", "=", UNSET)])])
{'auid': 1000}
>>> possible(logged_in, [frozenset([Field("auid", ">=", 500)])])
False

The two functions differ in what they may assume. `example` builds one plain event, with one file at
most, so its failure proves nothing. `possible` proves that there is no event, so it assumes nothing
about files, labels, unknown ids or bit tests: a call can name several files, by several paths.
"""

from __future__ import annotations

import errno
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Union

from auditlens.analysis.rules.conditions import OPENS, READ_AND_WRITE, Conditions
from auditlens.analysis.rules.event import Event, Value, event_from, key_of, values_of
from auditlens.analysis.rules.match import COMPARE
from auditlens.analysis.rules.model import (
    ARGUMENTS,
    COMPARISONS,
    LABEL_FIELDS,
    PERMISSIONS,
    UNSET,
    Field,
)
from auditlens.analysis.rules.work import Work

# A key of an event. In a proof it may also be a whole condition, which is simply true or false.
Variable = Union[str, Field]
Assignment = Mapping[Any, Value]  # by Variable; what it leaves out has its usual value

FILE_OWNER = 4242
# Every other usual value is 0.
_USUAL: Assignment = {
    **dict.fromkeys(("file", "exe", "saddr_fam", *LABEL_FIELDS)),
    "auid": UNSET,
    "sessionid": UNSET,
    "obj_uid": FILE_OWNER,
    "obj_gid": FILE_OWNER,
    "filetype": stat.S_IFREG,
}
# These come next, since the lab can make them happen.
_NEXT_MOST_USUAL: Mapping[Variable, list[int]] = {
    "exit": [-code & UNSET for code in (errno.EACCES, errno.EPERM, errno.ENOENT)],
    "auid": [1000],
}
# These have exactly one value in an event. gid and egid also match supplementary groups.
_SINGLE_VALUED = frozenset(
    (
        *("pid", "ppid", "uid", "euid", "suid", "fsuid", "sgid", "fsgid", "auid", "sessionid"),
        *("pers", "exit", *ARGUMENTS),
    )
)
_ACCESS_MODE = 3  # the bits of open's flags that hold it
_NEEDS_BY_ACCESS_MODE = (PERMISSIONS["r"], PERMISSIONS["w"], READ_AND_WRITE, READ_AND_WRITE)
_MOST_STEPS, _DEEPEST, _MOST_BITS_COMBINED = 2000, 300, 8
_WORK_PER_STEP, _WORK_PER_RULE = 20, 3  # where it takes 1 to pass over a rule


class Undecided(Exception):
    """The search was cut off."""


class _Demand(NamedTuple):
    condition: Field
    must_hold: bool  # or else it must fail


def _value(assignment: Assignment, variable: Variable) -> Value:
    return assignment[variable] if variable in assignment else _USUAL.get(variable, 0)


def number_in(event: Event, key: str) -> int:
    """The event's own value for a numeric key, or else the usual one."""
    return int(_value(values_of(event), key) or 0)


def _passes(condition: Field, value: Value) -> bool:
    if value is None:
        # A process has some exe and some label, which no rule names. It has no socket address.
        return condition.op == "!=" and condition.name != "saddr_fam"
    if condition.op == OPENS:
        return bool(_NEEDS_BY_ACCESS_MODE[int(value) & _ACCESS_MODE] & int(condition.value))
    if condition.name == "dir":
        return f"{value}/".startswith(str(condition.value).rstrip("/") + "/")
    return COMPARE[condition.op](value, condition.concrete.value)


def _holds(condition: Field, assignment: Assignment) -> bool:
    if condition.name == "field_compare":
        left, right = COMPARISONS[int(condition.value)]
        return COMPARE[condition.op](_value(assignment, left), _value(assignment, right))
    return _passes(condition, _value(assignment, key_of(condition)))


def holds_for(condition: Field, event: Event) -> bool:
    """What the event leaves out has its usual value, so the answer is never in doubt."""
    return _holds(condition, values_of(event))


def _bit_patterns(bits: int) -> list[int]:
    """Every combination of the lowest of these bits, and then all of them together."""
    single_bits = [1 << place for place in range(32) if bits & (1 << place)]
    patterns = [0]
    for bit in single_bits[:_MOST_BITS_COMBINED]:
        patterns += [pattern | bit for pattern in patterns]
    return [*patterns, bits]


def _candidates(variable: Variable, demands: Sequence[_Demand]) -> Iterator[Value]:
    """The values worth trying. If any number meets some comparisons, one next to a bound does."""
    yield _USUAL.get(variable, 0)
    yield from _NEXT_MOST_USUAL.get(variable, ())
    tested_bits = 0
    for (name, op, value), must_hold in demands:
        if isinstance(value, str):
            yield value.rstrip("/") + "/auditlens-file" if name == "dir" else value
        elif op == OPENS:
            tested_bits |= _ACCESS_MODE
        elif op not in ("&", "&="):
            yield from (value & UNSET, (value + 1) & UNSET, (value - 1) & UNSET)
        elif must_hold:
            tested_bits |= value
    yield from _bit_patterns(tested_bits)


class _Search:
    """The search for a plain event. Its variables are the keys of `Event`."""

    def __init__(
        self, required: Conditions, forbidden: Sequence[Conditions], work: Work | None
    ) -> None:
        self._required = sorted(required, key=str)
        self._forbidden = forbidden
        self._work, self._steps = work, 0

    def _spend(self, amount: int) -> None:
        if self._work:
            self._work.spend(amount)

    def holds(self, condition: Field, assignment: Assignment) -> bool:
        return _holds(condition, assignment)

    def first_fault(self, assignment: Assignment) -> list[_Demand] | None:
        """Step 1. Meeting any one of the demands mends the fault. None if there is no fault."""
        for condition in self._required:
            if not self.holds(condition, assignment):
                return [_Demand(condition, True)]
        for other in self._forbidden:
            self._spend(_WORK_PER_RULE)
            if all(self.holds(condition, assignment) for condition in other):
                may_fail = [c for c in sorted(other, key=str) if c not in self._required]
                return [_Demand(condition, False) for condition in may_fail]
        return None

    def repairs(self, demand: _Demand, assignment: Assignment) -> list[tuple[Variable, _Demand]]:
        """Step 2. A comparison of two ids, such as uid!=euid, can be mended on either side."""
        condition = demand.condition
        if condition.name != "field_compare":
            return [(key_of(condition), demand)]
        left, right = COMPARISONS[int(condition.value)]
        repairs: list[tuple[Variable, _Demand]] = []
        for changed, kept in ((right, left), (left, right)):
            against_kept = Field(changed, condition.op, _value(assignment, kept) or 0)
            repairs.append((changed, _Demand(against_kept, demand.must_hold)))
        return repairs

    def pick(self, variable: Variable, demands: Sequence[_Demand]) -> Assignment:
        """Step 3. The variable with a value that meets the demands; empty if there is none."""
        for value in _candidates(variable, demands):
            if all(_passes(condition, value) == must_hold for condition, must_hold in demands):
                return {variable: value}
        return {}

    def run(self) -> Assignment | None:
        return self._repaired({}, {}, depth=0)

    def _repaired(
        self, assignment: Assignment, so_far: Mapping[Variable, list[_Demand]], depth: int
    ) -> Assignment | None:
        self._steps += 1
        self._spend(_WORK_PER_STEP)
        if self._steps > _MOST_STEPS or depth > _DEEPEST:
            raise Undecided
        fault = self.first_fault(assignment)
        if fault is None:
            return assignment
        for way_out in fault:
            for variable, demand in self.repairs(way_out, assignment):
                demands = [*so_far.get(variable, ()), demand]
                if picked := self.pick(variable, demands):
                    found = self._repaired(
                        {**assignment, **picked}, {**so_far, variable: demands}, depth + 1
                    )
                    if found is not None:
                        return found
        return None


def _proof_variable(condition: Field) -> Variable:
    if condition.op == OPENS:
        return "access"
    is_plain = condition.op not in ("&", "&=") and not condition.is_stand_in
    if condition.name in _SINGLE_VALUED and is_plain:
        return condition.name
    return condition


class _Proof(_Search):
    """A condition that is not a plain comparison of one number is true or false on its own.

    That admits some events which cannot happen, and so it never rules out one that can.
    """

    def holds(self, condition: Field, assignment: Assignment) -> bool:
        variable = _proof_variable(condition)
        value = _value(assignment, variable)
        return bool(value) if variable is condition else _passes(condition, value)

    def repairs(self, demand: _Demand, assignment: Assignment) -> list[tuple[Variable, _Demand]]:
        return [(_proof_variable(demand.condition), demand)]

    def pick(self, variable: Variable, demands: Sequence[_Demand]) -> Assignment:
        if not isinstance(variable, Field):
            return super().pick(variable, demands)
        wanted = {demand.must_hold for demand in demands}
        return {variable: wanted.pop()} if len(wanted) == 1 else {}


def _forbids_outright(required: Conditions, forbidden: Sequence[Conditions]) -> bool:
    """The usual case, which needs no search: meeting `required` meets a forbidden set too."""
    return any(other <= required for other in forbidden)


def possible(
    required: Conditions, forbidden: Iterable[Conditions] = (), work: Work | None = None
) -> bool:
    """False only if no event meets `required` and fails each of `forbidden`."""
    others = list(forbidden)
    if _forbids_outright(required, others):
        return False
    try:
        return _Proof(required, others, work).run() is not None
    except Undecided:
        return True


def example(
    required: Conditions, forbidden: Iterable[Conditions] = (), work: Work | None = None
) -> Event | None:
    """Such an event, with only what matters in it. Raises Undecided if the search is too long."""
    others = list(forbidden)
    if _forbids_outright(required, others):
        return None
    found = _Search(required, others, work).run()
    return None if found is None else event_from(found)
