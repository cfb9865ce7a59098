"""An incident as it is stored: its timeline, its cause, and both of those in sentences."""

from __future__ import annotations

import time
from collections.abc import Sequence

from auditlens.analysis.cgroups import describe
from auditlens.analysis.incident_schema import Cause, Changer, Incident, RuleChange, Step, Trigger
from auditlens.analysis.incidents.cause import LOGGING, Evidence, cause_of
from auditlens.analysis.incidents.changes import difference, in_words
from auditlens.analysis.incidents.course import Course, Span
from auditlens.analysis.incidents.moments import as_step, in_steps
from auditlens.analysis.incidents.triggers import PRESSURE
from auditlens.analysis.profile.stall import after_reboot
from auditlens.analysis.profile.volume import size_text
from auditlens.analysis.profile_schema import Profile
from auditlens.analysis.terms import TriggerKind

CLOSE_BEFORE = 60  # moments before the start that are stored as they are
LONG_STEP_SECONDS = 9.9  # for the earlier ones
CHANGES_TOLD = 3
PROBLEMS = ("flood", "backlog", "rule-walk", "fixed-cost")


def _volume(span: Span) -> str:
    total, usual = span.total, span.usual
    if total.events_per_s is not None:
        return (
            f"events rose from {usual.events_per_s or 0:,.0f} to {total.events_per_s:,.0f} a second"
        )
    before, now = size_text(usual.log_bytes_per_s or 0), size_text(total.log_bytes_per_s or 0)
    return f"the log's growth rose from {before} to {now} a second"


def _cpu(span: Span) -> str:
    usual = span.usual.audit_cpu_percent
    start = "on CPUs that had been idle" if usual is None else f"from {usual:.0f}%"
    return f"audit's share of busy CPU time rose to {span.total.audit_cpu_percent:.0f}%, {start}"


def _backlog(span: Span) -> str:
    total = span.total
    if total.asleep_s:
        return f"syscalls slept {total.asleep_s:,.2f} s on a full backlog"
    return f"the backlog reached {total.backlog:,} records, with a limit of {total.backlog_limit:,}"


def _changer(changer: Changer) -> str:
    login = "no login" if changer["auid"] is None else f"login {changer['auid']}"
    return f"{changer['program'] or 'an unnamed program'} ({login})"


def _rules(changes: Sequence[RuleChange], left_out: int, changers: Sequence[Changer]) -> str:
    text = ", then ".join(map(in_words, changes[:CHANGES_TOLD]))
    if more := len(changes[CHANGES_TOLD:]) + left_out:
        text += f", and {more:,} more followed"
    return f"{text}, by {' and '.join(map(_changer, changers))}" if changers else text


def _text(kind: TriggerKind, span: Span, about_rules: str) -> str:
    if kind == "lost":
        return (
            f"{span.total.lost:,} {'record was' if span.total.lost == 1 else 'records were'} lost"
        )
    if kind == "daemon":
        return f"auditd was {span.total.auditd} for {span.total.seconds:,.1f} s"
    if kind == "rules":
        return about_rules
    return {"backlog": _backlog, "volume": _volume, "cpu": _cpu}[kind](span)


def _sentence(text: str) -> str:
    """The daemon's name keeps its small letter."""
    return f"{text if text.startswith('auditd') else text[0].upper() + text[1:]}."


def _who(cause: Cause) -> list[str]:
    """Such as "/usr/bin/rm (pod shop/web)", or nothing."""
    process = cause["program"] or cause["comm"]
    place = cause["cgroup"] not in (None, "/") and describe(cause["owner"], cause["cgroup"])
    if process and place:
        return [f"{process} ({place})"]
    return [name for name in (process, place) if name]


def _about_the_cause(course: Course, cause: Cause) -> list[str]:
    sentences = []
    if cause["consumer"] and not course.outage:
        sentences.append(f"The bottleneck: {cause['consumer']}.")
    if course.spans.keys() & LOGGING:
        words = [f"from {name}" for name in _who(cause)]
        words += [f"on {cause['path']}"] if cause["path"] else []
        words += [f"with the key {cause['key']}"] if cause["key"] else []
        events = "the new events" if "volume" in course.spans else "the events meanwhile"
        sentences += [f"Most of {events} came {', '.join(words)}."] if words else []
    elif "cpu" in course.spans:
        sentences += (f"Most of it went to the calls of {name}." for name in _who(cause))
    return sentences


def _next_step(course: Course, profile: Profile | None) -> str:
    outage = course.outage
    if outage and course.steps[-1].auditd == "running":
        if outage.total.auditd == "stopped":
            return "Find what sent auditd SIGSTOP, froze it or traced it."
        return "See why auditd ended: `journalctl -u auditd`."
    if course.spans.keys() == {"rules"}:
        return (
            "If this change was not meant, undo it. `auditlens top` says what the rules cost now."
        )
    if profile and profile["verdict"] == "flood" and profile["exclusions"]:
        return (
            "If these events need no record, review the exclusion below."
            f" `auditlens report --incident {course.id} --exclusions FILE` writes it for rules.d."
            + after_reboot(profile["backlog"])
        )
    if profile and profile["verdict"] in PROBLEMS:
        return profile["next_step"]
    if outage:
        return "Resume auditd, or start it."
    since, until = (
        _utc(course.started_at + s) for s in (-1, course.last_trigger - course.start + 1)
    )
    return f"See what was logged: `auditlens log --since {since} --until {until}`."


def _utc(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def _timeline(course: Course) -> list[Step]:
    earlier = in_steps(course.before[:-CLOSE_BEFORE], LONG_STEP_SECONDS)
    moments = [*earlier, *course.before[-CLOSE_BEFORE:], *course.steps]
    return [as_step(moment, course.start) for moment in moments]


def _gaps(course: Course, cause: Cause, evidence: Evidence, why_no_profile: str) -> dict[str, str]:
    gaps = {"sources": evidence["gap"]} if evidence["gap"] else {}
    if "rules" in course.spans and not evidence["changed_by"]:
        gaps["changed_by"] = evidence["gap"] or "the part of the log that was read does not say"
    if course.spans.keys() <= {"rules", "daemon"}:
        return gaps
    none = "none stood out in what was seen"
    unread = evidence["gap"] if course.spans.keys() & LOGGING else why_no_profile
    if not cause["rule"]:
        gaps["cause.rule"] = unread or none
    if not cause["program"] and not cause["comm"]:
        gaps["cause.program"] = unread or none
    if not cause["cgroup"]:
        gaps["cause.cgroup"] = why_no_profile or f"{none}, or its process had ended by then"
    if not cause["consumer"] and course.spans.keys() & PRESSURE:
        gaps["cause.consumer"] = why_no_profile or "the pressure was over when auditd was looked at"
    return gaps


def account_of(
    course: Course,
    evidence: Evidence,
    profile: Profile | None,
    why_no_profile: str,
    machine: str,
) -> Incident:
    """`why_no_profile` is empty if there is one."""
    start = course.start
    changes = [difference(c.before, c.after, c.at - start, machine) for c in course.changes]
    about_rules = _rules(changes, course.changes_left_out, evidence["changed_by"])
    triggers: list[Trigger] = [
        {
            "kind": kind,
            "from_s": round(span.start - start, 2),
            "to_s": round(span.total.end - start, 2),
            "text": _text(kind, span, about_rules),
        }
        for kind, span in course.spans.items()
    ]
    cause = cause_of(course, changes, evidence, profile)
    sentences = [_sentence(trigger["text"]) for trigger in triggers]
    if course.late_sleep_s:
        sentences.append(
            f"The kernel left tasks asleep after that, for {course.late_sleep_s:,.0f} s in all."
        )
    return {
        "id": course.id,
        "started_at": _utc(course.started_at),
        "duration_s": round(course.last_trigger - start, 2),
        "late_sleep_s": round(course.late_sleep_s, 2),
        "state": course.state,
        "trigger": course.trigger,
        "triggers": triggers,
        "summary": " ".join([*sentences, *_about_the_cause(course, cause)]),
        "next_step": _next_step(course, profile),
        "cause": cause,
        "sources": evidence["sources"],
        "rule_changes": changes,
        "changed_by": evidence["changed_by"],
        "timeline": _timeline(course),
        "not_measured": _gaps(course, cause, evidence, why_no_profile),
    }
