"""Rules that are likely to flood the log, and settings under which a flood halts the host."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from auditlens.analysis.rules import calls, values
from auditlens.analysis.rules.conditions import FIRST_ERROR
from auditlens.analysis.rules.diagnostic import Diagnostic, at, at_setting
from auditlens.analysis.rules.line import Line
from auditlens.analysis.rules.model import PERMISSIONS, Field
from auditlens.analysis.rules.ruleset import RuleSet

SAFE_BACKLOG = 8192  # what distributions and hardening guides set
_KERNELS_OWN_BACKLOG = 64
_NAMES_LISTED = 4
_READ, _WRITE = PERMISSIONS["r"], PERMISSIONS["w"]
# What a busy host does all the time under each of these.
_BUSY_PLACES = {
    **dict.fromkeys(("/etc", "/usr/lib", "/usr/lib64", "/usr/share", "/lib", "/lib64"), _READ),
    **dict.fromkeys(("/proc", "/sys", "/dev", "/home", "/tmp", "/var/www"), _READ),
    **{
        f"/var/lib/{name}": _READ | _WRITE
        for name in (
            "containerd",
            "containers",
            "docker",
            "kubelet",
            "mysql",
            "pgsql",
            "postgresql",
        )
    },
    "/run/containerd": _READ | _WRITE,
}


def _narrows(condition: Field) -> bool:
    """Most calls succeed, and logged-in users run as much as anyone."""
    is_success = condition == Field("exit", "<", FIRST_ERROR)
    is_any_login = condition.name == "auid" and condition.op != "="
    return not (is_success or is_any_login or condition.name == "perm")


def _flood(line: Line, machine: str) -> str | None:
    busy = calls.reach(line.rule, machine) & calls.named(calls.BUSY, machine)
    narrowing = list(filter(_narrows, line.conditions))
    if line.rule.action != "always" or not busy or len(narrowing) > 1:
        return None
    if not narrowing:
        return f"it logs nearly every call of {calls.listed(busy, machine, _NAMES_LISTED)}"
    (condition,), perm = narrowing, line.rule.field("perm")
    if condition.name not in ("dir", "watch") or not busy & ~calls.named(calls.NAMELESS, machine):
        return None
    watched = int(perm.value) if perm else _READ | _WRITE
    for place, access in _BUSY_PLACES.items():
        verb = "opened" if watched & _READ else "changed"
        if watched & access and PurePosixPath(place).is_relative_to(str(condition.value)):
            return (
                f"it logs each file that is {verb} under {place}, which can be thousands a second"
            )
    return None


def _ways_to_lose_a_record(rules: RuleSet, floods: Sequence[Diagnostic]) -> Iterator[str]:
    numbers = {option: values.integer(value) for option, value in rules.settings.items()}
    backlog = numbers.get("-b", _KERNELS_OWN_BACKLOG if rules.clears_first else None)
    if backlog and backlog < SAFE_BACKLOG:
        yield f"a backlog of {backlog:,} fills in a moment (set -b {SAFE_BACKLOG} or more)"
    if rate := numbers.get("-r"):
        yield f"every record past {rate:,} a second is lost (remove -r)"
    if numbers.get("--backlog_wait_time") == 0:
        yield "with --backlog_wait_time 0, a full backlog loses records at once"
    if floods:
        yield f"{floods[0].file}:{floods[0].line} can flood"


def floods(rules: RuleSet, exit_lines: Sequence[Line]) -> Iterator[Diagnostic]:
    reasons = ((line, _flood(line, rules.host.machine)) for line in exit_lines)
    found = [at(line, "flood", reason) for line, reason in reasons if reason]
    yield from found
    if rules.settings.get("-f") == "2" and (ways := list(_ways_to_lose_a_record(rules, found))):
        message = f"under -f 2 one lost record panics the kernel, and {'; '.join(ways)}"
        yield at_setting(rules, "-f", "panic-risk", message)
