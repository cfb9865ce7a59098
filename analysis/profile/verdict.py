"""Which kind of audit problem a host has, the evidence, and the next step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from auditlens.analysis.profile.findings import findings
from auditlens.analysis.profile.schema import Measured, ProcessRow, Profile
from auditlens.analysis.rules.model import Rule
from auditlens.analysis.rules.text import format_rule
from auditlens.analysis.skew import Skew

NEGLIGIBLE_PERCENT = 1.0
NEGLIGIBLE_CORES = 0.005
ASLEEP_TASKS = 0.05  # tasks asleep on the backlog, on average
BUSY_DAEMON = 0.25  # cores for each sleeping task, up to one: auditd works, and cannot keep up
LARGE_PART = 1 / 3  # of audit's time


class _Judgement(NamedTuple):
    verdict: str
    summary: str
    evidence: list[str]
    next_step: str


def _percent(measured: Measured, *parts: str) -> float:
    return sum(share["percent"] for share in measured["parts"] if share["name"] in parts)


def _who(process: ProcessRow) -> str:
    return f"{process['comm']} ({process['pid'] or 'many short runs'})"


def _producers(measured: Measured) -> list[str]:
    evidence = []
    rule = max(
        measured["rules"],
        key=lambda r: 0 if r["rule"].startswith("-a never") else r["matches"] or 0,
        default=None,
    )
    if rule and rule["matches"]:
        evidence.append(
            f"Most events, {rule['matches_per_s']:,.0f} a second, come from: {rule['rule']}"
        )
    process = max(measured["processes"], key=lambda row: row["records"] or 0, default=None)
    if process and process["records"]:
        evidence.append(
            f"Most records, {process['records_per_s']:,.0f} a second, come from {_who(process)}."
        )
    return evidence


def _callers(measured: Measured) -> list[str]:
    evidence = [
        f"The busiest syscall is {row['name']}, at {row['per_s']:,.0f} a second."
        for row in measured["syscalls"][:1]
    ]
    return evidence + [
        f"The process that pays most is {_who(row)}." for row in measured["processes"][:1]
    ]


def _backlog(measured: Measured) -> _Judgement | None:
    backlog = measured["backlog"]
    sleepers = max((backlog["asleep_s"] or 0) / measured["duration_s"], len(backlog["asleep_now"]))
    if sleepers < ASLEEP_TASKS and not (backlog["lost"] and backlog["auditd"] == "stopped"):
        return None
    if backlog["auditd"] == "running" and backlog["daemon_cores"] >= BUSY_DAEMON * min(sleepers, 1):
        return None
    cause = (
        "auditd does not keep up"
        if backlog["auditd"] == "running"
        else f"auditd is {backlog['auditd']}"
    )
    evidence = [
        f"The backlog's limit is {backlog['limit']:,} records, and {backlog['lost']:,} were lost."
    ]
    if backlog["asleep_s"]:
        evidence.append(
            f"Tasks slept {backlog['asleep_s']:,.1f} s in {measured['duration_s']:,.1f} s."
        )
    if backlog["asleep_now"]:
        evidence.append(f"Asleep now: {', '.join(backlog['asleep_now'][:5])}.")
    step = (
        "Find what auditd waits for: its disk, or a plugin. Raising -b only absorbs bursts."
        if backlog["auditd"] == "running"
        else "Resume or restart auditd."
    )
    effect = "Syscalls sleep" if sleepers >= ASLEEP_TASKS else "Records are lost"
    return _Judgement(
        "backlog",
        f"{effect} on a full audit backlog, because {cause}.",
        evidence + _producers(measured),
        step,
    )


def _none(measured: Measured, rules: Sequence[Rule], machine: str) -> _Judgement:
    hiding = [format_rule(r, machine) for r in rules if (r.list, r.action) == ("task", "never")]
    evidence = [f"New processes are hidden from audit by: {rule}" for rule in hiding[:1]]
    if measured["busy_cores"] < 0.05:
        summary = "Audit costs next to nothing now, but little is running."
        return _Judgement("none", summary, evidence, "Run this again while the host is slow.")
    summary = (
        f"Audit is not the problem: it takes {measured['audit_cpu_percent']:.1f}% of busy CPU time."
    )
    return _Judgement(
        "none", summary, evidence, "Look elsewhere; start with the other kernel symbols."
    )


def _cpu(measured: Measured, total: float) -> _Judgement:
    opening = f"Audit takes {total:.0f}% of busy CPU time"
    logging = _percent(measured, "formatting", "daemon")
    walking = _percent(measured, "walk", "evaluation", "io_uring")
    if logging >= max(LARGE_PART * total, walking):
        return _Judgement(
            "flood",
            f"{opening}, because rules match too much and records flood.",
            _producers(measured),
            "Narrow that rule, or put a `never` rule for that program before it.",
        )
    if walking >= LARGE_PART * total and measured["exit_list_length"] != 1:
        evidence = [f"Walking and evaluating rules takes {walking:.0f}% of busy CPU time."]
        evidence += (
            f"The costliest rule is: {row['rule']}"
            for row in measured["rules"][:1]
            if row["evaluations"]
        )
        return _Judgement(
            "rule-walk",
            f"{opening}, because every syscall walks a costly rule list.",
            evidence + _callers(measured),
            "Run `auditlens rules optimize` for a cheaper file that logs the same events.",
        )
    return _Judgement(
        "fixed-cost",
        f"{opening}, mostly in hooks that run whatever the rules say.",
        _callers(measured),
        "Editing rules gains little. Make fewer syscalls, or exempt the program with a never,task"
        " rule.",
    )


def judge(measured: Measured, rules: Sequence[Rule], skew: Skew | None, machine: str) -> Profile:
    total = measured["audit_cpu_percent"] or 0
    negligible = total < NEGLIGIBLE_PERCENT or measured["audit_cores"] < NEGLIGIBLE_CORES
    found = _backlog(measured) or (
        _none(measured, rules, machine) if negligible else _cpu(measured, total)
    )
    return {
        "verdict": found.verdict,
        "summary": found.summary,
        "evidence": found.evidence,
        "next_step": found.next_step,
        "findings": findings(measured, rules, skew, machine),
        **measured,
    }
