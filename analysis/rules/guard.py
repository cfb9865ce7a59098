"""The guard: leading `never` rules for busy calls that no rule can match, which end their walk.

The exact guard covers only calls in which the kernel raises no event of its own, so the log stays
the same. The fast one adds reads, writes and the like.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from auditlens.analysis import syscalls
from auditlens.analysis.rules import calls
from auditlens.analysis.rules.call_names import safe_name
from auditlens.analysis.rules.command import read_command
from auditlens.analysis.rules.conditions import needs_file
from auditlens.analysis.rules.cost import Rates
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.line import Line
from auditlens.analysis.rules.model import ALL_SYSCALLS, UNSET, Rule
from auditlens.analysis.rules.ruleset import RuleSet
from auditlens.analysis.rules.spelling import WIDEST_LINE, call_word

_BUSY_SHARE = 0.001  # of a profile's calls
# Records of io_uring operations, and of these calls' own making, must stay whole.
_NEVER_GUARDED = f"io_uring_enter bpf exit exit_group {calls.SIGNALS}"
# A write to loginuid raises LOGIN, so writes are guarded only where the result rules that out:
# one that is too long for a uid, and one that leaves the login uid unset but is too short to have
# unset it.
_WRITES_WITHOUT_LOGIN = (
    f" -F exit>{calls.LONGEST_LOGIN_WRITE} -F success=1",
    f" -F exit<{len(str(UNSET))} -F auid=-1",
)


def is_guard(line: Line) -> bool:
    """Has it the shape of one? It need not have come from here."""
    rule = line.rule
    if (rule.list, rule.action) != ("exit", "never") or rule.mask == ALL_SYSCALLS:
        return False
    return not line.conditions or line.text.rstrip().endswith(_WRITES_WITHOUT_LOGIN)


def calls_it_may_log(line: Line, machine: str) -> int:
    rule = line.command.rule
    if not rule or (rule.list, rule.action) != ("exit", "always"):
        return 0
    if line.command.turns and rule.field("perm"):  # another auditctl may give it more syscalls
        rule = replace(rule, mask=ALL_SYSCALLS)
    reach = calls.reach(rule, machine)
    return reach & ~calls.named(calls.NAMELESS, machine) if needs_file(line.conditions) else reach


def _numbers(names: str, machine: str) -> list[int]:
    table = syscalls.numbers(machine)
    return [table[name] for name in names.split() if name in table]


def _busy_in(rates: Rates) -> list[int]:
    least = _BUSY_SHARE * sum(rates.values())
    busiest_first = sorted(rates, key=lambda call: -rates[call])
    return [call.number for call in busiest_first if rates[call] >= least and not call.compat]


def _is_portable(number: int, machine: str) -> bool:
    """Does every auditctl know the call by this name, on every architecture?"""
    name = safe_name(number, machine)
    for other in syscalls.COMPAT_ABI:
        table = syscalls.numbers(other)
        if name not in table or not safe_name(table[name], other):
            return False
    return True


def _line(numbers: Sequence[int], machine: str, conditions: str) -> str:
    """On another architecture, `b64` would refuse a foreign name, and misread a number."""
    arch = "b64" if all(_is_portable(number, machine) for number in numbers) else machine
    words = ",".join(call_word(number, machine) for number in numbers)
    return f"-a never,exit -F arch={arch} -S {words}{conditions}"


def _lines(numbers: Sequence[int], machine: str, conditions: str = "") -> Iterator[str]:
    taken: list[int] = []
    for number in numbers:
        if len(_line([*taken, number], machine, conditions)) > WIDEST_LINE:
            yield _line(taken, machine, conditions)
            taken = []
        taken.append(number)
    if taken:
        yield _line(taken, machine, conditions)


def guard_lines(rules: RuleSet, fast: bool, rates: Rates) -> list[str]:
    """They cover the busy native calls that no rule can log, whichever lines load.

    `rules` must be as the newest auditctl reads them. A line that they have already is left out,
    since it would fail as a duplicate.
    """
    machine = rules.host.machine
    ruled_out = calls.named(_NEVER_GUARDED, machine)
    for line in rules.lines:
        ruled_out |= calls_it_may_log(line, machine)
        if line.command.rule and line.may_be_hashed:  # `verify` cannot tell what outranking it does
            ruled_out |= calls.reach(line.rule, machine) & calls.named(calls.WRITES, machine)

    def free(numbers: Sequence[int]) -> list[int]:
        return [number for number in dict.fromkeys(numbers) if not ruled_out >> number & 1]

    quiet, writes = _numbers(calls.QUIET, machine), _numbers(calls.WRITES, machine)
    lines = list(_lines(free(quiet), machine))
    if fast:
        busy = [*_numbers(calls.NAMELESS, machine), *_busy_in(rates)]
        lines += _lines(free([n for n in busy if n not in quiet + writes]), machine)
        for conditions in _WRITES_WITHOUT_LOGIN:
            lines += _lines(free(writes), machine, conditions)
    present: set[Rule | None] = {line.command.rule for line in rules.lines}
    return [text for text in lines if read_command(text, rules.host).rule not in present]


def rules_in(guard: list[str], host: RuleHost) -> list[Rule]:
    return [rule for text in guard if (rule := read_command(text, host).rule)]


def left_unguarded(rules: RuleSet, fast: bool) -> list[str]:
    """Why the guard lacks one of the calls that it is meant for most of all."""
    machine, sentences = rules.host.machine, []
    for name in ("futex", "read", "write") if fast else ("futex",):
        bit = calls.named(name, machine) & ALL_SYSCALLS
        if line := next((n for n in rules.lines if calls_it_may_log(n, machine) & bit), None):
            sentences.append(f"The guard leaves out {name}, which {line.place} can match.")
    return sentences
