"""`bench`: running the loops, as far as the gate and the loaded rules allow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.gate.footprint import Work
from auditlens.analysis.measurements import BenchHost, SweepResults, WorkloadResults
from auditlens.bench import sweep
from auditlens.bench.measure import Runner
from auditlens.bench.safety import flood_risk
from auditlens.bench.workloads import WORKLOADS, scratch_tree, unavailable
from auditlens.gate import Gate, programs, work
from auditlens.host import facts
from auditlens.host.probing import Undisturbed

EXTRA_RUNS = 2  # of each benchmark, besides its repeats: a pilot and an empty loop


@dataclass(frozen=True)
class BenchOptions:
    repeats: int
    calls: int | None = None
    cpu: int | None = None
    allow_logging: bool = False


class Benchmarker:
    def __init__(self, options: BenchOptions, warn: Callable[[str], None]) -> None:
        self._options, self._warn = options, warn
        self._gate, self._runner = Gate(), Runner(options.cpu)
        if self._gate.blind:
            warn("the audit rules cannot be read, so nothing checks that these calls go unlogged")
        self._calm = Undisturbed()

    def _obstacle(self, name: str, tree: Path | None = None) -> str | None:
        for syscall, permission in WORKLOADS[name].calls.items():
            if risk := flood_risk(self._gate.rules_in_force, syscall, tree, permission):
                if not self._options.allow_logging:
                    return f"{risk} (--allow-logging runs it anyway)"
                if danger := self._gate.danger_of_flood():
                    return f"{risk}; that would panic this host (-f 2), as {danger}"
        return unavailable(name)

    def _insist_on_room(self, planned: Work) -> None:
        if refusal := self._gate.refusal(planned):
            raise AuditlensError(
                f"benchmarking is not safe here: {refusal}",
                "`auditlens doctor` shows audit's state",
            )

    def _host_afterwards(self) -> BenchHost:
        if disturbance := self._calm.disturbance():
            self._warn(f"these figures are too high: {disturbance}")
        release = facts.kernel()["release"]
        return BenchHost(release, facts.cpu(), facts.machine(), facts.mitigations(), disturbance)

    def sweep(self, baseline_file: str | None) -> SweepResults:
        if reason := self._obstacle("getpid"):
            raise AuditlensError(reason)
        baseline = sweep.read_baseline(baseline_file) if baseline_file else None
        self._insist_on_room(work.loop(sweep.runs(self._options.repeats)))
        points = sweep.sweep(self._runner.cpu, self._options.repeats)
        if baseline:
            points = sweep.against(points, baseline)
        return SweepResults(self._host_afterwards(), points)

    def workloads(self, chosen: Sequence[str], command: Sequence[str]) -> WorkloadResults:
        """With neither workloads nor a command, it runs every workload."""
        calls, repeats = self._options.calls, self._options.repeats
        names = list(dict.fromkeys(chosen)) if chosen or command else list(WORKLOADS)
        benchmarks = len(names) + (1 if command else 0)
        self._insist_on_room(programs.counted_loop(benchmarks * (repeats + EXTRA_RUNS)))
        measurements, skipped = [], {}
        if command:
            measurements.append(self._runner.measure_command(command, calls or 1, repeats))
        with ExitStack() as stack:
            tree, why_no_tree = None, None
            if any(WORKLOADS[name].needs_files for name in names):
                why_no_tree = self._gate.refusal(programs.scratch_tree())
                tree = None if why_no_tree else stack.enter_context(scratch_tree())
            for name in names:
                if why_no_tree and WORKLOADS[name].needs_files:
                    skipped[name] = f"its files were not made: {why_no_tree}"
                elif reason := self._obstacle(name, tree):
                    skipped[name] = reason
                else:
                    measurements.append(self._runner.measure(name, calls, repeats, tree))
        return WorkloadResults(self._host_afterwards(), measurements, skipped)
