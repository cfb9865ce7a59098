"""Cost per call of a workload, under `perf stat` where there is one."""

from __future__ import annotations

import os
import shutil
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.perfstat import EVENTS, parse_perf_stat
from auditlens.analysis.schema import Bench
from auditlens.bench.native import binary, run_json
from auditlens.host import facts

METRICS = ("ns", *EVENTS)
SECONDS_PER_REPEAT = 0.2


@dataclass(frozen=True)
class Measurement:
    workload: str
    calls: int
    cpu: int
    per_call: dict[str, list[float]]  # one value for each repeat
    not_measured: dict[str, str]

    @property
    def source(self) -> str:
        if facts.machine()["emulated"]:
            return "instruction clock" if facts.machine()["clock"] == "instructions" else "emulated"
        return "hardware counters" if "cycles" in self.per_call else "wall clock"

    def median(self, metric: str) -> float | None:
        values = self.per_call.get(metric)
        return round(statistics.median(values), 4) if values else None

    def for_record(self) -> Bench:
        return {
            "workload": self.workload,
            "calls": self.calls,
            "cpu": self.cpu,
            "source": self.source,
            "per_call": {metric: self.median(metric) for metric in METRICS},
        }


class Runner:
    """Runs programs pinned to one CPU, and counts them."""

    def __init__(self, cpu: int | None = None) -> None:
        self.cpu = max(os.sched_getaffinity(0)) if cpu is None else cpu
        self.not_measured: dict[str, str] = {}
        self._perf = shutil.which("perf")
        if not self._perf:
            self._give_up("perf is not installed (linux-perf on Debian, perf on Fedora)")

    def _give_up(self, reason: str) -> None:
        self._perf = None
        self.not_measured = dict.fromkeys(EVENTS, reason)

    def totals(self, command: Sequence[str]) -> dict[str, float]:
        """The time that the program reports, and what perf counted over its whole life."""
        if not self._perf:
            return {"ns": run_json(command, self.cpu)["ns"]}
        with tempfile.NamedTemporaryFile("r") as output:
            perf = [self._perf, "stat", "-x,", "-e", ",".join(EVENTS.values()), "-o", output.name]
            try:
                totals = {"ns": run_json([*perf, "--", *command], self.cpu)["ns"]}
                counted = parse_perf_stat(output.read())
            except AuditlensError as error:
                self._give_up(" ".join(["perf stat did not work:", *error.details[:2]]))
                return self.totals(command)
        for name in EVENTS:
            if name in counted.user_only:
                self.not_measured[name] = (
                    "perf may count only user space, where audit costs nothing"
                )
            elif (value := counted.counters[name]) is None:
                self.not_measured[name] = f"perf stat: {counted.not_measured[name]}"
            else:
                totals[name] = value
        return totals

    def measure(self, workload: str, calls: int | None = None, repeats: int = 3) -> Measurement:
        """Each repeat is a fresh process. An empty loop's cost, start-up included, comes off."""
        loop = binary("loop")
        if calls is None:
            pilot = run_json([loop, workload, "1000", "0.02"], self.cpu)
            calls = max(int(SECONDS_PER_REPEAT * 1e9 * pilot["calls"] / pilot["ns"]), 1000)
        empty = self.totals([loop, "empty", str(calls)])
        runs = [self.totals([loop, workload, str(calls)]) for _ in range(repeats)]
        per_call = {
            metric: [max(run[metric] - empty[metric], 0) / calls for run in runs]
            for metric in METRICS
            if metric not in self.not_measured
        }
        return Measurement(workload, calls, self.cpu, per_call, dict(self.not_measured))
