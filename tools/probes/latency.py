"""The latency of the exit-list walk, per syscall."""

from __future__ import annotations

import ctypes
import os
import platform
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from ctypes import c_uint32, c_uint64

from auditlens.analysis import syscalls
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.histogram import BUCKETS, Timings
from auditlens.analysis.rules.model import Rule
from auditlens.analysis.schema import Latency, SyscallLatency
from auditlens.bench.safety import flood_risk
from auditlens.host import facts, symbols
from auditlens.native import binary, run_json
from auditlens.probes.entries import ListReader
from auditlens.probes.libbpf import possible_cpus
from auditlens.probes.loaded import BpfError
from auditlens.probes.sites import ProbeSite, timing_sites

ROW_OTHER, ROW_COMPAT, ROW_CALIBRATION, ROWS = 509, 510, 511, 512
CPU_GROUPS = 64
ROW_NAMES = {ROW_OTHER: "(other numbers)", ROW_COMPAT: "(32-bit calls)"}
CALIBRATION_ROUNDS = 5
CALIBRATION_CALLS = 2000
CALIBRATION_CALLS_IF_LOGGED = 4


class _Config(ctypes.Structure):
    _fields_ = (("exit_list", c_uint64), ("running", c_uint32), ("family_only", c_uint32))


class _Row(ctypes.Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("samples", "preempted", "sum_ns", "max_ns")),
        ("buckets", c_uint32 * BUCKETS),
    )


class NoProbeError(AuditlensError):
    """Nothing attaches to the walk."""


class LatencyProbe:
    """Loaded and calibrated, and attached only during `measure`."""

    def __init__(self, site: ProbeSite, rules: Sequence[Rule], reader: ListReader) -> None:
        self.site = site
        self._exit_list = reader.heads.walked if site.shared else 0
        idle_function = symbols.calibration_function()
        if not idle_function:
            raise BpfError("this kernel has no function to calibrate the probes on")
        targets = {}
        if site.probe == "fentry":
            self._pair = ("fentry_op" if site.shared else "fentry_syscall", "fexit_walk")
            if site.whole_hook:
                self._pair = ("fentry_hook", "fexit_hook")
            idle_pair = ("calibrate_fentry", "calibrate_fexit")
            targets.update(dict.fromkeys(self._pair, site.functions[0]))
            targets.update(dict.fromkeys(idle_pair, idle_function))
        else:
            self._pair = ("kprobe_walk", "kretprobe_walk")
            idle_pair = ("calibrate_kprobe", "kretprobe_walk")
        self._shares_rows = reader.backend.name == "libbpf" and possible_cpus() > CPU_GROUPS
        # A map cannot be empty, so the first row stays in the one for each CPU.
        sizes = {"rows": 1, "shared_rows": CPU_GROUPS * ROWS} if self._shares_rows else {}
        self._bpf = reader.backend.load(
            "latency", [*self._pair, *idle_pair, "follow_fork"], targets, sizes
        )
        try:
            with site.attached(self._bpf, *self._pair):
                pass  # loading a program does not prove that it attaches
            with ProbeSite(site.probe, (idle_function,)).attached(self._bpf, *idle_pair):
                self.probe_cost_ns = self._calibrate(rules)
        except BaseException:
            self._bpf.close()
            raise

    def __enter__(self) -> LatencyProbe:
        return self

    def __exit__(self, *_: object) -> None:
        self._bpf.close()

    def _copies_of_row(self, index: int) -> Iterable[_Row]:
        if self._shares_rows and index > 0:
            shared = self._bpf.map("shared_rows")
            return (shared.get(group * ROWS + index, _Row()) for group in range(CPU_GROUPS))
        return list(self._bpf.map("rows").per_cpu(index, _Row))

    def _row(self, index: int) -> Timings:
        total = Timings()
        for row in self._copies_of_row(index):
            if row.samples:
                total += Timings(row.samples, row.preempted, row.sum_ns, row.max_ns, row.buckets[:])
        return total

    def _calibrate(self, rules: Sequence[Rule]) -> float:
        """What the probes report for a function that does nothing."""
        logged = flood_risk(rules, symbols.CALIBRATION_SYSCALL)
        calls = CALIBRATION_CALLS_IF_LOGGED if logged else CALIBRATION_CALLS
        means, before = [], Timings()
        for _ in range(CALIBRATION_ROUNDS):
            run_json([binary("loop"), "calibrate", str(calls)])
            after = self._row(ROW_CALIBRATION)
            if after.timed > before.timed:
                means.append((after.sum_ns - before.sum_ns) / (after.timed - before.timed))
            before = after
        if not means:
            raise BpfError(f"a {self.site.probe} attaches but never fires")
        return before.steady_cost(min(means))

    def measure(self, workload: Callable[[], object], *, family_only: bool = False) -> Latency:
        """Time every walk while `workload` runs; with `family_only`, in its processes only."""
        with ExitStack() as stack:
            if family_only:
                self._bpf.map("launcher").set(0, c_uint32(os.getpid()))
                stack.enter_context(self._bpf.attached("follow_fork"))
            stack.enter_context(self.site.attached(self._bpf, *self._pair))
            start = time.monotonic()
            self._bpf.map("config").set(0, _Config(self._exit_list, True, family_only))
            workload()
            self._bpf.map("config").set(0, _Config())
            seconds = time.monotonic() - start
        return self._summary(seconds)

    def _missed(self) -> int:
        no_start, no_end = self._bpf.map("losses").get(0, (c_uint64 * 2)())
        # A skipped exit probe shows as a start with no end, unless the entry was skipped too.
        return int(no_start + max(no_end, self._bpf.skipped_runs(self._pair[1])))

    def _summary(self, seconds: float) -> Latency:
        total, per_syscall = Timings(), list[SyscallLatency]()
        for index in range(ROW_CALIBRATION):
            if (row := self._row(index)).samples:
                total += row
                per_syscall.append(
                    {
                        "name": ROW_NAMES.get(index) or syscalls.name_of(index, platform.machine()),
                        "number": None if index in ROW_NAMES else index,
                        **row.summary(self.probe_cost_ns),
                    }
                )
        return {
            "probe": self.site.probe,
            "functions": list(self.site.functions),
            "timed": "exit hook" if self.site.whole_hook else "walk",
            "clock": facts.machine()["clock"],
            "duration_s": round(seconds, 3),
            "probe_cost_ns": round(self.probe_cost_ns, 1),
            "missed": self._missed(),
            **total.summary(self.probe_cost_ns),
            "syscalls": sorted(per_syscall, key=lambda row: -row["samples"]),
        }


def open_probe(probe: str, rules: Sequence[Rule], reader: ListReader) -> LatencyProbe:
    """The best probe of the given type ("auto" for any) that really attaches."""
    reasons = []
    for site in timing_sites(probe):
        try:
            return LatencyProbe(site, rules, reader)
        except BpfError as error:
            reasons += [f"{site}: {error}", *error.details]
    kind = "probe" if probe == "auto" else probe
    raise NoProbeError(
        f"no {kind} attaches to the function that walks the exit list",
        "this needs a kernel with kprobes or fentry" if probe == "auto" else "try --probe auto",
        reasons or ["the compiler left only a clone of that function, which has no BTF"],
    )
