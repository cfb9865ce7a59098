"""What is wrong with a rule file, and what in it is slow. docs/rules.md lists the codes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from auditlens.analysis.geometry import Geometry
from auditlens.analysis.room import usual_room
from auditlens.analysis.rules import auditctl, calls
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.command import ErrorCode, read_command
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.model import ALL_SYSCALLS
from auditlens.analysis.rules.ruleset import Line, RuleSet
from auditlens.analysis.rules.shadows import Shadows, is_dead
from auditlens.analysis.rules.text import format_rule

WarningCode = Literal[
    "shadowed",
    "dead",
    "every-syscall",
    "abi-collision",
    "over-capacity",
    "crowded",
    "not-loaded",
    "not-in-files",
    "other-order",
]
ERRORS, WARNINGS = get_args(ErrorCode), get_args(WarningCode)
USUAL_CAPACITY = Geometry().capacity()
_BUSY = f"{calls.NAMELESS} fstat mmap mprotect ioctl sendto sendmsg openat newfstatat"


@dataclass(frozen=True)
class Diagnostic:
    code: ErrorCode | WarningCode
    severity: Literal["error", "warning"]
    file: str
    line: int | None
    message: str


def _at(line: Line, code: ErrorCode | WarningCode, message: str) -> Diagnostic:
    return Diagnostic(
        code, "error" if code in ERRORS else "warning", line.file, line.number, message
    )


def _failures(rules: RuleSet) -> Iterator[Diagnostic]:
    if rules.crlf:
        yield Diagnostic(
            "line-ends",
            "error",
            rules.name,
            None,
            "lines end in CR or CR LF; `auditctl -R` takes the CR as part of the last word",
        )
    for line in rules.lines:
        if line.command.problem:
            code, message = line.command.problem
            if line is rules.stop:
                message += f"; loading stops here, and skips the {len(rules.unread)} lines after it"
            yield _at(line, code, message)


def _speed(line: Line, machine: str) -> Iterator[Diagnostic]:
    rule = line.rule
    if rule.mask == ALL_SYSCALLS:
        if rule.field("perm"):
            fix = "`rules optimize` lists its syscalls"
        else:
            fix = "give it -S, if you can"
        if rule.action == "always" or rule.fields:
            yield _at(line, "every-syscall", f"evaluated on every syscall; {fix}")
        return
    is_32_bit_only = not calls.covered(rule, machine) & ALL_SYSCALLS
    busy_native_calls = calls.named(_BUSY, machine) & ALL_SYSCALLS
    if is_32_bit_only and (taxed := calls.calls_in(rule.mask & busy_native_calls)):
        pairs = (f"{c.name(machine)} (as {Call(c.number, True).name(machine)})" for c in taxed)
        message = f"this 32-bit rule is also evaluated on 64-bit {', '.join(pairs)}"
        yield _at(line, "abi-collision", message)


def _exit_rules(rules: RuleSet, capacity: int, room: int) -> Iterator[Diagnostic]:
    shadows, walked = Shadows(rules.host, nested=True), 0
    # Unread lines are judged too, so that one run shows all that needs fixing.
    unread = [
        line for line in rules.unread if line.command.verb == "add" and not line.command.problem
    ]
    lines = [line for line in (*rules.loaded, *unread) if line.rule.list == "exit"]
    length = sum(line.rule.on_exit_list for line in lines)
    for line in lines:
        if is_dead(line.rule, rules.host):
            yield _at(line, "dead", "no event can meet all of its conditions")
        elif hiding := shadows.hiding(line.rule):
            places = ", ".join(other.place for other in hiding[:3])
            yield _at(line, "shadowed", f"all that it matches is matched first by {places}")
        shadows.add(line)
        if line.rule.on_exit_list:
            yield from _speed(line, rules.host.machine)
            if (walked := walked + 1) == capacity + 1:
                yield _at(
                    line,
                    "over-capacity",
                    f"the exit list has {length:,} entries, and from here on the L1d has no "
                    f"room (it holds {capacity})",
                )
            if walked == room + 1 and length <= capacity:
                yield _at(
                    line,
                    "crowded",
                    f"the exit list has {length:,} entries, and beside a syscall's own lines the"
                    f" L1d has room for {room}, so every layout is crowded",
                )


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
            yield _at(line, "not-loaded", "the kernel does not have this rule")
    for text in extra:
        yield Diagnostic(
            "not-in-files", "warning", rules.name, None, f"the kernel also has: {text}"
        )
    if not missing and not extra and expected != actual:
        line = next(line for line, a, b in zip(lines, expected, actual) if a != b)
        yield _at(line, "other-order", "from here on, the kernel has these rules in another order")


def lint(
    rules: RuleSet,
    capacity: int = USUAL_CAPACITY,
    loaded: Sequence[str] | None = None,
    room: int | None = None,
) -> list[Diagnostic]:
    """`loaded` has the kernel's rules as `format_rule` prints them."""
    if room is None:
        room = usual_room(Geometry())
    found = [
        *_failures(rules),
        *_exit_rules(rules, capacity, room),
        *(() if loaded is None else _drift(rules, loaded)),
    ]
    order = {file: position for position, file in enumerate(rules.files)}
    return sorted(found, key=lambda f: (order.get(f.file, len(order)), f.line or 0))
