"""The results of `bench`, and their summaries."""

from __future__ import annotations

import statistics
from dataclasses import asdict, dataclass
from typing import Any

from auditlens.analysis.perfstat import EVENTS
from auditlens.analysis.schema import Bench, Cpu, MachineInfo
from auditlens.analysis.terms import Clock

METRICS = ("ns", *EVENTS)


@dataclass(frozen=True)
class Measurement:
    workload: str
    calls: int
    cpu: int
    per_call: dict[str, list[float]]  # one value for each repeat
    not_measured: dict[str, str]
    clock: Clock

    @property
    def source(self) -> str:
        if self.clock == "instructions":
            return "instruction clock"
        if self.clock == "emulated":
            return "emulated"
        return "hardware counters" if "cycles" in self.per_call else "wall clock"

    def median(self, metric: str) -> float | None:
        values = self.per_call.get(metric)
        return round(statistics.median(values), 4) if values else None

    def summary(self, metric: str) -> dict[str, float | None]:
        values = self.per_call[metric]
        return {
            "best": round((max if metric == "ipc" else min)(values), 4),
            "median": self.median(metric),
            "deviation": round(statistics.stdev(values), 4) if len(values) > 1 else None,
        }

    def as_json(self) -> dict[str, Any]:
        summaries = {
            name: self.summary(name) if name in self.per_call else None
            for name in (*METRICS, "ipc")
        }
        return {**self.for_record(), **summaries, "not_measured": self.not_measured}

    def for_record(self) -> Bench:
        return {
            "workload": self.workload,
            "calls": self.calls,
            "cpu": self.cpu,
            "source": self.source,
            "per_call": {metric: self.median(metric) for metric in METRICS},
        }


@dataclass(frozen=True)
class Point:
    """One of a sweep."""

    working_set_bytes: int
    lines_per_call: int
    syscalls_per_s: float
    ns: float  # of the work and one getpid
    overhead_percent: float  # over the work alone
    over_baseline_percent: float | None = None


@dataclass(frozen=True)
class BenchHost:
    """What the figures were measured on."""

    kernel: str
    cpu: Cpu
    machine: MachineInfo
    mitigations: dict[str, str]
    disturbed_by: str | None  # another run's probes, which make the figures too high


@dataclass(frozen=True)
class WorkloadResults:
    host: BenchHost
    measurements: list[Measurement]
    skipped: dict[str, str]  # why, by workload

    def as_json(self) -> dict[str, Any]:
        workloads = [measurement.as_json() for measurement in self.measurements]
        return {"workloads": workloads, "skipped": self.skipped, **asdict(self.host)}


@dataclass(frozen=True)
class SweepResults:
    host: BenchHost
    points: list[Point]

    def as_json(self) -> dict[str, Any]:
        return {"sweep": [asdict(point) for point in self.points], **asdict(self.host)}
