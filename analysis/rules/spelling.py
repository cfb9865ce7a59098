"""Writing an exit rule so that every auditctl loads exactly that rule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from auditlens.analysis.rules import auditctl, calls
from auditlens.analysis.rules.command import escape
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.model import ALL_SYSCALLS, Field, Rule, syscalls_in
from auditlens.analysis.rules.text import format_field, permission_letters, rule_abi


def _syscall_options(rule: Rule, host: RuleHost) -> list[str]:
    if rule.mask == ALL_SYSCALLS:
        return ["-S all"]
    version = min(host.auditctl or auditctl.OLDEST, auditctl.OLDEST)
    table = auditctl.syscall_names(rule_abi(rule, host.machine), version)
    # A rule with no arch serves both ABIs. Numbers that are there for 32-bit calls go first, which
    # also stops auditctl from warning of a mismatch.
    foreign = 0 if rule.field("arch") else rule.mask & ~calls.reach(rule, host.machine)
    lists = (
        map(str, syscalls_in(foreign)),
        (table.get(number, str(number)) for number in syscalls_in(rule.mask & ~foreign)),
    )
    return [f"-S {text}" for text in map(",".join, lists) if text]


def _place_of_syscalls(fields: Sequence[Field]) -> int:
    """-S goes first, except that it must follow every `arch`, and a leading `-F perm=`."""
    place = 1 if fields and fields[0].name == "perm" else 0
    for position, field in enumerate(fields):
        if field.name == "arch":
            place = position + 1
    return place


def spell(rule: Rule, host: RuleHost, spelling: Mapping[Field, str]) -> str:
    """Fields keep their `spelling`, and so the names of users."""
    fields = [field for field in rule.fields if field.name != "key"]
    options = [spelling.get(field) or format_field(field) for field in fields]
    for position, field in enumerate(fields):
        # After -S or arch, newer releases widen the syscalls for `-F perm=`, but not for -p.
        if field.name == "perm" and position > 0:
            options[position] = f"-p {permission_letters(int(field.value))}"
    place = _place_of_syscalls(fields)
    options[place:place] = _syscall_options(rule, host)
    keys = [f"-k {escape(key)}" for key in rule.keys]
    return " ".join([f"-a {rule.action},exit", *options, *keys])
