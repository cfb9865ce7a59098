"""The exit rules that one syscall meets, in order, and what they do with an event."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from auditlens.analysis.rules import calls
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.conditions import Conditions, conditions_at
from auditlens.analysis.rules.event import Event
from auditlens.analysis.rules.line import Line
from auditlens.analysis.rules.ruleset import RuleSet
from auditlens.analysis.rules.solver import holds_for


class Step(NamedTuple):
    """A rule, as one call meets it."""

    conditions: Conditions
    logs: bool
    keys: tuple[str, ...]
    hashed: bool  # a file watch, which is not on the exit list; or a watch that could be one
    line: Line | None

    @property
    def meaning(self) -> Hashable:
        """Whichever line it came from."""
        return self.conditions, self.logs, self.keys, self.hashed


NO_MATCH = Step(frozenset(), False, (), False, None)  # every list ends with this


class Outcome(NamedTuple):
    logged: bool
    keys: tuple[str, ...]
    place: str | None  # of the rule that decides

    def logs_as(self, other: Outcome) -> bool:
        return (self.logged, self.keys) == (other.logged, other.keys)


def lines_by_call(rules: RuleSet, among: int) -> dict[Call, list[Line]]:
    """For each of a set of calls, the exit rules that reach it.

    A never,task rule makes no difference here, since tasks that are older than it still meet them.
    """
    found: dict[Call, list[Line]] = {call: [] for call in calls.calls_in(among)}
    lists_by_reach: dict[int, list[list[Line]]] = {}  # many rules reach the same calls
    for line in rules.loaded:
        if line.rule.list == "exit":
            reach = calls.reach(line.rule, rules.host.machine, rules.host.compat) & among
            if reach not in lists_by_reach:
                lists_by_reach[reach] = [found[call] for call in calls.calls_in(reach)]
            for lines in lists_by_reach[reach]:
                lines.append(line)
    return found


def steps_at(lines: Sequence[Line], call: Call, machine: str) -> list[Step]:
    """`lines` are exit rules that reach the call."""
    return [
        Step(wanted, line.rule.action == "always", line.rule.keys, line.may_be_hashed, line)
        for line in lines
        if (wanted := conditions_at(line.conditions, call, machine)) is not None
    ]


def _widest(run: Iterable[Step]) -> list[Step]:
    """Without those whose conditions are another's, and one more."""
    distinct = {step.conditions: step for step in run}
    return [
        step
        for conditions, step in distinct.items()
        if not any(conditions - {condition} in distinct for condition in conditions)
    ]


def in_one_order(steps: Sequence[Step]) -> list[Step]:
    """Neighbouring watches that do the same are sorted, since their order makes no difference."""
    ordered: list[Step] = []
    for (hashed, *_), run in groupby(steps, lambda step: (step.hashed, step.logs, step.keys)):
        if hashed:
            ordered += sorted(_widest(run), key=lambda step: sorted(map(repr, step.conditions)))
        else:
            ordered += run
    return ordered


def walked(steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if not step.hashed]


def watches(steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if step.hashed]


def are_the_same(first: Sequence[Step], second: Sequence[Step]) -> bool:
    return [step.meaning for step in first] == [step.meaning for step in second]


def outcome(steps: Sequence[Step], event: Event) -> Outcome:
    matching = [s for s in (*steps, NO_MATCH) if all(holds_for(c, event) for c in s.conditions)]
    first = matching[0]
    place = first.line.place if first.line else None
    if not first.logs:
        return Outcome(False, (), place)
    # A watch that has no key leaves the event with the key of the exit list's match.
    return Outcome(True, first.keys or walked(matching)[0].keys, place)
