"""What is wrong with a rule file, and what in it is slow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from auditlens.analysis.geometry import Geometry
from auditlens.analysis.room import usual_room
from auditlens.analysis.rules import auditctl, calls
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.command import read_command
from auditlens.analysis.rules.conditions import needs_file
from auditlens.analysis.rules.cost import ListCost
from auditlens.analysis.rules.diagnostic import WARNINGS, Diagnostic, at, in_file
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.line import Line
from auditlens.analysis.rules.lint_floods import floods
from auditlens.analysis.rules.lint_loading import loading_faults
from auditlens.analysis.rules.lint_silence import silences
from auditlens.analysis.rules.model import ALL_SYSCALLS
from auditlens.analysis.rules.ruleset import RuleSet
from auditlens.analysis.rules.text import format_rule

USUAL_CAPACITY = Geometry().capacity()
_ADD_A_GUARD = "`rules optimize --drop-in` spares the busiest calls"


def _slow_rule(line: Line, machine: str) -> Iterator[Diagnostic]:
    rule = line.rule
    if rule.mask == ALL_SYSCALLS:
        guard_helps = rule.action == "never" or rule.field("perm") or needs_file(line.conditions)
        if rule.action == "always" or rule.fields:
            fix = _ADD_A_GUARD if guard_helps else "give it -S, if you can"
            yield at(line, "every-syscall", f"evaluated on every syscall; {fix}")
        return
    is_32_bit_only = not calls.covered(rule, machine) & ALL_SYSCALLS
    busy_native_calls = calls.named(calls.BUSY, machine) & ALL_SYSCALLS
    if is_32_bit_only and (taxed := calls.calls_in(rule.mask & busy_native_calls)):
        pairs = (f"{c.name(machine)} (as {Call(c.number, True).name(machine)})" for c in taxed)
        message = f"this 32-bit rule is also evaluated on 64-bit {', '.join(pairs)}"
        yield at(line, "abi-collision", message)


def _slowness(
    lines: Sequence[Line], machine: str, capacity: int, room: int
) -> Iterator[Diagnostic]:
    walked = [line for line in lines if line.rule.on_exit_list]
    for line in walked:
        yield from _slow_rule(line, machine)
    length = f"the exit list has {len(walked):,} entries"
    if len(walked) > capacity:
        message = f"{length}, and from here on the L1d has no room (it holds {capacity})"
        yield at(walked[capacity], "over-capacity", f"{message}; {_ADD_A_GUARD}")
    elif len(walked) > room:
        message = f"{length}, and beside a syscall's own lines the L1d has room for {room}"
        yield at(walked[room], "crowded", f"{message}, so every layout is crowded; {_ADD_A_GUARD}")


def _is_io_uring(text: str) -> bool:
    rule = read_command(text, RuleHost(auditctl=auditctl.NEWEST)).rule
    return rule is not None and rule.list == "io_uring"


def _drift(rules: RuleSet, loaded: Sequence[str]) -> Iterator[Diagnostic]:
    lines = [line for line in rules.loaded if line.rule.list != "io_uring"]
    expected = [format_rule(line.rule, rules.host.machine) for line in lines]
    actual = [text for text in loaded if not _is_io_uring(text)]
    missing, extra = Counter(expected) - Counter(actual), Counter(actual) - Counter(expected)
    for line, text in zip(lines, expected):
        if text in missing:
            yield at(line, "not-loaded", "the kernel does not have this rule")
    for text in extra:
        yield in_file(rules.name, None, "not-in-files", f"the kernel also has: {text}")
    if not missing and not extra and expected != actual:
        line = next(line for line, a, b in zip(lines, expected, actual) if a != b)
        yield at(line, "other-order", "from here on, the kernel has these rules in another order")


def lint(
    rules: RuleSet,
    capacity: int = USUAL_CAPACITY,
    loaded: Sequence[str] | None = None,
    room: int | None = None,
) -> list[Diagnostic]:
    """Errors come first. `loaded` has the kernel's rules as `format_rule` prints them."""
    # Unread lines are judged too, so that one run shows all that needs fixing.
    unread = [line for line in rules.unread if line.command.verb == "add" and not line.problem]
    lines = [line for line in (*rules.loaded, *unread) if line.rule.list == "exit"]
    found = [*loading_faults(rules), *silences(rules, lines)]
    cost = ListCost(rules.rules, rules.host.machine)
    if not cost.hidden:
        found += floods(rules, lines)
    # Behind a guard the busiest calls meet none of this, and no safe edit would clear the warnings.
    if not (cost.hidden or cost.guarded):
        room = usual_room(Geometry()) if room is None else room
        found += _slowness(lines, rules.host.machine, capacity, room)
    if loaded is not None:
        found += _drift(rules, loaded)
    files = {file: position for position, file in enumerate(rules.files)}

    def gravest_first(f: Diagnostic) -> tuple[int, int, int]:
        gravity = WARNINGS.index(f.code) if f.code in WARNINGS else -1
        return gravity, files.get(f.file, len(files)), f.line or 0

    return sorted(found, key=gravest_first)
