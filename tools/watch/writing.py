"""Making an incident's record, and putting it on the shelf. It runs in a child process."""

from __future__ import annotations

import platform
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypedDict

from auditlens import recorder
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.incident_schema import Cause, Incident
from auditlens.analysis.incidents.account import account_of
from auditlens.analysis.incidents.cause import Evidence, no_evidence
from auditlens.analysis.incidents.course import Course
from auditlens.analysis.profile_schema import Profile
from auditlens.analysis.rules.text import format_rule
from auditlens.analysis.schema import Record
from auditlens.gate import Gate, work
from auditlens.top.explaining import places_in
from auditlens.watch import shelf
from auditlens.watch.evidence import read_evidence, rules_in_force
from auditlens.watch.options import WatchOptions
from auditlens.watch.pulse import Pulse

NOT_OF_AN_INCIDENT = "an incident's record has none; `auditlens record` measures it"


@dataclass(eq=False)
class Case:
    """An incident, and what has been found out about it so far."""

    course: Course
    evidence: Evidence = field(default_factory=no_evidence)
    evidence_is_final: bool = False
    is_on_disk: bool = False
    profile: Profile | None = None
    why_no_profile: str = "the profile had not finished when this was written"


class Written(TypedDict):
    path: str
    summary: str
    evidence: Evidence


def _evidence(case: Case, pulse: Pulse, gate: Gate) -> Evidence:
    """Once an incident is old, the log may have lost its start, so what was found then stands."""
    if case.evidence_is_final or (case.evidence["sources"] and not case.course.is_young):
        return case.evidence
    try:
        if not pulse.log:
            raise AuditlensError("no log that auditd writes was found")
        if refusal := gate.refusal(work.reading(pulse.log.path, 8)):
            raise AuditlensError(f"the log was not opened: {refusal}")
        return read_evidence(case.course, pulse.log, gate, case.evidence, pulse.notice_s)
    except (AuditlensError, OSError) as error:
        return {**case.evidence, "gap": None if case.evidence["sources"] else str(error)}


def _add_place(cause: Cause, course: Course, gate: Gate, rule_files: str) -> None:
    rules = rules_in_force(course, gate.rules) if cause["rule"] else []
    rule = next((r for r in rules if format_rule(r, platform.machine()) == cause["rule"]), None)
    if not rule:
        return
    cause["key"] = cause["key"] or rule.key
    if not cause["file"] and not gate.refusal(work.reading(f"{rule_files}/any.rules", 30)):
        with suppress(AuditlensError):
            if line := places_in(rule_files).line_of(rule):
                cause["file"], cause["line"] = line.file, line.number


def _record(blank: Record, incident: Incident, profile: Profile | None, gate: Gate) -> Record:
    record = blank.copy()
    record["recorded_at"], record["incident"] = incident["started_at"], incident
    record["not_measured"] = dict.fromkeys(
        ("layout", "context", "entries", "latency", "bench"), NOT_OF_AN_INCIDENT
    )
    recorder.add_rules(record, gate)
    if profile:
        record["profile"] = profile
    return record


def write(case: Case, blank: Record, pulse: Pulse, gate: Gate, options: WatchOptions) -> Written:
    course, why_no_profile = case.course, "" if case.profile else case.why_no_profile

    def put(evidence: Evidence) -> Written:
        incident = account_of(course, evidence, case.profile, why_no_profile, platform.machine())
        _add_place(incident["cause"], course, gate, options.rule_files)
        incident["not_measured"].update(pulse.gaps)
        record = _record(blank, incident, case.profile, gate)
        if why_no_profile:
            record["not_measured"]["profile"] = why_no_profile
        path = shelf.put(record, options)
        return {"path": str(path), "summary": incident["summary"], "evidence": evidence}

    if not case.is_on_disk:  # the log's disk may hang, or the host may panic meanwhile
        put(no_evidence("the log had not been read when this was written"))
    return put(_evidence(case, pulse, gate))
