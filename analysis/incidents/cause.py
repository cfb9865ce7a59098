"""An incident's cause, from two witnesses: the log, and a profile that began once it was noticed.

The log covers the whole incident, but knows no cgroups, and lacks what was lost or still waits. The
profile sees those, but may have come too late. So it counts only if it saw the jump itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict, TypeVar

from auditlens.analysis.incident_schema import Cause, Changer, RuleChange, Source
from auditlens.analysis.incidents.course import Course, Span
from auditlens.analysis.incidents.sources import MAJORITY
from auditlens.analysis.incidents.triggers import PRESSURE, volume_of
from auditlens.analysis.profile.culprits import HANDFUL
from auditlens.analysis.profile.processes import OTHERS, RECORDS_PER_EVENT, is_daemon
from auditlens.analysis.profile.stall import slow_consumer
from auditlens.analysis.profile.volume import DAY
from auditlens.analysis.profile_schema import CgroupRow, ProcessRow, Profile

Row = TypeVar("Row", ProcessRow, CgroupRow)
# The triggers that someone's events cause. Those that merely waited for a stopped daemon did not.
LOGGING = frozenset(("lost", "backlog", "volume"))
LEAST_PART_SEEN = 0.1  # of the jump's rate, in a profile that also covers some calm


class Evidence(TypedDict):
    """What the log showed. It is kept, since a flood soon rotates the log's start away."""

    before: dict[str, float] | None  # events a second, by source
    sources: list[Source]
    cause: Cause
    changed_by: list[Changer]
    gap: str | None  # why the log was not read


def no_cause() -> Cause:
    return {
        "rule": None,
        "key": None,
        "file": None,
        "line": None,
        "program": None,
        "path": None,
        "comm": None,
        "pid": None,
        "cgroup": None,
        "owner": None,
        "consumer": None,
    }


def no_evidence(gap: str | None = None) -> Evidence:
    return {"before": None, "sources": [], "cause": no_cause(), "changed_by": [], "gap": gap}


def _saw_the_flood(profile: Profile, jump: Span | None) -> bool:
    """With twice the usual volume, no steady source can have most of the profile's events."""
    if not jump:
        return True
    volume, size = profile["volume"], profile["volume"]["host_bytes_per_day"]
    seen = volume_of(volume["host_events_per_s"], None if size is None else size / DAY) or 0
    usual = volume_of(jump.usual.events_per_s, jump.usual.log_bytes_per_s) or 0
    during = volume_of(jump.total.events_per_s, jump.total.log_bytes_per_s) or 0
    return max(seen, volume["events_per_s"] or 0) >= max(2 * usual, LEAST_PART_SEEN * during)


def _with_most(rows: Sequence[Row], counts: Sequence[int], weights: Sequence[float]) -> Row | None:
    for row, count, weight in zip(rows, counts, weights):
        if count >= HANDFUL and weight > MAJORITY * sum(weights):
            return row
    return None


def _logs_most(rows: Sequence[Row]) -> Row | None:
    events = [row["events"] or 0 for row in rows]
    if sum(events) >= HANDFUL:
        return _with_most(rows, events, [row["events_per_s"] or 0 for row in rows])
    samples = [row["logging_samples"] for row in rows]
    return _with_most(rows, samples, samples)


def _pays_most(rows: Sequence[Row], profile: Profile, jump: Span) -> Row | None:
    """And more than the whole host usually does, so it cannot be a steady caller."""
    samples = [row["samples"] for row in rows]
    row = _with_most(rows, samples, samples)
    cores = (row["audit_cpu_percent"] or 0) / 100 * (profile["busy_cores"] or 0) if row else 0
    return row if cores > jump.usual.audit_cores else None


def _name_the_process(cause: Cause, process: ProcessRow | None, group: CgroupRow | None) -> None:
    if process and process["comm"] != OTHERS.comm:
        cause["comm"], cause["pid"] = process["comm"], process["pid"]
    if (row := process if process and process["cgroup"] else group) and row["cgroup"]:
        cause["cgroup"], cause["owner"] = row["cgroup"], row.get("owner")


def _take_the_profiles_rule(cause: Cause, profile: Profile) -> None:
    named = profile["culprit"]["rule"]
    if not named or named == cause["rule"]:
        return
    row = next((row for row in profile["rules"] if row["rule"] == named), None)
    if cause["rule"]:  # all that the log gave was about another rule
        cause["program"] = cause["path"] = cause["cgroup"] = cause["owner"] = None
    cause["rule"], cause["key"], cause["file"], cause["line"] = named, None, None, None
    if row:
        cause["key"], cause["file"], cause["line"] = row["key"], row["file"], row["line"]
        cause["program"] = cause["program"] or row["program"]
        cause["path"] = cause["path"] or row["path_prefix"]


def _callers(profile: Profile) -> list[ProcessRow]:
    auditd = profile["backlog"]["auditd_pid"]
    return [row for row in profile["processes"] if not is_daemon(row["pid"], row["comm"], auditd)]


def _agree(cause: Cause, profile: Profile, group: CgroupRow | None) -> bool:
    """The profile covers only the start, and a greater flood may have come from elsewhere later."""
    rule = profile["culprit"]["rule"]
    program = next((row["program"] for row in profile["rules"] if row["rule"] == rule), None)
    pairs = (
        (cause["rule"], rule),
        (cause["program"], program),
        (cause["cgroup"], group["cgroup"] if group else None),
    )
    return all(ours == theirs for ours, theirs in pairs if ours and theirs)


def _only_old_sleep(course: Course) -> bool:
    """Some sleep ended, but too few events came to fill the queue, so they did not cause it."""
    if course.spans.keys() & LOGGING != {"backlog"}:
        return False
    total = course.spans["backlog"].total
    events = (volume_of(total.events_per_s, total.log_bytes_per_s) or 0) * total.seconds
    return max(2 * total.backlog, RECORDS_PER_EVENT.high * events) < total.backlog_limit


def _of_logging(course: Course, evidence: Evidence, profile: Profile | None) -> Cause:
    if _only_old_sleep(course):
        return no_cause()
    cause = evidence["cause"].copy()
    if not profile or not _saw_the_flood(profile, course.spans.get("volume")):
        return cause
    log_lacks_events = "lost" in course.spans or course.steps[-1].auditd != "running"
    by_probes = profile["volume"]["events_source"] == "probes"
    if (by_probes and log_lacks_events) or not evidence["sources"]:
        _take_the_profiles_rule(cause, profile)
    process, group = _logs_most(_callers(profile)), _logs_most(profile["cgroups"])
    if _agree(cause, profile, group):
        _name_the_process(cause, process, group)
    return cause


def _of_cpu_time(jump: Span, profile: Profile | None) -> Cause:
    cause = no_cause()
    if not profile or (profile["audit_cores"] or 0) <= jump.usual.audit_cores:
        return cause
    _take_the_profiles_rule(cause, profile)
    _name_the_process(
        cause,
        _pays_most(_callers(profile), profile, jump),
        _pays_most(profile["cgroups"], profile, jump),
    )
    return cause


def _of_a_push(changes: Sequence[RuleChange], evidence: Evidence) -> Cause:
    cause = no_cause()
    added = {rule for change in changes for rule in change["added"]}
    # A rule that was removed and then put back is not a new one.
    if len(added) == 1 and not added & set(changes[0]["removed"]):
        (cause["rule"],) = added
    if len(programs := {changer["program"] for changer in evidence["changed_by"]}) == 1:
        (cause["program"],) = programs
    return cause


def _consumer(course: Course, profile: Profile | None) -> str | None:
    if outage := course.outage:
        return f"auditd was {outage.total.auditd}"
    if not profile or not course.spans.keys() & PRESSURE:
        return None
    backlog = profile["backlog"]
    if "backlog" not in course.spans and backlog["rate_limit"]:
        return f"the rate limit (-r) is {backlog['rate_limit']:,} records a second"
    if backlog["auditd"] == "absent":
        return "no audit daemon runs"
    return slow_consumer(backlog)[0] if backlog["consumer"] else None


def cause_of(
    course: Course, changes: Sequence[RuleChange], evidence: Evidence, profile: Profile | None
) -> Cause:
    if course.spans.keys() & LOGGING:
        cause = _of_logging(course, evidence, profile)
    elif "cpu" in course.spans:
        cause = _of_cpu_time(course.spans["cpu"], profile)
    else:
        cause = _of_a_push(changes, evidence) if changes else no_cause()
    cause["consumer"] = _consumer(course, profile)
    return cause
