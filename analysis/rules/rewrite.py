"""Rewrites that make the exit list cheaper and log the same events with the same keys.

Each exit rule goes through three steps, in the order of the file:

1. Drop it, if no event can reach it.
2. Put its cheap fields first.
3. Merge it into an earlier rule that differs only in its syscalls, if it may move up that far.

Nothing moves across a line at which loading could stop on some host, so the result loads as far as
the original on every one. Watches and rules with `perm` are left alone: no other spelling of them
loads alike whichever paths exist, and whichever auditctl reads it.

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

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Literal

from auditlens.analysis.rules import calls
from auditlens.analysis.rules.host import Need
from auditlens.analysis.rules.line import Line
from auditlens.analysis.rules.lookalikes import lookalikes
from auditlens.analysis.rules.model import Field, Rule
from auditlens.analysis.rules.price import field_price
from auditlens.analysis.rules.ruleset import RuleSet
from auditlens.analysis.rules.shadows import Shadows, is_dead
from auditlens.analysis.rules.solver import possible
from auditlens.analysis.rules.spelling import WIDEST_LINE, spell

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
    kept: str | None = None  # why it stays as it is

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
    return rule.on_exit_list and not rule.field("perm")


def _is_readable(rule: Rule, line: Line, machine: str) -> bool:
    width = len(spell(rule, machine, line.command.spelling))
    return width <= max(WIDEST_LINE, min(len(line.text), 2 * WIDEST_LINE))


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
        self._there: set[Need] = set()  # what must exist, or loading would have stopped by now

    def _reach(self, rule: Rule) -> int:
        return calls.reach(rule, self._machine, self._host.compat)

    def _why_droppable(self, line: Line) -> str | None:
        """Step 1."""
        turns_signals_on = calls.enables_signal_records(line.rule, self._machine)
        if not self._auditing_is_on or (turns_signals_on and not self._signals_are_on):
            return None
        if is_dead(line, self._host):
            return "no event can match it"
        if hiding := self._shadows.hiding(line):
            return f"{', '.join(other.place for other in hiding[:3])} always matches first"
        return None

    def _order_fields(self, rule: Rule, slot: Slot) -> Rule:
        """Step 2."""
        ordered = replace(rule, fields=_cheapest_first(rule))
        if ordered == rule or not _is_readable(ordered, slot.line, self._machine):
            return rule
        slot.changes.append("tests cheap fields first")
        return ordered

    def _may_cross(self, line: Line, other: Slot) -> bool:
        """Does it make no difference which of the two comes first?"""
        rule, crossed = line.rule, other.rule or other.line.rule
        if not self._reach(rule) & self._reach(crossed):
            return True  # they share no syscall
        may_be_hashed = crossed.hashed or other.line.command.watched
        if not may_be_hashed and (rule.action, rule.keys) == (crossed.action, crossed.keys):
            return True  # they do the same
        return not possible(line.conditions | other.line.conditions)

    def _merge(self, rule: Rule, slot: Slot) -> None:
        """Step 3. A rule that cannot be merged stays in its slot, and may receive later ones."""
        all_but_syscalls = rule.action, frozenset(rule.fields)
        position = self._receivers.get(all_but_syscalls)
        if position is not None and len(self._movable) - position <= _FURTHEST_MOVE:
            receiver, *between = self._movable[position:]
            assert receiver.rule
            merged = replace(receiver.rule, mask=receiver.rule.mask | rule.mask)
            may_move = all(self._may_cross(slot.line, other) for other in between)
            if may_move and _is_readable(merged, receiver.line, self._machine):
                receiver.rule, slot.into = merged, receiver
                receiver.absorbed.append(slot.line)
                return
        self._receivers[all_but_syscalls] = len(self._movable)
        slot.rule = rule

    def _add_rule(self, slot: Slot) -> None:
        line, original = slot.line, slot.line.rule
        could_stop_here = not line.tolerated and not line.needs <= self._there
        if could_stop_here:
            self._movable, self._receivers = [], {}
            self._there |= line.needs
        if _is_rewritable(original):
            slot.dropped = None if could_stop_here else self._why_droppable(line)
            if slot.dropped:
                return
            self._merge(self._order_fields(original, slot), slot)
        elif original.on_exit_list:
            slot.kept = "no other spelling of it loads alike on every host"
        if original.list == "exit":
            self._shadows.add(line)
            if not slot.into:
                self._movable.append(slot)
        if line.needs <= self._there:  # or else it may not load
            self._auditing_is_on |= original.list in ("exit", "task")
            self._signals_are_on |= calls.enables_signal_records(original, self._machine)

    def take(self, line: Line) -> Slot:
        slot, command = Slot(line), line.command
        slot.kept = self._pinned.get(line)
        if command.turns and not slot.kept:
            slot.kept = "its meaning depends on the version of auditctl"
        twin = line.duplicate_of
        # A -w is the same rule as a `dir` only while its directory exists.
        always_repeats = twin and bool(twin.command.watched) == bool(command.watched)
        if twin and always_repeats and line.tolerated and not slot.kept:
            slot.dropped = f"it repeats {twin.place}, and never loads"
            return slot
        if line.problem:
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
    places = [
        place
        for place, line in enumerate(rules.lines)
        if line.command.verb == "delete" or line.command.clears is not None
    ]
    return max(places, default=0)


def _pinned_from_the_start(rules: RuleSet) -> dict[Line, str]:
    """Deletions and fatal duplicates go by a rule's exact form."""
    early = rules.lines[: last_deletion(rules)]
    pinned = {line: "a later line deletes rules" for line in early if line.command.rule}
    for line in rules.lines:
        if line.duplicate_of and (not line.tolerated or line.command.turns):
            pinned[line.duplicate_of] = f"{line.place} repeats it"
    for pair in lookalikes([line for line in rules.lines if line.command.verb == "add"]):
        pinned |= dict.fromkeys(pair, "on some hosts, another line is the same rule")
    return pinned


def _unloadable(slots: list[Slot]) -> list[Slot]:
    """The rewritten rules that the kernel would take for duplicates, on this host or another."""
    written = {
        replace(slot.line, command=replace(slot.line.command, rule=rule)): slot
        for slot in slots
        if (rule := slot.rule or slot.line.command.rule) and slot.fate not in ("dropped", "merged")
    }
    counts = Counter(line.rule for line in written)
    alike = {line for pair in lookalikes(list(written)) for line in pair}
    return [
        slot
        for line, slot in written.items()
        if slot.fate == "rewritten" and (counts[line.rule] > 1 or line in alike)
    ]


def rewrite(rules: RuleSet) -> list[Slot]:
    """A slot for each line. Where a result would not load, its line is pinned and we start over."""
    pinned = _pinned_from_the_start(rules)
    while True:
        rewriter = _Rewriter(rules, pinned)
        slots = [rewriter.take(line) for line in rules.lines]
        faulty = _unloadable(slots)
        if not faulty:
            return slots
        for slot in faulty:
            pinned[slot.line] = "rewritten, it would not load"
