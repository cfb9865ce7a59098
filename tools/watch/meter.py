"""The sums behind the metrics of `watch`. Only a recorder that serves them keeps them."""

from __future__ import annotations

import time
from collections import Counter
from contextlib import closing, suppress

from auditlens import recorder
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.incidents.changes import Policy
from auditlens.analysis.incidents.course import Course
from auditlens.analysis.incidents.moments import Moment, merged
from auditlens.analysis.incidents.reading import Heaviest, Latest, WatchReading
from auditlens.analysis.logs import breakdown
from auditlens.analysis.logs.kinds import OTHERS
from auditlens.analysis.schema import Record
from auditlens.analysis.terms import TriggerKind
from auditlens.gate import work
from auditlens.probes.checked import CheckedLists
from auditlens.probes.memory_lists import MemoryLists
from auditlens.top.daemon_log import DaemonLog
from auditlens.top.log_sample import tally_of
from auditlens.watch.errand import Errand
from auditlens.watch.watcher import Watcher

MINUTE = 60.0
HEAVIEST_SECONDS, HEAVIEST_SLICES = 30.0, 8  # how often they are found, and from how much


def _heaviest(log: DaemonLog, stretch: Moment, most: int) -> Heaviest:
    written = stretch.log_bytes or 0
    parts = log.written(stretch.log_position - written, stretch.log_position)
    tally = tally_of(log, parts, HEAVIEST_SLICES)
    weight = written / max(tally.bytes, 1) / stretch.seconds

    def first(amounts: breakdown.Breakdown) -> dict[str, float]:
        named = [(name, amount) for name, amount in amounts.items() if name and name != OTHERS]
        return {name: amount.bytes * weight for name, amount in named[:most]}

    return {
        "keys": first(breakdown.by_key(tally.kinds)),
        "programs": first(breakdown.by_program(tally.kinds)),
    }


class Meter:
    """`take` runs in the recorder's loop, and `reading` in the thread that answers a scrape."""

    def __init__(self, watcher: Watcher, heaviest: int) -> None:
        self._watcher, self._most = watcher, heaviest
        self._total: Moment | None = None
        self._triggers = Counter[TriggerKind]()
        self._counted: dict[Course, set[TriggerKind]] = {}
        self._incidents: dict[TriggerKind, Latest] = {}
        self._heaviest: Heaviest | None = None
        self._errand: Errand | None = None
        self._next_search = 0.0
        self._described: Policy = watcher.pulse.policy
        self._record = self._describe()

    @property
    def why_no_heaviest(self) -> str | None:
        if not (log := self._watcher.pulse.log):
            return "no log that auditd writes was found"
        if self._watcher.gate.footprint(work.forking() + work.reading(log.path)).records:
            return "a rule would log each reading of the log"
        return None

    def _describe(self) -> Record:
        watcher, record = self._watcher, self._watcher.blank.copy()
        record["recorded_at"], record["not_measured"] = recorder.present_moment(), {}
        recorder.add_rules(record, watcher.gate)

        def add_entries(reader: CheckedLists) -> None:
            recorder.add_entries(record, reader, reader.snapshot())

        if not watcher.gate.refusal(work.reading_the_list(len(watcher.gate.rules))):
            with suppress(AuditlensError, OSError):  # the metrics say that the layout is missing
                if watcher.resident.loaded:
                    add_entries(watcher.resident.loaded.reader)
                else:
                    with closing(MemoryLists()) as lists:
                        add_entries(lists)
        return record

    def _count_incidents(self) -> None:
        counted, incidents = {}, dict(self._incidents)
        for course in self._watcher.tracker.open:
            counted[course] = set(course.spans)
            self._triggers.update(counted[course] - self._counted.get(course, set()))
            incidents = {kind: known for kind, known in incidents.items() if known.id != course.id}
            last_trigger = course.started_at + course.last_trigger - course.start
            incidents[course.trigger] = Latest(course.id, last_trigger)
        self._counted, self._incidents = counted, incidents

    def _last_minute(self) -> Moment:
        moments = list(self._watcher.tracker.memory)
        return merged([moment for moment in moments if moment.end > moments[-1].end - MINUTE])

    def _find_heaviest(self, now: float) -> None:
        if self._errand and (outcome := self._errand.outcome()):
            self._errand, self._heaviest = None, outcome.value
        if self._errand or now < self._next_search:
            return
        self._next_search = now + HEAVIEST_SECONDS
        if (log := self._watcher.pulse.log) and not self.why_no_heaviest:
            self._errand = Errand(lambda: _heaviest(log, self._last_minute(), self._most))
        else:
            self._heaviest = None

    def take(self, moment: Moment) -> None:
        self._total = merged([self._total, moment]) if self._total else moment
        self._count_incidents()
        if self._most:
            self._find_heaviest(moment.end)
        policy = self._watcher.pulse.policy
        if policy is not self._described and self._watcher.is_idle:
            self._described, self._record = policy, self._describe()

    def reading(self) -> WatchReading | None:
        """None until the first moment has passed."""
        if not (total := self._total):
            return None
        watcher, latest = self._watcher, self._watcher.tracker.memory[-1]
        return WatchReading(
            record=self._record,
            status=watcher.pulse.status,
            hz=watcher.pulse.hz,
            age_s=time.monotonic() - latest.end,
            latest=latest,
            last_minute=self._last_minute(),
            total=total,
            triggers=dict(self._triggers),
            open_incidents=len(self._counted),
            incidents=self._incidents,
            heaviest=self._heaviest,
        )
