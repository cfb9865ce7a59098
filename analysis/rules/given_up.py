"""The records that accompany the kernel's own events, and which of two rule sets drops them.

A denial by a security module, or a LOGIN, is logged whatever the rules say. The rules decide
whether the SYSCALL record, which says who did what, goes with it.
"""

from __future__ import annotations

from auditlens.analysis.rules import calls
from auditlens.analysis.rules.conditions import FIRST_ERROR
from auditlens.analysis.rules.model import UNSET, Field
from auditlens.analysis.rules.one_call import CallComparison
from auditlens.analysis.rules.ruleset import RuleSet
from auditlens.analysis.rules.verdict import GivenUp, Side, Verification

_NAMES_LISTED = 30
_SHORT = Field("exit", "<=", calls.LONGEST_LOGIN_WRITE)
# The writes that raise LOGIN: one that sets the login uid, one that unsets it, one that is refused.
_LOGINS = (
    frozenset([_SHORT, Field("auid", "!=", UNSET)]),
    frozenset([_SHORT, Field("exit", ">=", len(str(UNSET)))]),
    frozenset([Field("exit", ">=", FIRST_ERROR), Field("auid", "!=", UNSET)]),
)
# These record their target as kill does, although a rule on them does not turn that on.
_OTHER_SIGNALS = "rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal"


def _logs_signal_targets(rules: RuleSet) -> bool:
    return any(calls.enables_signal_records(rule, rules.host.machine) for rule in rules.rules)


def _audits_syscalls(rules: RuleSet) -> bool:
    return any(rule.list in ("exit", "task", "io_uring") for rule in rules.rules)


class GivenUpRecords:
    def __init__(self, machine: str) -> None:
        self._machine = machine
        self._silenced: dict[Side, int] = {"old": 0, "new": 0}
        self._logins: set[Side] = set()

    def note(self, comparison: CallComparison, side: Side, bits: int) -> None:
        """`bits` are the calls that the comparison stands for, which both sides log alike."""
        eventful = bits & ~calls.named(calls.QUIET, self._machine)
        if eventful and comparison.silences(side):
            self._silenced[side] |= eventful
            writes = bits & calls.named(calls.WRITES, self._machine)
            if writes and any(comparison.silences(side, login) for login in _LOGINS):
                self._logins.add(side)

    def _syscall_records(self, side: Side) -> GivenUp:
        bits, machine = self._silenced[side], self._machine
        kinds = "a LOGIN or an AVC denial" if side in self._logins else "an AVC denial"
        sentence = (
            f"Only the {side} set has a `never` rule for"
            f" {calls.listed(bits, machine, _NAMES_LISTED)}. In those calls, an event of the"
            f" kernel's own, such as {kinds}, loses its SYSCALL record."
        )
        names = tuple(call.label(machine) for call in calls.calls_in(bits))
        return GivenUp(side, "SYSCALL", names, sentence)

    def _signal_targets(self, side: Side, rules: RuleSet, result: Verification) -> None:
        sentence = f"the {side} set covers no kill call, so it logs no signal's target (OBJ_PID)"
        others = calls.named(_OTHER_SIGNALS, self._machine)
        logging = (rule for rule in rules.rules if rule.action == "always")
        if any(r.list == "task" or calls.reach(r, self._machine) & others for r in logging):
            result.doubts.append(f"{sentence}, even in events that its rules log")
        else:
            result.given_up.append(GivenUp(side, "OBJ_PID", (), f"Unlike the other, {sentence}."))

    def report(self, old: RuleSet, new: RuleSet, result: Verification) -> None:
        sides: dict[Side, RuleSet] = {"old": old, "new": new}
        for side, rules in sides.items():
            other = new if side == "old" else old
            if self._silenced[side]:
                result.given_up.append(self._syscall_records(side))
            if _logs_signal_targets(other) and not _logs_signal_targets(rules):
                self._signal_targets(side, rules, result)
        if _audits_syscalls(old) and not _audits_syscalls(new):
            sentence = (
                "The new set has no rule on syscalls at all. The kernel then collects nothing on"
                " them, so its own events, such as an AVC denial, can lose their other records."
            )
            result.given_up.append(GivenUp("new", "SYSCALL", (), sentence))
