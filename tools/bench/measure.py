"""Cost per call of a workload, under `perf stat` where there is one."""

from __future__ import annotations

import os
import shlex
import shutil
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.measurements import METRICS, Measurement
from auditlens.analysis.perfstat import EVENTS, PerfStat, parse_perf_stat
from auditlens.host import facts
from auditlens.native import binary, run_json

# The key in `not_measured` for an event that the empty loop lacks.
BASELINE_KEYS = {
    "cycles": "cycles_baseline",
    "instructions": "instructions_baseline",
    "branches": "branches_baseline",
    "branch_misses": "branch_misses_baseline",
    "l1d_loads": "l1d_loads_baseline",
    "l1d_misses": "l1d_misses_baseline",
}
SECONDS_PER_REPEAT = 0.2
NO_BASELINE = "perf did not count it in the empty loop, so it includes the start of the process"


class Runner:
    """Runs programs pinned to one CPU, and counts them."""

    def __init__(self, cpu: int | None = None) -> None:
        self.cpu = max(os.sched_getaffinity(0)) if cpu is None else cpu
        self.not_measured: dict[str, str] = {}
        self._perf = shutil.which("perf")
        self._perf_has_worked = False
        if not self._perf:
            self._give_up("perf is not installed (linux-perf on Debian, perf on Fedora)")

    def _give_up(self, reason: str) -> None:
        self._perf = None
        self.not_measured = dict.fromkeys(EVENTS, reason)

    def _counted(
        self, perf: str, command: Sequence[str], events: Collection[str]
    ) -> tuple[float, PerfStat]:
        names = ",".join(EVENTS[name] for name in events)
        with tempfile.NamedTemporaryFile("r") as output:
            stat = [perf, "stat", "-x,", "-e", names, "-o", output.name]
            return run_json([*stat, "--", *command], self.cpu)["ns"], parse_perf_stat(output.read())

    def totals(self, command: Sequence[str], events: Collection[str] = EVENTS) -> dict[str, float]:
        """The time that the program reports, and what perf counted over its whole life.

        An event that this run lacks is left out, and `not_measured` gets the reason.
        """
        if not self._perf:
            return {"ns": run_json(command, self.cpu)["ns"]}
        try:
            ns, counted = self._counted(self._perf, command, events)
        except AuditlensError:
            if self._perf_has_worked:
                raise
            self._give_up("perf stat did not work; run `perf stat true` to see why")
            return self.totals(command)
        totals = {"ns": ns}
        for name in events:
            if name in counted.user_only:
                self.not_measured[name] = (
                    "perf may count only user space, where audit costs nothing"
                )
            elif (value := counted.counters[name]) is None:
                self.not_measured[name] = f"perf stat: {counted.not_measured[name]}"
            else:
                totals[name] = value
        if not self._perf_has_worked and totals.keys() == {"ns"}:
            self._perf = None  # it has nothing to count
        self._perf_has_worked = True
        return totals

    def _per_call(
        self, name: str, command: Sequence[str], empty_calls: int, calls: int, repeats: int
    ) -> Measurement:
        """Each repeat is a fresh process. An empty loop's cost, start-up included, comes off."""
        empty_loop = [binary("loop"), "empty", str(empty_calls)]
        empty = self.totals(empty_loop)
        runs = [self.totals(command) for _ in range(repeats)]
        counted = [metric for metric in METRICS if any(metric in run for run in runs)]
        # With more events than counters they take turns, and the empty loop can end before an
        # event's turn comes. Counted alone, that event needs no turn.
        if missed := [metric for metric in counted if metric not in empty]:
            empty = {**self.totals(empty_loop, missed), **empty}
        reasons = {event: self.not_measured[event] for event in EVENTS if event not in counted}
        for metric in counted:
            if metric not in empty:
                reasons[BASELINE_KEYS[metric]] = NO_BASELINE
        extra = [
            {metric: max(total - empty.get(metric, 0), 0) / calls for metric, total in run.items()}
            for run in runs
        ]
        per_call = {metric: [run[metric] for run in extra if metric in run] for metric in counted}
        if whole := [run for run in extra if run.get("cycles") and "instructions" in run]:
            per_call["ipc"] = [run["instructions"] / run["cycles"] for run in whole]
        return Measurement(name, calls, self.cpu, per_call, reasons, facts.machine()["clock"])

    def measure(
        self, workload: str, calls: int | None = None, repeats: int = 3, tree: Path | None = None
    ) -> Measurement:
        loop = [binary("loop"), *(("-d", str(tree)) if tree else ()), workload]
        if calls is None:
            pilot = run_json([*loop, "1000", "0.02"], self.cpu)
            calls = max(int(SECONDS_PER_REPEAT * 1e9 * pilot["calls"] / pilot["ns"]), 1000)
        return self._per_call(workload, [*loop, str(calls)], calls, calls, repeats)

    def measure_command(self, command: Sequence[str], calls: int, repeats: int) -> Measurement:
        return self._per_call(
            shlex.join(command), [binary("loop"), "run", *command], 1, calls, repeats
        )
