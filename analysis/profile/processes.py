"""Cost by process and by cgroup, in bounded memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from auditlens.analysis.profile.parts import Samples
from auditlens.analysis.profile.rates import (
    ENOUGH_SAMPLES,
    Coverage,
    EventRates,
    Range,
    Sightings,
    timed_rate,
)
from auditlens.analysis.profile_schema import CgroupRow, Cost, ProcessRow

ROWS_KEPT = 256
RECORDS_PER_EVENT = Range(3, 5, 9)  # where that was not counted
RECORD_NS = Range(200, 4_000, 100_000)  # to write one


class Process(NamedTuple):
    pid: int | None
    comm: str
    cgroup: int


OTHERS = Process(None, "(others)", 0)


def is_daemon(pid: int | None, comm: str, auditd_pid: int) -> bool:
    return pid == auditd_pid or comm == "kauditd"


@dataclass(frozen=True)
class Usage:
    samples: int = 0
    records: int = 0
    asleep_ns: int = 0
    events_with_records: int = 0  # the events during which records were counted too
    logged: Sightings = field(default_factory=Sightings)

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.samples + other.samples,
            self.records + other.records,
            self.asleep_ns + other.asleep_ns,
            self.events_with_records + other.events_with_records,
            self.logged + other.logged,
        )

    @property
    def weight(self) -> float:
        """A sample is about 2 ms of CPU time, a record about 10 us, and an event 50 us."""
        events = max(self.logged.events, self.logged.projected)
        return self.samples + self.records / 200 + events / 40 + self.asleep_ns / 2e6


@dataclass(frozen=True)
class Scales:
    """What turns a process's counts into shares and rates."""

    samples: Samples
    hz: float
    events: EventRates | None
    records: Coverage
    auditd_pid: int = 0
    own_share: float = 0.0  # of the host's events, and so of the daemons' work

    def without_own(self, process: Process, usage: Usage) -> Usage:
        if not is_daemon(process.pid, process.comm, self.auditd_pid):
            return usage
        return replace(usage, samples=int(usage.samples * (1 - self.own_share)))

    def _records_rate(self, usage: Usage) -> Range:
        if self.records.complete:
            return Range.exactly(usage.records / self.records.duration_s)
        if self.events and usage.logged.events:
            # Events are counted for much more of the run than records are.
            per_event = RECORDS_PER_EVENT
            if usage.records and usage.events_with_records >= ENOUGH_SAMPLES:
                per_event = Range.exactly(usage.records / usage.events_with_records).widened(1.25)
            return self.events.rate(usage.logged).times(per_event)
        return timed_rate(usage.records, usage.logged.samples, RECORD_NS, self.hz, self.records)

    def cost(self, usage: Usage) -> Cost:
        """Sleep seen in the bursts is scaled up to the whole run."""
        events = self.events.rate(usage.logged) if self.events else None
        records = self._records_rate(usage) if self.records.watched_s else None
        return {
            "audit_cpu_percent": self.samples.percent(usage.samples),
            "samples": usage.samples,
            "logging_samples": usage.logged.samples,
            "events": usage.logged.events if events else None,
            "events_per_s": events.figure if events else None,
            "events_per_s_ci95": events.interval if events else None,
            "events_coverage": round(self.events.share, 4) if self.events else 0.0,
            "records": usage.records if records else None,
            "records_per_s": records.figure if records else None,
            "records_per_s_ci95": records.interval if records else None,
            "records_coverage": round(self.records.share, 4),
            "asleep_s": round(usage.asleep_ns / 1e9 / self.records.share, 3) if records else None,
        }


def _heaviest_first(usage: Mapping[Process, Usage]) -> list[Process]:
    return sorted(usage, key=lambda process: -usage[process].weight)


def _by_name_if_ended(
    usage: Mapping[Process, Usage], alive: Callable[[int], bool]
) -> dict[Process, Usage]:
    """A thousand short runs of one program are one culprit."""
    groups = defaultdict(list)
    for process in usage:
        ended = process.pid is None or not alive(process.pid)
        groups[process._replace(pid=None) if ended else process].append(process)
    return {
        name if len(members) > 1 else members[0]: sum((usage[m] for m in members), Usage())
        for name, members in groups.items()
    }


class ProcessLedger:
    def __init__(self) -> None:
        self._usage: dict[Process, Usage] = defaultdict(Usage)

    def add(self, process: Process, usage: Usage) -> None:
        self._usage[process] += usage
        if len(self._usage) > 4 * ROWS_KEPT:
            self._fold(lambda light: light._replace(pid=None), ROWS_KEPT)
            self._fold(lambda _: OTHERS, 2 * ROWS_KEPT)

    def _fold(self, into: Callable[[Process], Process], keep: int) -> None:
        for light in _heaviest_first(self._usage)[keep:]:
            usage = self._usage.pop(light)
            self._usage[into(light)] += usage

    def rows(
        self,
        scales: Scales,
        alive: Callable[[int], bool],
        cgroup_path: Callable[[int], str | None],
        place: Callable[[list[Process]], list[Process]] | None = None,
    ) -> tuple[list[ProcessRow], list[CgroupRow]]:
        """`place` gets the processes, heaviest first, and gives them back with other cgroups."""
        cost, placed = scales.cost, self._usage
        if place:
            counted, placed = _heaviest_first(self._usage), defaultdict(Usage)
            for process, moved in zip(counted, place(counted)):
                placed[moved] += self._usage[process]
        everyone = _by_name_if_ended(placed, alive).items()
        merged = {p: less for p, usage in everyone if (less := scales.without_own(p, usage)).weight}
        cgroups: dict[Process, Usage] = defaultdict(Usage)
        for process, usage in merged.items():
            cgroups[OTHERS._replace(cgroup=process.cgroup)] += usage
        return (
            [
                {
                    "pid": p.pid,
                    "comm": p.comm,
                    "cgroup": cgroup_path(p.cgroup),
                    "owner": None,
                    **cost(merged[p]),
                }
                for p in _heaviest_first(merged)
            ],
            [
                {"cgroup": cgroup_path(c.cgroup), "owner": None, **cost(cgroups[c])}
                for c in _heaviest_first(cgroups)
            ],
        )
