"""Cost by process and by cgroup, in bounded memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from auditlens.analysis.profile.parts import Samples
from auditlens.analysis.profile.schema import CgroupRow, Cost, ProcessRow

ROWS_KEPT = 256


class Process(NamedTuple):
    pid: int | None
    comm: str
    cgroup: int


OTHERS = Process(None, "(others)", 0)


@dataclass(frozen=True)
class Usage:
    samples: int = 0
    records: int = 0
    asleep_ns: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.samples + other.samples,
            self.records + other.records,
            self.asleep_ns + other.asleep_ns,
        )

    @property
    def weight(self) -> float:
        """A sample is about 2 ms of CPU time, and a record about 10 us."""
        return self.samples + self.records / 200 + self.asleep_ns / 2e6


def _heaviest_first(usage: Mapping[Process, Usage]) -> list[Process]:
    return sorted(usage, key=lambda process: -usage[process].weight)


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

    def _by_name_if_ended(self, alive: Callable[[int], bool]) -> dict[Process, Usage]:
        """A thousand short runs of one program are one culprit."""
        groups = defaultdict(list)
        for process in self._usage:
            ended = process.pid is None or not alive(process.pid)
            groups[process._replace(pid=None) if ended else process].append(process)
        return {
            name if len(members) > 1 else members[0]: sum(
                (self._usage[m] for m in members), Usage()
            )
            for name, members in groups.items()
        }

    def rows(
        self,
        samples: Samples,
        seconds: float,
        records_s: float,
        alive: Callable[[int], bool],
        cgroup_path: Callable[[int], str | None],
    ) -> tuple[list[ProcessRow], list[CgroupRow]]:
        """Sleep seen in `records_s` of bursts is scaled up to the whole of `seconds`."""

        def cost(usage: Usage) -> Cost:
            return {
                "audit_cpu_percent": samples.percent(usage.samples),
                "records": usage.records if records_s else None,
                "records_per_s": round(usage.records / records_s, 1) if records_s else None,
                "asleep_s": round(usage.asleep_ns / 1e9 * seconds / records_s, 3)
                if records_s
                else None,
            }

        merged = self._by_name_if_ended(alive)
        cgroups: dict[Process, Usage] = defaultdict(Usage)
        for process, usage in merged.items():
            cgroups[OTHERS._replace(cgroup=process.cgroup)] += usage
        return (
            [
                {"pid": p.pid, "comm": p.comm, "cgroup": cgroup_path(p.cgroup), **cost(merged[p])}
                for p in _heaviest_first(merged)
            ],
            [
                {"cgroup": cgroup_path(c.cgroup), **cost(cgroups[c])}
                for c in _heaviest_first(cgroups)
            ],
        )
