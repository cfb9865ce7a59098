"""Rewrites that make the exit list cheaper and log the same events with the same keys.

Each exit rule goes through four steps, in the order of the file:

1. Drop it, if no event can reach it.
2. List its syscalls, if it has `perm` and would otherwise be evaluated on every call.
3. Put its cheap fields first.
4. Merge it into an earlier rule that differs only in its syscalls, if it may move up that far.

A rule only ever moves up, so a file that stops loading at some line still stops there, with the
same effect. File watches cost the walk nothing and are left alone.

In this example the third rule merges into the first, since the second takes no event from it. The
fourth is dropped, since the first takes every event from it:

>>> from auditlens.analysis.rules.host import RuleHost
>>> from auditlens.analysis.rules.ruleset import parse_rules
>>> text = '''
... -a always,exit -F arch=b64 -S chmod -k mode
... -a never,exit -F arch=b64 -S unlink
... -a always,exit -F arch=b64 -S fchmod -k mode
... -a always,exit -F arch=b64 -S chmod -F uid=0 -k root
... '''
>>> [slot.fate for slot in rewrite(parse_rules(text, RuleHost()))]
['rewritten', 'unchanged', 'merged', 'dropped']
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Literal

from auditlens.analysis.rules import auditctl, calls
from auditlens.analysis.rules.conditions import conditions
from auditlens.analysis.rules.model import ALL_SYSCALLS, Field, Rule
from auditlens.analysis.rules.price import field_price
from auditlens.analysis.rules.ruleset import Line, RuleSet
from auditlens.analysis.rules.shadows import Shadows, is_dead
from auditlens.analysis.rules.solver import possible
from auditlens.analysis.rules.spelling import spell

Fate = Literal["dropped", "merged", "rewritten", "kept", "unchanged"]

_FURTHEST_MOVE = 256  # rules; it keeps the time linear
_COSTLY = 1.5  # times the price of `uid`; below that, the author's order is as good a guess as ours


@dataclass(eq=False)
class Slot:
    """A line of the input, and what takes its place."""

    line: Line
    rule: Rule | None = None  # for exit rules that may be rewritten
    changes: list[str] = field(default_factory=list)
    absorbed: list[Line] = field(default_factory=list)  # the lines that were merged into it
    into: Slot | None = None  # the one that it was merged into
    dropped: str | None = None  # why
    kept: str | None = None  # why nothing may touch or cross it

    @property
    def fate(self) -> Fate:
        if self.dropped:
            return "dropped"
        if self.into:
            return "merged"
        if self.changes or self.absorbed:
            return "rewritten"
        return "kept" if self.kept else "unchanged"


def _cheapest_first(rule: Rule) -> tuple[Field, ...]:
    costly = _COSTLY * field_price(Field("uid", "=", 0))

    def rank(item: Field) -> tuple[bool, int]:
        price = field_price(item)
        return item.name == "key", price if price >= costly else 0

    return tuple(sorted(rule.fields, key=rank))


def _is_rewritable(rule: Rule) -> bool:
    """A second `perm` cannot be spelled so that every auditctl loads it alike."""
    perms = [field for field in rule.fields if field.name == "perm"]
    return rule.on_exit_list and len(perms) < 2


class _Rewriter:
    """One pass over a file. `pinned` has the lines that must stay as they are, with the reasons."""

    def __init__(self, rules: RuleSet, pinned: dict[Line, str]) -> None:
        self._host, self._machine, self._pinned = rules.host, rules.host.machine, pinned
        self._shadows = Shadows(rules.host)
        self._movable: list[Slot] = []  # the exit rules since the last line that nothing may cross
        self._receivers: dict[Hashable, int] = {}  # by all but the syscalls, a place in `_movable`
        # Merely being loaded has effects. The first rule turns syscall auditing on, and the first
        # that covers a kill call turns on the records of signals' targets.
        self._auditing_is_on = False
        self._signals_are_on = False

    def _reach(self, rule: Rule) -> int:
        return calls.reach(rule, self._machine, self._host.compat)

    def _call_that_turns_signals_on(self, rule: Rule) -> int:
        """As a set of one call, or of none if signals do not depend on this rule."""
        if self._signals_are_on:
            return 0
        covered = calls.covered(rule, self._machine) & calls.named(calls.SIGNALS, self._machine)
        return calls.calls_in(covered)[0].bit if covered else 0

    def _why_droppable(self, rule: Rule) -> str | None:
        """Step 1."""
        if not self._auditing_is_on or self._call_that_turns_signals_on(rule):
            return None
        if is_dead(rule, self._host):
            return "no event can match it"
        if hiding := self._shadows.hiding(rule):
            return f"{', '.join(line.place for line in hiding[:3])} always matches first"
        return None

    def _list_syscalls(self, rule: Rule, slot: Slot) -> Rule:
        """Step 2."""
        if rule.mask != ALL_SYSCALLS or not rule.field("perm") or not self._reach(rule):
            return rule
        slot.changes.append("lists its syscalls")
        needed = self._reach(rule) | self._call_that_turns_signals_on(rule)
        return replace(rule, mask=calls.as_mask(needed))

    def _order_fields(self, rule: Rule, slot: Slot) -> Rule:
        """Step 3."""
        fields = _cheapest_first(rule)
        if fields == rule.fields:
            return rule
        slot.changes.append("tests cheap fields first")
        return replace(rule, fields=fields)

    def _may_cross(self, rule: Rule, other: Rule) -> bool:
        """Does it make no difference which of the two comes first?"""
        if not self._reach(rule) & self._reach(other):
            return True  # they share no syscall
        if not other.hashed and (rule.action, rule.keys) == (other.action, other.keys):
            return True  # they do the same
        return not possible(conditions(rule) | conditions(other))

    def _merge(self, rule: Rule, slot: Slot) -> None:
        """Step 4. A rule that cannot be merged stays in its slot, and may receive later ones."""
        all_but_syscalls = rule.action, frozenset(rule.fields)
        position = self._receivers.get(all_but_syscalls)
        if position is not None and len(self._movable) - position <= _FURTHEST_MOVE:
            receiver, *between = self._movable[position:]
            crossed = (other.rule or other.line.rule for other in between)
            if receiver.rule and all(self._may_cross(rule, other) for other in crossed):
                receiver.rule = replace(receiver.rule, mask=receiver.rule.mask | rule.mask)
                receiver.absorbed.append(slot.line)
                slot.into = receiver
                return
        self._receivers[all_but_syscalls] = len(self._movable)
        slot.rule = rule

    def _add_rule(self, slot: Slot) -> None:
        original = slot.line.rule
        if _is_rewritable(original):
            slot.dropped = self._why_droppable(original)
            if slot.dropped:
                return
            rule = self._list_syscalls(original, slot)
            rule = self._order_fields(rule, slot)
            self._merge(rule, slot)
        if original.list == "exit":
            self._shadows.add(slot.line)
            if not slot.into:
                self._movable.append(slot)
        if original.list in ("exit", "task"):
            self._auditing_is_on = True
        if calls.enables_signal_records(original, self._machine):
            self._signals_are_on = True

    def take(self, line: Line) -> Slot:
        slot, command = Slot(line), line.command
        slot.kept = self._pinned.get(line) or command.doubt
        if line.duplicate_of and line.tolerated and not slot.kept:
            slot.dropped = f"it repeats {line.duplicate_of.place}, and never loads"
            return slot
        if command.problem:
            slot.kept = f"it does not load: {line.complaint}"
        elif command.verb == "prepend":
            slot.kept = "-A puts it at the head of the list"
        if slot.kept:
            self._movable, self._receivers = [], {}
        elif command.verb == "add":
            self._add_rule(slot)
        return slot


def last_deletion(rules: RuleSet) -> int:
    """The place in `rules.lines` of the last line that deletes rules, or 0 if there is none."""
    places = [n for n, line in enumerate(rules.lines) if line.command.verb in ("clear", "delete")]
    return max(places, default=0)


def _pinned_from_the_start(rules: RuleSet) -> dict[Line, str]:
    """Deletions and fatal duplicates go by a rule's exact form."""
    early = rules.lines[: last_deletion(rules)]
    pinned = {line: "a later line deletes rules" for line in early if line.command.rule}
    for line in rules.lines:
        if line.duplicate_of and (not line.tolerated or line.command.doubt):
            pinned[line.duplicate_of] = f"{line.place} repeats it"
    return pinned


def _outgrows_a_line(rule: Rule, slot: Slot, rules: RuleSet) -> bool:
    text = spell(rule, rules.host, slot.line.command.spelling)
    return len(text.encode(errors="replace")) > auditctl.LONGEST_LINE


def _unloadable(slots: list[Slot], rules: RuleSet) -> list[Slot]:
    """The rewritten rules that the kernel would take for duplicates, or that outgrow a line."""
    slots_by_rule: dict[Rule, list[Slot]] = {}
    for slot in slots:
        rule = slot.rule or slot.line.command.rule
        if rule and slot.fate not in ("dropped", "merged"):
            slots_by_rule.setdefault(rule, []).append(slot)
    return [
        slot
        for rule, alike in slots_by_rule.items()
        for slot in alike
        if slot.fate == "rewritten" and (len(alike) > 1 or _outgrows_a_line(rule, slot, rules))
    ]


def rewrite(rules: RuleSet) -> list[Slot]:
    """A slot for each line. Where a result would not load, its line is pinned and we start over."""
    pinned = _pinned_from_the_start(rules)
    while True:
        rewriter = _Rewriter(rules, pinned)
        slots = [rewriter.take(line) for line in rules.lines]
        faulty = _unloadable(slots, rules)
        if not faulty:
            return slots
        for slot in faulty:
            pinned[slot.line] = "rewritten, it would not load"
