"""The exit rules that one syscall meets, in order, and what they do with an event."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from auditlens.analysis.rules import calls
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.conditions import Conditions, conditions_at
from auditlens.analysis.rules.cost import hides_every_task
from auditlens.analysis.rules.event import Event
from auditlens.analysis.rules.ruleset import Line, RuleSet
from auditlens.analysis.rules.solver import holds_for


class Step(NamedTuple):
    """A rule, as one call meets it."""

    conditions: Conditions
    logs: bool
    key: str | None
    hashed: bool  # a file watch, which is not on the exit list
    line: Line | None


NO_MATCH = Step(frozenset(), False, None, False, None)  # every list ends with this


class Outcome(NamedTuple):
    logged: bool
    key: str | None
    place: str | None  # of the rule that decides

    def logs_as(self, other: Outcome) -> bool:
        return (self.logged, self.key) == (other.logged, other.key)


def lines_by_call(rules: RuleSet, among: int) -> dict[Call, list[Line]]:
    """For each of a set of calls, the exit rules that reach it."""
    found: dict[Call, list[Line]] = {call: [] for call in calls.calls_in(among)}
    if hides_every_task(rules.rules):
        return found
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
        Step(wanted, line.rule.action == "always", line.rule.key, line.rule.hashed, line)
        for line in lines
        if (wanted := conditions_at(line.rule, call, machine)) is not None
    ]


def walked(steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if not step.hashed]


def watches(steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if step.hashed]


def are_the_same(first: Sequence[Step], second: Sequence[Step]) -> bool:
    """Whichever lines they came from."""

    def meaning(step: Step) -> object:
        return step.conditions, step.logs, step.key, step.hashed

    return list(map(meaning, first)) == list(map(meaning, second))


def outcome(steps: Sequence[Step], event: Event) -> Outcome:
    matching = [s for s in (*steps, NO_MATCH) if all(holds_for(c, event) for c in s.conditions)]
    first = matching[0]
    place = first.line.place if first.line else None
    if not first.logs:
        return Outcome(False, None, place)
    # A watch that has no key leaves the event with the key of the exit list's match.
    return Outcome(True, first.key or walked(matching)[0].key, place)
