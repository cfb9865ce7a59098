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
from auditlens.analysis.terms import ProbeChoice
from auditlens.host import facts
from auditlens.probes.entries import ListReader
from auditlens.probes.libbpf import possible_cpus
from auditlens.probes.sites import ProbeSite, timing_sites
from auditlens.probes.walk import THOROUGH, IdleLoop, ProgramPair, WalkProbe, first_that_attaches

ROW_OTHER, ROW_COMPAT, ROW_CALIBRATION, ROWS = 509, 510, 511, 512
CPU_GROUPS = 64
ROW_NAMES = {ROW_OTHER: "(other numbers)", ROW_COMPAT: "(32-bit calls)"}


# These mirror the structs of bpf/timing.h.
class LatencyConfig(ctypes.Structure):
    _fields_ = (("exit_list", c_uint64), ("running", c_uint32), ("family_only", c_uint32))


class LatencyRow(ctypes.Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("samples", "preempted", "sum_ns", "max_ns")),
        ("buckets", c_uint32 * BUCKETS),
    )


class Losses(ctypes.Structure):
    _fields_ = (("no_start", c_uint64), ("no_end", c_uint64))


class NoProbeError(AuditlensError):
    """Nothing attaches to the walk."""


def _probe_at(site: ProbeSite) -> WalkProbe:
    if site.probe == "kprobe":
        on_walk = ProgramPair("kprobe_walk", "kretprobe_walk")
        return WalkProbe(site, on_walk, ProgramPair("calibrate_kprobe", "kretprobe_walk"))
    if site.whole_hook:
        on_walk = ProgramPair("fentry_hook", "fexit_hook")
    elif site.shared:
        on_walk = ProgramPair("fentry_op", "fexit_walk")
    else:
        on_walk = ProgramPair("fentry_syscall", "fexit_walk")
    return WalkProbe(site, on_walk, ProgramPair("calibrate_fentry", "calibrate_fexit"))


class LatencyProbe:
    """Loaded and calibrated, and attached only during `measure`."""

    def __init__(self, site: ProbeSite, rules: Sequence[Rule], reader: ListReader) -> None:
        self.site, self._walk = site, _probe_at(site)
        self._exit_list = reader.heads.walked if site.shared else 0
        self._shares_rows = reader.backend.name == "libbpf" and possible_cpus() > CPU_GROUPS
        # A map cannot be empty, so the first row stays in the one for each CPU.
        sizes = {"rows": 1, "shared_rows": CPU_GROUPS * ROWS} if self._shares_rows else {}
        self._bpf = reader.backend.load(
            "latency", [*self._walk.programs, "follow_fork"], self._walk.fentry_functions, sizes
        )
        try:
            self._walk.try_attaching(self._bpf)
            calibration = self._walk.calibrate(
                self._bpf, IdleLoop(rules, THOROUGH), lambda: self._row(ROW_CALIBRATION)
            )
            self.probe_cost_ns = calibration.timed_ns
        except BaseException:
            self._bpf.close()
            raise

    def __enter__(self) -> LatencyProbe:
        return self

    def __exit__(self, *_: object) -> None:
        self._bpf.close()

    def _copies_of_row(self, index: int) -> Iterable[LatencyRow]:
        if self._shares_rows and index > 0:
            shared = self._bpf.map("shared_rows")
            return (shared.get(group * ROWS + index, LatencyRow()) for group in range(CPU_GROUPS))
        return list(self._bpf.map("rows").per_cpu(index, LatencyRow))

    def _row(self, index: int) -> Timings:
        total = Timings()
        for row in self._copies_of_row(index):
            if row.samples:
                total += Timings(row.samples, row.preempted, row.sum_ns, row.max_ns, row.buckets[:])
        return total

    def measure(self, workload: Callable[[], object], *, family_only: bool = False) -> Latency:
        """Time every walk while `workload` runs; with `family_only`, in its processes only."""
        with ExitStack() as stack:
            if family_only:
                self._bpf.map("launcher").set(0, c_uint32(os.getpid()))
                stack.enter_context(self._bpf.attached("follow_fork"))
            stack.enter_context(self._walk.attached(self._bpf))
            start = time.monotonic()
            self._bpf.map("config").set(0, LatencyConfig(self._exit_list, True, family_only))
            workload()
            self._bpf.map("config").set(0, LatencyConfig())
            seconds = time.monotonic() - start
        return self._summary(seconds)

    def _missed(self) -> int:
        lost = self._bpf.map("losses").get(0, Losses())
        # A skipped exit probe shows as a start with no end, unless the entry was skipped too.
        skipped_exits = self._bpf.skipped_runs(self._walk.on_walk.on_exit)
        return int(lost.no_start + max(lost.no_end, skipped_exits))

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


def open_probe(probe: ProbeChoice, rules: Sequence[Rule], reader: ListReader) -> LatencyProbe:
    """The best probe of the given kind that really attaches."""
    opened, failures = first_that_attaches(
        timing_sites(probe), lambda site: LatencyProbe(site, rules, reader)
    )
    if opened:
        return opened
    reasons = []
    for site, error in failures.items():
        reasons += [f"{site}: {error}", *error.details]
    kind = "probe" if probe == "auto" else probe
    raise NoProbeError(
        f"no {kind} attaches to the function that walks the exit list",
        "this needs a kernel with kprobes or fentry" if probe == "auto" else "try --probe auto",
        reasons or ["the compiler left only a clone of that function, which has no BTF"],
    )
