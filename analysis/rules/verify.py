"""Do two rule sets log the same events with the same keys? Decided one syscall at a time.

The kernel takes the first match on the exit list, and then lets a file watch of higher priority
overrule it. So two sets agree on a call if their exit lists agree, their watches are the same, and
each watch is outranked in the same events.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from auditlens.analysis.rules import calls
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.cost import hides_every_task
from auditlens.analysis.rules.model import ALL_SYSCALLS
from auditlens.analysis.rules.ruleset import Line, RuleSet
from auditlens.analysis.rules.solver import (
    Conditions,
    Event,
    Undecided,
    conditions_at,
    example,
    holds_for,
    possible,
)

MOST_DIFFERENCES = 5
_MOST_WORK = 30_000_000  # rules looked at in searches, which bounds the time


class Step(NamedTuple):
    """A rule, as one call meets it."""

    conditions: Conditions
    logs: bool
    key: str | None
    hashed: bool
    line: Line | None


NO_MATCH = Step(frozenset(), False, None, False, None)


class Outcome(NamedTuple):
    logged: bool
    key: str | None
    place: str | None  # of the rule that decides


@dataclass(frozen=True)
class Difference:
    call: Call
    event: Event
    old: Outcome
    new: Outcome


@dataclass
class Verification:
    differences: list[Difference] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    caveats: list[str] = field(
        default_factory=list
    )  # differences in other things than rules' events

    @property
    def verdict(self) -> str:
        return "different" if self.differences else "unknown" if self.doubts else "equivalent"


def steps_at(lines: Sequence[Line], call: Call, machine: str) -> list[Step]:
    """`lines` are exit rules that reach the call."""
    return [
        Step(wanted, line.rule.action == "always", line.rule.key, line.rule.hashed, line)
        for line in lines
        if (wanted := conditions_at(line.rule, call, machine)) is not None
    ]


def lines_by_call(rules: RuleSet, among: int) -> dict[Call, list[Line]]:
    found: dict[Call, list[Line]] = {call: [] for call in calls.calls_in(among)}
    expanded: dict[int, list[list[Line]]] = {}
    for line in () if hides_every_task(rules.rules) else rules.loaded:
        if line.rule.list == "exit":
            bits = calls.reach(line.rule, rules.host.machine, rules.host.compat) & among
            if bits not in expanded:
                expanded[bits] = [found[call] for call in calls.calls_in(bits)]
            for lines in expanded[bits]:
                lines.append(line)
    return found


def outcome(steps: Sequence[Step], event: Event) -> Outcome:
    matching = [s for s in (*steps, NO_MATCH) if all(holds_for(f, event) for f in s.conditions)]
    first = matching[0]
    key = first.key or next(step.key for step in matching if not step.hashed)  # a watch inherits it
    return Outcome(
        first.logs, key if first.logs else None, first.line.place if first.line else None
    )


def _bare(steps: Sequence[Step]) -> list[Hashable]:
    return [step[:-1] for step in steps]


class _Checker:
    def __init__(self, machine: str) -> None:
        self.machine, self.result, self._work = machine, Verification(), 0

    def _possible(self, required: Conditions, forbidden: list[Conditions]) -> bool:
        self._work += 100 + len(forbidden)
        if self._work > _MOST_WORK:
            raise Undecided
        return possible(required, forbidden)

    def _disputes(
        self, old: Sequence[Step], new: Sequence[Step], result: Callable[[Step], Hashable]
    ) -> Iterator[tuple[Conditions, list[Conditions]]]:
        """The conditions under which the lists' first matches may have different results."""
        old, new = [*old, NO_MATCH], [*new, NO_MATCH]
        twins = {step.conditions: n for n, step in reversed(list(enumerate(new)))}
        waiting = dict(sorted(twins.items(), key=lambda item: item[1]))  # not yet passed in `old`
        passed: dict[Conditions, None] = {}
        for step in old:
            if step.conditions in passed:
                continue
            last = twins.get(step.conditions, len(new))
            if last == len(new) and not self._possible(step.conditions, list(passed)):
                continue
            for other, position in waiting.items():
                if position > last:
                    break
                if result(step) != result(new[position]):
                    before = [*passed, *(c for c, n in waiting.items() if n < position)]
                    if self._possible(step.conditions | other, before):
                        yield step.conditions | other, before
            passed[step.conditions] = None
            waiting.pop(step.conditions, None)

    def _watch_disputes(
        self, old: Sequence[Step], new: Sequence[Step]
    ) -> Iterator[tuple[Conditions, list[Conditions]]]:
        """The same for a watch that an exit rule outranks in one set and not in the other."""
        sides = iter(old), iter(new)
        above: tuple[set[Conditions], ...] = (set(), set())
        for watch in (step for step in old if step.hashed):
            for steps, seen in zip(sides, above):
                while not (step := next(steps)).hashed:
                    seen.add(step.conditions)
            for mine, theirs in (above, above[::-1]):
                for extra in mine - theirs:
                    if self._possible(watch.conditions | extra, list(theirs)):
                        yield watch.conditions | extra, list(theirs)

    def _witness(
        self,
        call: Call,
        old: Sequence[Step],
        new: Sequence[Step],
        dispute: tuple[Conditions, list[Conditions]],
    ) -> bool:
        event = example(*dispute)
        if event is None or (
            event.get("file") and not call.bit & calls.named(calls.NAME_A_FILE, self.machine)
        ):
            return False
        found = Difference(call, event, outcome(old, event), outcome(new, event))
        if found.old[:2] == found.new[:2]:
            return False
        if all((d.old, d.new) != (found.old, found.new) for d in self.result.differences):
            self.result.differences.append(found)
        return True

    def agree(self, call: Call, old: Sequence[Step], new: Sequence[Step]) -> bool:
        inherits = any(step.hashed and step.logs and not step.key for step in (*old, *new))

        def result(step: Step) -> Hashable:
            return step.logs, step.key if step.logs or inherits else None

        same_watches = _bare([s for s in old if s.hashed]) == _bare([s for s in new if s.hashed])
        walked = ([step for step in steps if not step.hashed] for steps in (old, new))
        searches = [self._disputes(next(walked), next(walked), result)]
        searches.append(
            self._watch_disputes(old, new) if same_watches else iter([(frozenset(), [])])
        )
        if not any(next(search, None) for search in searches):
            return True
        listed = ([step for step in steps if not step.hashed] for steps in (old, new))
        for lists in ((old, new), listed):
            first, second = lists
            if any(self._witness(call, old, new, d) for d in self._disputes(first, second, result)):
                break
        return False

    def silences_differently(self, old: Sequence[Step], new: Sequence[Step]) -> bool:
        """`never`, unlike no match, also drops the records that go with the kernel's own events."""
        if all(step.logs for step in (*old, *new)):
            return False
        return any(self._disputes(old, new, lambda step: step.line is not None and not step.logs))


def _calls_to_check(old: RuleSet, new: RuleSet) -> int:
    machine = old.host.machine
    bits = calls.known_calls(machine)
    for rule in (*old.rules, *new.rules):
        if rule.mask != ALL_SYSCALLS:
            bits |= calls.covered(rule, machine)
    return bits


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def _beyond_exit_rules(old: RuleSet, new: RuleSet, result: Verification) -> None:
    for name in ("task", "user", "exclude", "filesystem", "io_uring"):
        first, second = (
            [
                line.text.split() if name == "io_uring" else line.rule
                for line in side.loaded
                if line.rule.list == name
            ]
            for side in (old, new)
        )
        if first != second:
            result.doubts.append(
                f"the {name} lists differ, and only exit rules are compared by meaning"
            )
    for option in sorted((old.settings.keys() | new.settings.keys()) - {"-i", "-c"}):
        if old.settings.get(option) != new.settings.get(option):
            result.caveats.append(f"The two set {option} differently.")
    if (
        len(
            {
                any(calls.enables_signal_records(r, old.host.machine) for r in side.rules)
                for side in (old, new)
            }
        )
        > 1
    ):
        result.caveats.append(
            "Only one covers a kill call, so only it logs signals' targets (OBJ_PID)."
        )


def verify(old: RuleSet, new: RuleSet) -> Verification:
    machine = old.host.machine
    checker, among = _Checker(machine), _calls_to_check(old, new)
    before, after = lines_by_call(old, among), lines_by_call(new, among)
    special = calls.named(" ".join([*calls.OPEN_FLAGS, "socketcall exit exit_group"]), machine)
    nameless, on_files = (calls.named(n, machine) for n in (calls.NAMELESS, calls.NAME_A_FILE))
    alike: dict[Hashable, list[Call]] = {}
    for call in sorted(
        before, key=lambda call: (call.compat, not call.bit & on_files, call.number)
    ):
        kind = call.bit & special, bool(call.bit & nameless)
        alike.setdefault((kind, tuple(before[call]), tuple(after[call])), []).append(call)
    undecided, silenced = [], []
    for group in alike.values():
        if len(checker.result.differences) >= MOST_DIFFERENCES:
            break
        steps = [steps_at(side[group[0]], group[0], machine) for side in (before, after)]
        if _bare(steps[0]) == _bare(steps[1]):
            continue
        try:
            if not checker.agree(group[0], *steps):
                undecided += group
            elif checker.silences_differently(*steps):
                silenced += group
        except Undecided:
            undecided += group
    result = checker.result
    if undecided and not result.differences:
        names = _listed([call.label(machine) for call in undecided])
        result.doubts.append(f"no differing event was found, and none was ruled out, for {names}")
    if silenced:
        names = _listed([call.label(machine) for call in sorted(silenced)])
        result.caveats.append(
            f"Only one has a `never` rule for {names}. It drops the SYSCALL record that goes "
            "with an event of the kernel's own, such as an AVC denial, in those calls."
        )
    _beyond_exit_rules(old, new, result)
    return result
