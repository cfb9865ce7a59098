"""The rule that `--fast` puts first: a `never` for busy calls, which ends their walk at once."""

from __future__ import annotations

from dataclasses import replace

from auditlens.analysis import syscalls
from auditlens.analysis.rules import calls
from auditlens.analysis.rules.conditions import conditions, needs_file
from auditlens.analysis.rules.cost import Rates
from auditlens.analysis.rules.model import ALL_SYSCALLS, Field, Rule
from auditlens.analysis.rules.ruleset import Line, RuleSet

FAST_GIVES_UP = (
    "The leading `never` rule covers busy syscalls that no rule can match. It gives up the "
    "SYSCALL record that goes with an event of the kernel's own, such as an AVC denial, in those "
    "calls. It also hides them from any rule that is added after it."
)
_BUSY_SHARE = 0.001  # of a profile's calls
# Records of io_uring operations, and of these calls' own making, must stay whole.
_NEVER_GUARDED = f"io_uring_enter bpf exit exit_group {calls.SIGNALS}"


def _busy_calls(rates: Rates, machine: str) -> int:
    """The native calls that are usually busy, and those that were in the profile."""
    busy = calls.named(calls.NAMELESS, machine)
    least = _BUSY_SHARE * sum(rates.values())
    for call, per_s in rates.items():
        if per_s >= least:
            busy |= call.bit
    return busy & ALL_SYSCALLS


def _calls_it_may_log(line: Line, machine: str) -> int:
    rule = line.command.rule
    if not rule or (rule.list, rule.action) != ("exit", "always"):
        return 0
    if line.command.doubt and rule.field("perm"):  # another auditctl may give it more syscalls
        reach = calls.reach(replace(rule, mask=ALL_SYSCALLS), machine)
    else:
        reach = calls.reach(rule, machine)
    if rule.mask == ALL_SYSCALLS and needs_file(conditions(rule)):
        reach &= ~calls.named(calls.NAMELESS, machine)
    return reach


def guard(rules: RuleSet, rates: Rates) -> Rule | None:
    """It covers the busy native calls that no rule can log, whichever lines load."""
    machine = rules.host.machine
    guarded = _busy_calls(rates, machine) & ~calls.named(_NEVER_GUARDED, machine)
    for line in rules.lines:
        guarded &= ~_calls_it_may_log(line, machine)
    if not guarded or not any(rule.on_exit_list for rule in rules.rules):
        return None
    never = Rule("exit", "never", guarded, (Field("arch", "=", syscalls.ABI_CODES[machine]),))
    is_there_already = any(line.command.rule == never for line in rules.lines)
    return None if is_there_already else never
