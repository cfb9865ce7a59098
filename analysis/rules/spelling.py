"""Writing an exit rule so that every auditctl loads exactly that rule."""

from __future__ import annotations

from collections.abc import Mapping

from auditlens.analysis.rules import auditctl, calls
from auditlens.analysis.rules.command import escape
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.model import ALL_SYSCALLS, Field, Rule, syscalls_in
from auditlens.analysis.rules.text import format_field, rule_abi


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


def spell(rule: Rule, host: RuleHost, spelling: Mapping[Field, str]) -> str:
    """Fields keep their `spelling`, and so the names of users."""
    words, pending = [f"-a {rule.action},exit"], _syscall_options(rule, host)
    fields = [field for field in rule.fields if field.name != "key"]
    last_arch = max((n for n, field in enumerate(fields) if field.name == "arch"), default=-1)
    for position, field in enumerate(fields):
        option = spelling.get(field) or format_field(field)
        # After -S or arch, newer releases widen the syscalls for `-F perm=`, but not for -p.
        if field.name == "perm" and position:
            option = f"-p {format_field(field).partition('=')[2]}"
        if position > last_arch and (position or field.name != "perm"):
            words, pending = words + pending, []
        words.append(option)
    return " ".join([*words, *pending, *(f"-k {escape(key)}" for key in rule.keys)])
