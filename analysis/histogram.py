"""Summaries of the latency histograms that the probes fill."""

from __future__ import annotations

from dataclasses import dataclass, field

from auditlens.analysis.schema import Distribution

BUCKETS = 208
SKEWED = 1.2  # times the median: a mean of steady work that lies above it includes pauses


def bucket_floor(index: int) -> int:
    """4 ns wide up to 128 ns, then 16 buckets for each doubling, as in bpf/timing.h."""
    doublings = max(index // 16 - 1, 0)
    return ((index - 16 * doublings) * 4) << doublings


@dataclass(frozen=True)
class Timings:
    """Raw times, the probes' own cost included."""

    samples: int = 0
    preempted: int = 0
    sum_ns: int = 0
    max_ns: int = 0
    buckets: list[int] = field(default_factory=lambda: [0] * BUCKETS)

    def __add__(self, other: Timings) -> Timings:
        return Timings(
            self.samples + other.samples,
            self.preempted + other.preempted,
            self.sum_ns + other.sum_ns,
            max(self.max_ns, other.max_ns),
            [mine + theirs for mine, theirs in zip(self.buckets, other.buckets)],
        )

    @property
    def timed(self) -> int:
        return self.samples - self.preempted

    def _bins(self) -> list[tuple[int, int, int]]:
        ceilings = [*map(bucket_floor, range(1, BUCKETS)), self.max_ns]
        return [
            (bucket_floor(index), min(ceilings[index], self.max_ns), count)
            for index, count in enumerate(self.buckets)
            if count
        ]

    def percentile(self, percent: float) -> float:
        """Interpolated within its bucket."""
        rank = sum(self.buckets) * percent / 100
        for low, high, count in self._bins():
            if rank <= count:
                return low + (high - low) * rank / count
            rank -= count
        return self.max_ns

    def steady_cost(self, best_mean_ns: float) -> float:
        """What the same work took each time, given the best mean of several rounds of it.

        A hypervisor that takes the CPU away can inflate every round. The median is coarser, but
        is safe from that, and a probe cost that is too high would make walks look free.
        """
        if not any(self.buckets):  # `top` keeps no histogram
            return best_mean_ns
        median = self.percentile(50)
        return best_mean_ns if best_mean_ns <= SKEWED * median else median

    def summary(self, probe_cost_ns: float) -> Distribution:
        """With the probes' cost taken off. Times are None if no walk was timed."""

        def net(ns: float) -> float:
            return round(max(ns - probe_cost_ns, 0.0), 1)

        timed = self.timed
        return {
            "samples": self.samples,
            "preempted": self.preempted,
            "mean_ns": net(self.sum_ns / timed) if timed else None,
            "p50_ns": net(self.percentile(50)) if timed else None,
            "p90_ns": net(self.percentile(90)) if timed else None,
            "p99_ns": net(self.percentile(99)) if timed else None,
            "max_ns": net(self.max_ns) if timed else None,
            "histogram": [(net(low), net(high), count) for low, high, count in self._bins()],
        }
