"""Events that test rule sets: for each rule, some that it should win, and near misses."""

from __future__ import annotations

import errno
import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from auditlens.analysis.rules import calls
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.conditions import conditions_at, needs_file
from auditlens.analysis.rules.cost import hides_every_task
from auditlens.analysis.rules.event import Event, event_from, values_of
from auditlens.analysis.rules.line import Line
from auditlens.analysis.rules.model import ARGUMENTS, LABEL_FIELDS, UNSET
from auditlens.analysis.rules.ruleset import RuleSet
from auditlens.analysis.rules.shadows import Shadows, is_dead
from auditlens.analysis.rules.solver import Undecided, example, number_in
from auditlens.analysis.rules.steps import lines_by_call, steps_at
from auditlens.analysis.rules.verdict import Case

_FEW, _MANY = 2, 60  # calls per ABI: for most rules, and for the first rule of each shape
_SHORT_LIST = 8  # a rule with no more calls than this gets them all


def can_match(rules: RuleSet) -> list[Line]:
    """The exit rules that are not dead or shadowed, and need no security module's label."""
    shadows, found = Shadows(rules.host, nested=True), []
    for line in () if hides_every_task(rules.rules) else rules.loaded:
        if (rule := line.rule).list == "exit":
            labelled = any(field.name in LABEL_FIELDS for field in rule.fields)
            if not (labelled or is_dead(line, rules.host) or shadows.hiding(line)):
                found.append(line)
            shadows.add(line)
    return found


def _near_misses(call: Call, event: Event) -> Iterator[Case]:
    """The same call with the other result, and then by another user."""
    result = 0 if number_in(event, "exit") else -errno.EACCES & UNSET
    yield call, event | Event(exit=result)
    user = 0 if number_in(event, "uid") else 1001
    login = 1000 if number_in(event, "auid") == UNSET else UNSET
    yield call, event | Event(uid=user, euid=user, suid=user, fsuid=user, auid=login)


class _Planner:
    def __init__(self, rules: RuleSet) -> None:
        self.host, self.machine = rules.host, rules.host.machine
        self.rivals = lines_by_call(rules, calls.known_calls(self.machine))
        self.shapes: set[tuple[int, bool]] = set()

    def _event(self, line: Line, call: Call, winning: bool) -> Event | None:
        rivals = self.rivals[call]
        earlier = steps_at(rivals[: rivals.index(line)], call, self.machine) if winning else []
        with suppress(Undecided):
            if (wanted := conditions_at(line.conditions, call, self.machine)) is not None:
                event = example(wanted, [step.conditions for step in earlier])
                # An example leaves out what is 0, but a recipe has its own idea of arguments.
                given = {f.name: f.value for f in wanted if f.op == "=" and f.name in ARGUMENTS}
                return None if event is None else event_from({**given, **values_of(event)})
        return None

    def _with_events(self, line: Line, choice: Sequence[Call], winning: bool) -> Iterator[Case]:
        for call in choice:
            if (event := self._event(line, call, winning)) is not None:
                yield call, event

    def _calls_to_try(self, line: Line) -> int:
        bits = calls.reach(line.rule, self.machine, self.host.compat)
        if needs_file(line.conditions):
            bits &= calls.named(calls.NAME_A_FILE, self.machine)
        return bits & calls.known_calls(self.machine)

    def cases(self, line: Line) -> Iterator[Case]:
        """Events that the rule wins, or if there are none, some that it would match."""
        bits = self._calls_to_try(line)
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
            wanted = _SHORT_LIST if len(choice) <= _SHORT_LIST else most
            found = list(islice(self._with_events(line, choice[:_MANY], winning=True), wanted))
            if not found:
                found = list(self._with_events(line, choice[:_FEW], winning=False))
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
