"""Do two loaded rule sets log the same events with the same keys?

1. Group the syscalls that meet the same rules, so that one call can stand for each group.
2. Find a dispute for that call: some events that the two sets might treat differently.
3. If there is one, look for a witness, which is one plain event that they do treat differently.
   With a witness that rests on no guess the sets are different. Otherwise the answer is unknown.
4. Compare the other lists and the settings.

For example, these two rules can both match a chmod by root, so their order matters. The dispute is
"uid is 0", and the witness is the usual event, whose uid is 0:

>>> from auditlens.analysis.rules.host import RuleHost
>>> from auditlens.analysis.rules.ruleset import parse_rules
>>> by_root = "-a always,exit -F arch=b64 -S chmod -F uid=0 -k root\\n"
>>> by_anyone = "-a always,exit -F arch=b64 -S chmod -k anyone\\n"
>>> old = parse_rules(by_root + by_anyone, RuleHost())
>>> new = parse_rules(by_anyone + by_root, RuleHost())
>>> (found,) = compare(old, new, Work()).differences
>>> found.call.label("x86_64"), found.old.keys, found.new.keys
('chmod', ('root',), ('anyone',))
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import get_args

from auditlens.analysis.rules import calls, values
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.conditions import needs_file
from auditlens.analysis.rules.disputes import Dispute
from auditlens.analysis.rules.given_up import GivenUpRecords
from auditlens.analysis.rules.line import Line
from auditlens.analysis.rules.model import ALL_SYSCALLS, MASK_BITS, syscalls_in
from auditlens.analysis.rules.one_call import CallComparison
from auditlens.analysis.rules.ruleset import RuleSet
from auditlens.analysis.rules.steps import are_the_same, in_one_order, lines_by_call, steps_at
from auditlens.analysis.rules.verdict import ChangedSetting, Difference, Side, Verification
from auditlens.analysis.rules.work import Work

MOST_DIFFERENCES = 5
_NAMES_LISTED = 8
_WORK_PER_CALL, _WORK_PER_STEP = 20, 10
_OTHER_LISTS = ("task", "user", "exclude", "filesystem", "io_uring")
_NUMBERS = ("-e", "-f", "-b", "-r", "--backlog_wait_time")
_SETTINGS = (*_NUMBERS, "--loginuid-immutable", "-q")
_PLAIN_EXCLUDE_FIELD = re.compile(r"pid|uid|gid|auid|msgtype|exe")

LinesByCall = Mapping[Call, Sequence[Line]]


def _calls_to_check(old: RuleSet, new: RuleSet) -> int:
    """Every call that has a name, any other number that a rule gives, and one that neither has."""
    machine = old.host.machine
    bits = calls.known_calls(machine)
    for rule in (*old.rules, *new.rules):
        if rule.mask != ALL_SYSCALLS:
            bits |= calls.covered(rule, machine)
    unused = syscalls_in(ALL_SYSCALLS & ~calls.as_mask(bits))
    unnamed = max(unused, default=MASK_BITS - 1)
    return bits | Call(unnamed, False).bit | Call(unnamed, True).bit


def _group_calls(old: LinesByCall, new: LinesByCall, machine: str) -> list[list[Call]]:
    """Step 1. A group's first call is the one that makes the most natural witness."""
    # `conditions_at` has a case of its own for each of these, so each stays alone.
    special = calls.named(" ".join([*calls.OPEN_FLAGS, "socketcall exit exit_group"]), machine)
    special |= calls.in_some_classes(machine)
    nameless = calls.named(calls.NAMELESS, machine)
    on_files = calls.named(calls.NAME_A_FILE, machine)

    def native_calls_on_files_first(call: Call) -> tuple[bool, bool, int]:
        return call.compat, not call.bit & on_files, call.number

    groups: dict[Hashable, list[Call]] = {}
    for call in sorted(old, key=native_calls_on_files_first):
        kind = call.bit & special, bool(call.bit & nameless)
        groups.setdefault((kind, tuple(old[call]), tuple(new[call])), []).append(call)
    return list(groups.values())


def _add_if_new(found: Difference, differences: list[Difference]) -> None:
    """One witness is enough for each pair of rules."""
    is_new = all((known.old, known.new) != (found.old, found.new) for known in differences)
    if is_new and len(differences) < MOST_DIFFERENCES:
        differences.append(found)


def _why_unproven(comparison: CallComparison, dispute: Dispute, result: Verification) -> str | None:
    """Step 3. None if a witness shows that the two differ."""
    guesses = comparison.guesses_in(dispute, has_witness=False)
    for found, shown in comparison.witnesses():
        if not (rests_on := comparison.guesses_in(shown, has_witness=True)):
            _add_if_new(found, result.differences)
            return None
        _add_if_new(found, result.suspects)
        guesses = guesses or rests_on
    if guesses:
        return f"it depends on {' and on '.join(guesses[:2])}"
    places = " and ".join(step.line.place for step in dispute.between if step.line)
    if needs_file(dispute.required):
        return (
            "a call that names two files, or one file by two names, could be logged differently;"
            f" see {places}"
        )
    return f"no differing event was found, and none was ruled out; see {places}"


def _compare_exit_rules(old: RuleSet, new: RuleSet, work: Work, result: Verification) -> None:
    machine, among = old.host.machine, _calls_to_check(old, new)
    old_lines, new_lines = lines_by_call(old, among), lines_by_call(new, among)
    work.spend(sum(_WORK_PER_CALL + len(old_lines[call]) // 4 for call in old_lines))
    given_up = GivenUpRecords(machine)
    unproven: dict[str, int] = {}  # the calls, by the reason
    for group in _group_calls(old_lines, new_lines, machine):
        if len(result.differences) >= MOST_DIFFERENCES:
            return
        call, bits = group[0], sum(call.bit for call in group)
        work.spend(_WORK_PER_STEP * (len(old_lines[call]) + len(new_lines[call])))
        sides = [steps_at(lines[call], call, machine) for lines in (old_lines, new_lines)]
        if are_the_same(*sides):
            continue
        old_steps, new_steps = map(in_one_order, sides)
        comparison = CallComparison(call, old_steps, new_steps, machine, work)
        if dispute := comparison.first_dispute():
            if why := _why_unproven(comparison, dispute, result):
                unproven[why] = unproven.get(why, 0) | bits
        else:
            for side in get_args(Side):
                given_up.note(comparison, side, bits)
    if not result.differences:
        for why, bits in list(unproven.items())[:MOST_DIFFERENCES]:
            result.doubts.append(f"for {calls.listed(bits, machine, _NAMES_LISTED)}, {why}")
    given_up.report(old, new, result)


def _other_list(rules: RuleSet, name: str) -> object:
    lines = [line for line in rules.loaded if line.rule.list == name]
    if name == "io_uring":  # its rules are not modelled, so their words stand for them
        return [line.text.split() for line in lines]
    fields = [field for line in lines for field in line.rule.fields]
    if name == "exclude" and all(_PLAIN_EXCLUDE_FIELD.fullmatch(f.name) for f in fields):
        return {frozenset(line.rule.fields) for line in lines}  # any match excludes
    return [line.rule for line in lines]


def _setting(rules: RuleSet, option: str) -> str | None:
    value = rules.settings.get(option)
    return str(values.integer(value)) if value and option in _NUMBERS else value


def changed_settings(old: RuleSet, new: RuleSet) -> list[ChangedSetting]:
    both = (
        ChangedSetting(option, _setting(old, option), _setting(new, option)) for option in _SETTINGS
    )
    return [setting for setting in both if setting.old != setting.new]


def compare(
    old: RuleSet, new: RuleSet, work: Work, result: Verification | None = None
) -> Verification:
    """Raises OutOfWork at the limit. What was found by then is in `result`."""
    result = result or Verification()
    result.settings = changed_settings(old, new)
    for name in _OTHER_LISTS:
        if _other_list(old, name) != _other_list(new, name):
            result.doubts.append(
                f"the {name} lists differ, and only exit rules are compared by meaning"
            )
    _compare_exit_rules(old, new, work, result)
    return result
