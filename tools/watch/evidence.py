"""Reading what the log says about an incident. It runs in a child process."""

from __future__ import annotations

import platform
from collections.abc import Iterator, Sequence
from contextlib import closing

from auditlens.analysis.incident_schema import Cause, Changer
from auditlens.analysis.incidents import sources
from auditlens.analysis.incidents.cause import LOGGING, Evidence, no_cause
from auditlens.analysis.incidents.changes import changers_in
from auditlens.analysis.incidents.course import Course
from auditlens.analysis.incidents.moments import merged
from auditlens.analysis.incidents.sources import Group
from auditlens.analysis.incidents.triggers import SHORT_WINDOW
from auditlens.analysis.logs.origins import Origins
from auditlens.analysis.rules.model import Rule
from auditlens.gate import Gate, work
from auditlens.host import tasks
from auditlens.host.owners import Owners
from auditlens.log.scanner import Scanner
from auditlens.top.daemon_log import DaemonLog
from auditlens.top.log_sample import tally_of

MOMENTS_BEFORE = 120  # with which the incident is compared
SLICES_BEFORE, SLICES_DURING = 16, 32
SOURCES_KEPT, CHANGERS_KEPT, PIDS_TRIED = 10, 5, 16
CHANGE_BYTES = 1 << 20  # of the log, which hold the records of a change
NEW_SOURCE = 0.1  # its earlier rate is at most this share of its present one


def rules_in_force(course: Course, now: Sequence[Rule]) -> list[Rule]:
    """All that were loaded at some time in the incident, since a rule may be gone again."""
    policies = [policy for change in course.changes for policy in (change.after, change.before)]
    return list(dict.fromkeys([*(rule for policy in policies for rule in policy.rules), *now]))


class _Reader:
    def __init__(self, course: Course, log: DaemonLog, gate: Gate) -> None:
        self._course, self._log, self._gate = course, log, gate
        self._origins = Origins(rules_in_force(course, gate.rules), platform.machine())

    def _ms(self, moment: float) -> int:
        return round(1000 * (self._course.started_at + moment - self._course.start))

    def _position(self, moment: float) -> int:
        """The log had grown by no more than this at that time."""
        moments = [*self._course.before, *self._course.steps]
        return next(
            (m.log_position - (m.log_bytes or 0) for m in moments if m.end > moment),
            moments[-1].log_position,
        )

    def _groups(
        self, first: int, last: int, seconds: float, slices: int, times_ms: Sequence[int] = ()
    ) -> list[Group] | None:
        """Of the events between two positions in the log. None if rotation has deleted them."""
        tally = tally_of(self._log, self._log.written(first, last), slices, *times_ms)
        if last > first and not tally.bytes:
            return None
        weight = (last - first) / max(tally.bytes, 1) / seconds
        return sources.groups_in(tally.kinds, self._origins, weight, platform.machine())

    def before(self) -> dict[str, float] | None:
        """The last moments are left out, since a jump begins in them."""
        if not (moments := self._course.before[-MOMENTS_BEFORE:-SHORT_WINDOW]):
            return None
        whole = merged(moments)
        first = whole.log_position - (whole.log_bytes or 0)
        groups = self._groups(first, whole.log_position, whole.seconds, SLICES_BEFORE)
        if groups is None:
            return None
        return {sources.name_of(source): source["per_s"] for source, _ in groups}

    def during(self) -> list[Group]:
        """Events that waited in the backlog are written later, so all the rest is looked at."""
        spans = [span for kind, span in self._course.spans.items() if kind in LOGGING | {"daemon"}]
        if jump := self._course.spans.get("volume"):
            spans = [jump]
        if not spans:
            return []
        start, end = min(span.start for span in spans), max(span.total.end for span in spans)
        self._log.growth()
        first, times = self._position(start), (self._ms(start), self._ms(end))
        return self._groups(first, self._log.grown, end - start, SLICES_DURING, times) or []

    def changers(self, notice_s: float) -> Iterator[Changer]:
        """A change may have been made up to `notice_s` before the moment that it counts for."""
        for change in self._course.changes:
            since = change.at - notice_s
            first = self._position(since)
            with closing(Scanner(self._ms(since), self._ms(change.until) + 1)) as scanner:
                for part in self._log.written(first, first + CHANGE_BYTES):
                    scanner.feed(self._log.read(part, part.start, part.end - part.start))
                    scanner.end_file()
                scanner.close_events()
                yield from changers_in(scanner.take_notes(), change.before, change.after)

    def cause(self, groups: Sequence[Group]) -> Cause:
        cause = no_cause()
        named = sources.leaders([source for source, _ in groups])
        cause["rule"], cause["key"], cause["program"], cause["path"] = named
        leading = [
            group
            for group in groups
            if group.source["program"] == named.program
            and named.rule in (None, group.source["rule"])
        ]
        if named.program and (path := self._cgroup_of(leading)):
            owners = Owners(lambda file: not self._gate.refusal(work.reading(file)))
            cause["cgroup"], cause["owner"] = path, owners.owner_of(path)
        return cause

    def _cgroup_of(self, groups: Sequence[Group]) -> str | None:
        """The log gives the process of one event of each kind, which could be a steady twin's."""
        rates = [source["before_per_s"] for source, _ in groups]
        now = sum(source["per_s"] for source, _ in groups)
        if None in rates or sum(filter(None, rates)) > NEW_SOURCE * now:
            return None
        pids = sorted({pid for _, some in groups for pid in some})[:PIDS_TRIED]
        paths = set(map(tasks.cgroup_of, pids))
        return paths.pop() if len(paths) == 1 else None


def read_evidence(
    course: Course, log: DaemonLog, gate: Gate, earlier: Evidence, notice_s: float
) -> Evidence:
    """What an `earlier` reading found stands, where the log or the processes no longer show it."""
    reader, evidence = _Reader(course, log, gate), earlier.copy()
    evidence["gap"] = None
    if "volume" in course.spans and evidence["before"] is None:
        evidence["before"] = reader.before()
    if groups := reader.during():
        found = [source for source, _ in groups]
        sources.compare(found, evidence["before"])
        evidence["sources"] = sorted(found, key=sources.rise, reverse=True)[:SOURCES_KEPT]
        evidence["cause"] = cause = reader.cause(groups)
        if not cause["cgroup"] and cause["program"] == earlier["cause"]["program"]:
            cause["cgroup"], cause["owner"] = earlier["cause"]["cgroup"], earlier["cause"]["owner"]
    changers = list(earlier["changed_by"])
    for changer in reader.changers(notice_s):
        if changer not in changers:
            changers.append(changer)
    evidence["changed_by"] = changers[:CHANGERS_KEPT]
    return evidence
