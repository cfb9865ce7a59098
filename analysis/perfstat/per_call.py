"""Saved runs as figures per call, and what a second run adds to the first."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.inputs import input_name, read_input
from auditlens.analysis.perfstat.totals import PerfStat, parse_perf_stat


@dataclass(frozen=True)
class Figures:
    counters: Mapping[str, float | None]

    @property
    def ipc(self) -> float | None:
        cycles, instructions = self.counters["cycles"], self.counters["instructions"]
        return instructions / cycles if cycles and instructions else None

    def added_to(self, first: Figures) -> Figures:
        """Unknown wherever either run lacks the counter."""
        added: dict[str, float | None] = {}
        for name, before in first.counters.items():
            after = self.counters[name]
            added[name] = None if before is None or after is None else after - before
        return Figures(added)

    def as_json(self) -> dict[str, Any]:
        return {"counters": self.counters, "ipc": self.ipc}


@dataclass(frozen=True)
class SavedRun:
    file: str
    calls: int | None  # without it, the figures are totals
    stat: PerfStat

    @property
    def figures(self) -> Figures:
        return Figures(self.stat.per_call(self.calls or 1))

    def as_json(self) -> dict[str, Any]:
        return {
            "file": self.file,
            "calls": self.calls,
            **self.figures.as_json(),
            "totals": self.stat.counters,
            "by_pmu": self.stat.by_pmu,
            "not_measured": self.stat.not_measured,
            "warnings": self.stat.warnings,
        }


def read_run(path: str, calls: int | None, block: int | None, pmu: str | None) -> SavedRun:
    text = read_input(path)
    try:
        return SavedRun(path, calls, parse_perf_stat(text, block, pmu))
    except AuditlensError as error:
        raise AuditlensError(f"{input_name(path)}: {error}", error.fix) from error
