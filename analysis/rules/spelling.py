"""Writing an exit rule so that every auditctl loads exactly that rule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from auditlens.analysis import syscalls
from auditlens.analysis.rules.call_names import safe_name
from auditlens.analysis.rules.model import ALL_SYSCALLS, Field, Rule, syscalls_in
from auditlens.analysis.rules.text import escape, format_field, permission_letters, rule_abi

WIDEST_LINE = 160  # characters; a reviewer can still read it


def call_word(number: int, abi: str) -> str:
    """An old auditctl stops loading at a name that it lacks, and takes any number."""
    return safe_name(number, abi) or str(number)


def numbers_explained(rule: Rule, machine: str) -> str | None:
    """Such as "449 is futex_waitv", for the calls that `call_word` writes as numbers."""
    abi = rule_abi(rule, machine)
    unsafe = [
        n for n in syscalls_in(rule.mask) if n in syscalls.names(abi) and not safe_name(n, abi)
    ]
    if rule.mask == ALL_SYSCALLS or not unsafe:
        return None
    return ", ".join(f"{number} is {syscalls.name_of(number, abi)}" for number in unsafe)


def _place_of_syscalls(fields: Sequence[Field]) -> int:
    """-S goes first, except that it must follow every `arch`, and a leading `-F perm=`."""
    place = 1 if fields and fields[0].name == "perm" else 0
    for position, field in enumerate(fields):
        if field.name == "arch":
            place = position + 1
    return place


def spell(rule: Rule, machine: str, spelling: Mapping[Field, str]) -> str:
    """Fields keep their `spelling`, and so the names of users."""
    fields = [field for field in rule.fields if field.name != "key"]
    options = [spelling.get(field) or format_field(field) for field in fields]
    for position, field in enumerate(fields):
        # After -S or arch, newer releases widen the syscalls for `-F perm=`, but not for -p.
        # Auditbeat refuses -p here, so this is for the lab: no rule with `perm` is rewritten.
        if field.name == "perm" and position > 0:
            options[position] = f"-p {permission_letters(int(field.value))}"
    abi = rule_abi(rule, machine)
    words = (call_word(number, abi) for number in syscalls_in(rule.mask))
    names = "all" if rule.mask == ALL_SYSCALLS else ",".join(words)
    options.insert(_place_of_syscalls(fields), f"-S {names}")
    keys = [f"-k {escape(key)}" for key in rule.keys]
    return " ".join([f"-a {rule.action},exit", *options, *keys])
