"""Do two rule sets log the same events with the same keys?

The kernel takes the first match on the exit list, and then lets a file watch of higher priority
overrule it. So two sets agree on a call if their exit lists agree, their watches are the same, and
each watch is outranked in the same events. `verify` checks that in four steps:

1. Group the syscalls that meet the same rules, so that one call can stand for each group.
2. Find the disputes for that call: the events that the two sets might treat differently.
3. If there are any, look for a witness, which is one plain event that they do treat differently.
   With a witness the sets are different. With a dispute and no witness, the answer is unknown.
4. Compare the other lists and the settings, as text.

For example, these two rules can both match a chmod by root, so their order matters. The dispute is
"uid is 0", and the witness is the usual event, whose uid is 0:

>>> from auditlens.analysis.rules.host import RuleHost
>>> from auditlens.analysis.rules.ruleset import parse_rules
>>> by_root = "-a always,exit -F arch=b64 -S chmod -F uid=0 -k root\\n"
>>> by_anyone = "-a always,exit -F arch=b64 -S chmod -k anyone\\n"
>>> old = parse_rules(by_root + by_anyone, RuleHost())
>>> new = parse_rules(by_anyone + by_root, RuleHost())
>>> (found,) = verify(old, new).differences
>>> found.call.label("x86_64"), found.old.key, found.new.key
('chmod', 'root', 'anyone')
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

from auditlens.analysis.rules import calls
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.disputes import Dispute, DisputeFinder
from auditlens.analysis.rules.model import ALL_SYSCALLS
from auditlens.analysis.rules.ruleset import Line, RuleSet
from auditlens.analysis.rules.solver import Undecided, example
from auditlens.analysis.rules.steps import (
    Step,
    are_the_same,
    lines_by_call,
    outcome,
    steps_at,
    walked,
    watches,
)
from auditlens.analysis.rules.verdict import Difference, Verification

MOST_DIFFERENCES = 5
_NAMES_LISTED = 8
_OTHER_LISTS = ("task", "user", "exclude", "filesystem", "io_uring")

LinesByCall = Mapping[Call, Sequence[Line]]


def _calls_to_check(old: RuleSet, new: RuleSet) -> int:
    """Every call that has a name, and any other number that a rule gives."""
    machine = old.host.machine
    bits = calls.known_calls(machine)
    for rule in (*old.rules, *new.rules):
        if rule.mask != ALL_SYSCALLS:
            bits |= calls.covered(rule, machine)
    return bits


def _group_calls(old: LinesByCall, new: LinesByCall, machine: str) -> list[list[Call]]:
    """Step 1. A group's first call is the one that makes the most natural witness."""
    # `conditions_at` has a case of its own for each of these, so each stays alone.
    special = calls.named(" ".join([*calls.OPEN_FLAGS, "socketcall exit exit_group"]), machine)
    nameless = calls.named(calls.NAMELESS, machine)
    on_files = calls.named(calls.NAME_A_FILE, machine)

    def native_calls_on_files_first(call: Call) -> tuple[bool, bool, int]:
        return call.compat, not call.bit & on_files, call.number

    groups: dict[Hashable, list[Call]] = {}
    for call in sorted(old, key=native_calls_on_files_first):
        kind = call.bit & special, bool(call.bit & nameless)
        groups.setdefault((kind, tuple(old[call]), tuple(new[call])), []).append(call)
    return list(groups.values())


class _CallComparison:
    """The two sets, as one call meets them."""

    def __init__(
        self, call: Call, old: list[Step], new: list[Step], machine: str, finder: DisputeFinder
    ) -> None:
        self._call, self._old, self._new = call, old, new
        self._machine, self._finder = machine, finder
        # Such a watch takes its key from the exit list's match, even if that is a `never` rule.
        self._has_keyless_watch = any(step.logs and not step.key for step in watches(old + new))

    def _logging(self, step: Step) -> Hashable:
        key_matters = step.logs or self._has_keyless_watch
        return step.logs, step.key if key_matters else None

    def is_disputed(self) -> bool:
        """Step 2."""
        old, new = self._old, self._new
        if any(self._finder.first_matches(walked(old), walked(new), self._logging)):
            return True
        if not are_the_same(watches(old), watches(new)):
            return True
        return any(self._finder.outranked_watches(old, new))

    def _witness_of(self, dispute: Dispute) -> Difference | None:
        event = example(dispute.required, dispute.forbidden)
        if event is None:
            return None
        if event.get("file") and not self._call.bit & calls.named(calls.NAME_A_FILE, self._machine):
            return None
        found = Difference(self._call, event, outcome(self._old, event), outcome(self._new, event))
        return None if found.old.logs_as(found.new) else found

    def witness(self) -> Difference | None:
        """Step 3. The exit lists alone get a second try, since a watch may inherit their keys."""
        old, new = self._old, self._new
        for first, second in ((old, new), (walked(old), walked(new))):
            for dispute in self._finder.first_matches(first, second, self._logging):
                if found := self._witness_of(dispute):
                    return found
        return None

    def silences_differently(self) -> bool:
        """`never`, unlike no match, also drops the records that go with the kernel's own events."""

        def is_never_rule(step: Step) -> bool:
            return step.line is not None and not step.logs

        if all(step.logs for step in self._old + self._new):
            return False
        return any(self._finder.first_matches(self._old, self._new, is_never_rule))


def _listed(some_calls: Sequence[Call], machine: str) -> str:
    text = ", ".join(call.label(machine) for call in some_calls[:_NAMES_LISTED])
    more = len(some_calls) - _NAMES_LISTED
    return f"{text} and {more} more" if more > 0 else text


def _add_if_new(found: Difference, differences: list[Difference]) -> None:
    """One witness is enough for each pair of rules."""
    if all((known.old, known.new) != (found.old, found.new) for known in differences):
        differences.append(found)


def _compare_exit_rules(old: RuleSet, new: RuleSet, result: Verification) -> None:
    machine, among = old.host.machine, _calls_to_check(old, new)
    old_lines, new_lines = lines_by_call(old, among), lines_by_call(new, among)
    finder = DisputeFinder()
    unproven: list[Call] = []
    silenced: list[Call] = []
    for group in _group_calls(old_lines, new_lines, machine):
        if len(result.differences) >= MOST_DIFFERENCES:
            break
        call = group[0]
        old_steps = steps_at(old_lines[call], call, machine)
        new_steps = steps_at(new_lines[call], call, machine)
        if are_the_same(old_steps, new_steps):
            continue
        comparison = _CallComparison(call, old_steps, new_steps, machine, finder)
        try:
            if comparison.is_disputed():
                if found := comparison.witness():
                    _add_if_new(found, result.differences)
                unproven += group
            elif comparison.silences_differently():
                silenced += group
        except Undecided:
            unproven += group
    if unproven and not result.differences:
        names = _listed(unproven, machine)
        result.doubts.append(f"no differing event was found, and none was ruled out, for {names}")
    if silenced:
        result.caveats.append(
            f"Only one has a `never` rule for {_listed(sorted(silenced), machine)}. It drops the "
            "SYSCALL record that goes with an event of the kernel's own, such as an AVC denial, in "
            "those calls."
        )


def _other_list(rules: RuleSet, name: str) -> list[object]:
    """io_uring rules are not modelled, so their words stand for them."""
    lines = [line for line in rules.loaded if line.rule.list == name]
    return [line.text.split() if name == "io_uring" else line.rule for line in lines]


def _logs_signal_targets(rules: RuleSet) -> bool:
    return any(calls.enables_signal_records(rule, rules.host.machine) for rule in rules.rules)


def _compare_the_rest(old: RuleSet, new: RuleSet, result: Verification) -> None:
    """Step 4."""
    for name in _OTHER_LISTS:
        if _other_list(old, name) != _other_list(new, name):
            result.doubts.append(
                f"the {name} lists differ, and only exit rules are compared by meaning"
            )
    for option in sorted((old.settings.keys() | new.settings.keys()) - {"-i", "-c"}):
        if old.settings.get(option) != new.settings.get(option):
            result.caveats.append(f"The two set {option} differently.")
    if _logs_signal_targets(old) != _logs_signal_targets(new):
        result.caveats.append(
            "Only one covers a kill call, so only it logs signals' targets (OBJ_PID)."
        )


def verify(old: RuleSet, new: RuleSet) -> Verification:
    result = Verification()
    _compare_exit_rules(old, new, result)
    _compare_the_rest(old, new, result)
    return result
