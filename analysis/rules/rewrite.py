"""Rewrites that make the exit list cheaper and log the same events with the same keys.

Lines are taken in order, and a rule only ever moves up, so a file that stops loading at some line
still stops there, with the same effect. File watches cost the walk nothing and are left alone.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field, replace

from auditlens.analysis import syscalls
from auditlens.analysis.rules import auditctl, calls
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.model import ALL_SYSCALLS, Field, Rule
from auditlens.analysis.rules.price import field_price
from auditlens.analysis.rules.ruleset import Line, RuleSet
from auditlens.analysis.rules.shadows import Shadows, is_dead
from auditlens.analysis.rules.solver import conditions, needs_file, possible
from auditlens.analysis.rules.spelling import spell

_FURTHEST_MOVE = 256  # rules; it keeps the time linear
_COSTLY = 1.5  # times the price of `uid`; below that, the author's order is as good a guess as ours


@dataclass(eq=False)
class Slot:
    """A line of the input, and what takes its place."""

    line: Line
    rule: Rule | None = None  # for exit rules that may be rewritten
    changes: list[str] = field(default_factory=list)
    absorbed: list[Line] = field(default_factory=list)
    into: Slot | None = None
    dropped: str | None = None  # why
    kept: str | None = None  # why nothing may touch or cross it

    @property
    def gone(self) -> bool:
        return bool(self.into or self.dropped)


def _cheapest_first(rule: Rule) -> tuple[Field, ...]:
    cheap = _COSTLY * field_price(Field("uid", "=", 0))

    def rank(item: Field) -> tuple[bool, int]:
        price = field_price(item)
        return item.name == "key", price if price >= cheap else 0

    return tuple(sorted(rule.fields, key=rank))


class _Pass:
    def __init__(self, rules: RuleSet, pinned: dict[Line, str]) -> None:
        self.host, self.machine, self.pinned = rules.host, rules.host.machine, pinned
        self.shadows = Shadows(rules.host)
        self.walk: list[Slot] = []  # the exit rules since the last line that nothing may cross
        self.receivers: dict[
            Hashable, int
        ] = {}  # by all but the syscalls, the latest place in `walk`
        self.counted = self.signals = False
        self.slots = [self._take(line) for line in rules.lines]

    def _reach(self, rule: Rule) -> int:
        return calls.reach(rule, self.machine, self.host.compat)

    def _may_cross(self, rule: Rule, other: Rule) -> bool:
        return (
            not self._reach(rule) & self._reach(other)
            or (not other.hashed and (rule.action, rule.keys) == (other.action, other.keys))
            or not possible(conditions(rule) | conditions(other))
        )

    def _merge(self, slot: Slot, rule: Rule) -> bool:
        same = rule.action, frozenset(rule.fields)
        position = self.receivers.get(same)
        if position is not None and len(self.walk) - position <= _FURTHEST_MOVE:
            receiver, *between = self.walk[position:]
            if receiver.rule and all(self._may_cross(rule, s.rule or s.line.rule) for s in between):
                receiver.rule, slot.into = (
                    replace(receiver.rule, mask=receiver.rule.mask | rule.mask),
                    receiver,
                )
                receiver.absorbed.append(slot.line)
                return True
        self.receivers[same] = len(self.walk)
        return False

    def _rewrite(self, slot: Slot) -> None:
        rule = slot.line.rule
        # The first rule turns syscall auditing on, and the first on `kill` turns OBJ_PID on.
        signals = (
            0
            if self.signals
            else calls.covered(rule, self.machine) & calls.named(calls.SIGNALS, self.machine)
        )
        if self.counted and not signals:
            if is_dead(rule, self.host):
                slot.dropped = "no event can match it"
            elif hiding := self.shadows.hiding(rule):
                slot.dropped = (
                    f"{', '.join(line.place for line in hiding[:3])} always matches first"
                )
        if slot.dropped:
            return
        if rule.mask == ALL_SYSCALLS and rule.field("perm") and self._reach(rule):
            rule = replace(rule, mask=calls.as_mask(self._reach(rule) | signals & -signals))
            slot.changes.append("lists its syscalls")
        if (fields := _cheapest_first(rule)) != rule.fields:
            rule = replace(rule, fields=fields)
            slot.changes.append("tests cheap fields first")
        if not self._merge(slot, rule):
            slot.rule = rule

    def _take(self, line: Line) -> Slot:
        slot, command = Slot(line), line.command
        slot.kept = self.pinned.get(line) or command.doubt
        if line.duplicate_of and line.tolerated and not slot.kept:
            slot.dropped = f"it repeats {line.duplicate_of.place}, and never loads"
            return slot
        if command.problem:
            slot.kept = f"it does not load: {line.complaint}"
        elif command.verb == "prepend":
            slot.kept = "-A puts it at the head of the list"
        if slot.kept:
            self.walk, self.receivers = [], {}
        elif command.verb == "add":
            if line.rule.on_exit_list and sum(f.name == "perm" for f in line.rule.fields) < 2:
                self._rewrite(slot)
            if line.rule.list == "exit" and not slot.dropped:
                self.shadows.add(line)
                self.walk += [] if slot.into else [slot]
            if not slot.dropped:
                self.counted |= line.rule.list in ("exit", "task")
                self.signals |= calls.enables_signal_records(line.rule, self.machine)
        return slot


def _pinned_from_the_start(rules: RuleSet) -> dict[Line, str]:
    """Deletions and fatal duplicates go by a rule's exact form."""
    deletions = [
        n for n, line in enumerate(rules.lines) if line.command.verb in ("clear", "delete")
    ]
    early = rules.lines[: max(deletions, default=0)]
    pinned = {line: "a later line deletes rules" for line in early if line.command.rule}
    for line in rules.lines:
        if line.duplicate_of and (not line.tolerated or line.command.doubt):
            pinned[line.duplicate_of] = f"{line.place} repeats it"
    return pinned


def _unloadable(slots: list[Slot], rules: RuleSet) -> list[Slot]:
    """The rewritten rules that the kernel would take for duplicates, or that outgrow a line."""
    same: dict[Rule, list[Slot]] = {}
    for slot in slots:
        if not slot.gone and (rule := slot.rule or slot.line.command.rule):
            same.setdefault(rule, []).append(slot)
    return [
        slot
        for rule, group in same.items()
        for slot in group
        if (slot.changes or slot.absorbed)
        and (
            len(group) > 1
            or len(spell(rule, rules.host, slot.line.command.spelling).encode(errors="replace"))
            > auditctl.LONGEST_LINE
        )
    ]


def rewrite(rules: RuleSet) -> list[Slot]:
    pinned = _pinned_from_the_start(rules)
    while True:
        slots = _Pass(rules, pinned).slots
        if not (faulty := _unloadable(slots, rules)):
            return slots
        pinned.update((slot.line, "rewritten, it would not load") for slot in faulty)


def guard(rules: RuleSet, hot: Collection[Call] = ()) -> Rule | None:
    """A `never` rule for the busy native calls that no rule can log, whichever lines load."""
    machine = rules.host.machine
    nameless = calls.named(calls.NAMELESS, machine)
    free = (nameless | sum({call.bit for call in hot})) & ALL_SYSCALLS
    # Records of io_uring operations, and of these calls' own making, must stay whole.
    free &= ~calls.named(f"io_uring_enter bpf exit exit_group {calls.SIGNALS}", machine)
    for line in rules.lines:
        if (rule := line.command.rule) and (rule.list, rule.action) == ("exit", "always"):
            spared = nameless if rule.mask == ALL_SYSCALLS and needs_file(conditions(rule)) else 0
            free &= (
                ~calls.reach(
                    replace(rule, mask=ALL_SYSCALLS)
                    if line.command.doubt and rule.field("perm")
                    else rule,
                    machine,
                )
                | spared
            )
    if not free or not any(rule.on_exit_list for rule in rules.rules):
        return None
    native = Rule("exit", "never", free, (Field("arch", "=", syscalls.ABI_CODES[machine]),))
    return None if any(line.command.rule == native for line in rules.lines) else native
