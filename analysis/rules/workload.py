"""Events that test rule sets: for each rule, some that it should win, and near misses."""

from __future__ import annotations

import errno
import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from auditlens.analysis.rules import calls
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.cost import hides_every_task
from auditlens.analysis.rules.model import LABEL_FIELDS, UNSET
from auditlens.analysis.rules.ruleset import Line, RuleSet
from auditlens.analysis.rules.shadows import Shadows, is_dead
from auditlens.analysis.rules.solver import (
    Event,
    Undecided,
    conditions,
    conditions_at,
    example,
    needs_file,
    value_of,
)
from auditlens.analysis.rules.verify import lines_by_call, steps_at

Case = tuple[Call, Event]

_FEW, _MANY = 2, 60  # calls per ABI: for most rules, and for the first rule of each shape
_ARGUMENTS = ("a0", "a1", "a2", "a3")
_SHORT_LIST = 8  # a rule with no more calls than this gets them all


def can_match(rules: RuleSet) -> list[Line]:
    """The exit rules that are not dead or shadowed, and need no security module's label."""
    shadows, found = Shadows(rules.host, nested=True), []
    for line in () if hides_every_task(rules.rules) else rules.loaded:
        if (rule := line.rule).list == "exit":
            labelled = any(field.name in LABEL_FIELDS for field in rule.fields)
            if not (labelled or is_dead(rule, rules.host) or shadows.hiding(rule)):
                found.append(line)
            shadows.add(line)
    return found


def _near_misses(call: Call, event: Event) -> Iterator[Case]:
    yield call, {**event, "exit": 0 if value_of("exit", event) else -errno.EACCES & UNSET}
    user = 0 if value_of("uid", event) else 1001
    login = 1000 if value_of("auid", event) == UNSET else UNSET
    yield call, {**event, **dict.fromkeys(("uid", "euid", "suid", "fsuid"), user), "auid": login}


class _Planner:
    def __init__(self, rules: RuleSet) -> None:
        self.host, self.machine = rules.host, rules.host.machine
        self.rivals = lines_by_call(rules, calls.known_calls(self.machine))
        self.shapes: set[tuple[int, bool]] = set()

    def _event(self, line: Line, call: Call, winning: bool) -> Event | None:
        rivals = self.rivals[call]
        earlier = steps_at(rivals[: rivals.index(line)], call, self.machine) if winning else []
        with suppress(Undecided):
            if (wanted := conditions_at(line.rule, call, self.machine)) is not None:
                event = example(wanted, [step.conditions for step in earlier])
                # An example leaves out what is 0, but a recipe has its own idea of arguments.
                given = {f.name: f.value for f in wanted if f.op == "=" and f.name in _ARGUMENTS}
                return None if event is None else {**given, **event}
        return None

    def cases(self, line: Line) -> Iterator[Case]:
        bits = calls.reach(line.rule, self.machine, self.host.compat) & calls.known_calls(
            self.machine
        )
        if needs_file(conditions(line.rule)):
            bits &= calls.named(calls.NAME_A_FILE, self.machine)
        shape = bits, line.rule.hashed
        most = _FEW if shape in self.shapes else _MANY
        self.shapes.add(shape)
        for compat in (False, True):
            choice = [
                call
                for call in calls.calls_in(bits)
                if call.compat == compat and line in self.rivals[call]
            ]
            random.Random(line.text).shuffle(choice)
            if len(choice) > _MANY:  # nearly every syscall: a few say as much
                most = _SHORT_LIST
            won = ((c, e) for c in choice[:_MANY] if (e := self._event(line, c, True)) is not None)
            found = list(islice(won, _SHORT_LIST if len(choice) <= _SHORT_LIST else most))
            found = found or [
                (c, e) for c in choice[:_FEW] if (e := self._event(line, c, False)) is not None
            ]
            yield from found
            if found and (not compat or line.rule.field("arch")):
                yield from _near_misses(*found[0])


def derive_cases(sets: Sequence[RuleSet]) -> Iterator[Case]:
    """A rule that several sets have as it is gets its cases once."""
    seen = set()
    for rules in sets:
        planner = _Planner(rules)
        for line in rules.loaded:
            if line.rule.list == "exit" and line.rule not in seen:
                seen.add(line.rule)
                yield from planner.cases(line)
