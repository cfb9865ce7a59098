"""Rules as text, in auditctl's syntax."""

from __future__ import annotations

import errno

from auditlens.analysis import syscalls
from auditlens.analysis.rules.model import (
    ALL_SYSCALLS,
    ARGUMENTS,
    COMPARISONS,
    PERMISSIONS,
    UNSET,
    Field,
    Rule,
    syscalls_in,
)


def escape(text: str) -> str:
    return text.replace("\\", "\\\\").replace(" ", "\\ ")


def permission_letters(perm: int) -> str:
    return "".join(letter for letter, bit in PERMISSIONS.items() if perm & bit)


def _value(field: Field) -> str:
    name, _, value = field.concrete
    if isinstance(value, str):
        return escape(value)
    if name == "arch":
        return "b64" if value >> 31 else "b32"
    if name == "perm":
        return permission_letters(value)
    if name in ARGUMENTS:
        return f"0x{value:X}"
    if name == "exit" and value >> 31:
        return f"-{errno.errorcode.get((1 << 32) - value, (1 << 32) - value)}"
    return "-1" if value == UNSET and name in ("auid", "sessionid") else str(value)


def format_condition(field: Field) -> str:
    """Such as `exit=-EACCES`."""
    return f"{field.name}{field.op}{_value(field)}"


def format_field(field: Field) -> str:
    if field.name == "field_compare" and field.value in COMPARISONS:
        return "-C " + field.op.join(COMPARISONS[int(field.value)])
    return f"-F {format_condition(field)}"


def rule_abi(rule: Rule, machine: str) -> str:
    """The ABI whose names the rule's syscall numbers go by."""
    arch = rule.field("arch")
    return syscalls.ABI_NAMES.get(int(arch.value), machine) if arch else machine


def _is_watch(rule: Rule) -> bool:
    shape = [(field.name, field.op) for field in rule.fields if field.name != "key"]
    return (rule.list, rule.action, rule.mask) == ("exit", "always", ALL_SYSCALLS) and shape in (
        [("path", "="), ("perm", "=")],
        [("dir", "="), ("perm", "=")],
    )


def format_rule(rule: Rule, machine: str) -> str:
    """The rule as `auditctl -l` prints it, except that a `never` rule is never shown as -w."""
    keys = [_value(Field("key", "=", key)) for key in rule.keys]
    fields = [field for field in rule.fields if field.name != "key"]
    if _is_watch(rule):
        words = [f"-w {_value(fields[0])} -p {_value(fields[1])}", *(f"-k {key}" for key in keys)]
        return " ".join(words)
    words = [
        f"-a {rule.action},{rule.list}",
        *(format_field(f) for f in fields if f.name == "arch"),
    ]
    if rule.list in ("exit", "io_uring"):
        table = syscalls.names(rule_abi(rule, machine)) if rule.list == "exit" else {}
        calls = (table.get(number, str(number)) for number in syscalls_in(rule.mask))
        words.append("-S " + ("all" if rule.mask == ALL_SYSCALLS else ",".join(calls)))
    words += (format_field(field) for field in fields if field.name != "arch")
    return " ".join([*words, *(f"-F key={key}" for key in keys)])
