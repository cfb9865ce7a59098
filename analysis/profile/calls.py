"""Walks of the exit list, by syscall."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from auditlens.analysis import syscalls
from auditlens.analysis.profile.rates import Coverage, Range, timed_rate, walk_length
from auditlens.analysis.profile_schema import SyscallRow
from auditlens.analysis.rules.calls import COMPAT_SHIFT, Call

CALLS_KEPT = 2048  # a program can make up syscall numbers
ANY_OTHER = Call(0x7FFF, False)
OTHER_CALL = 3.0  # a walk that was never timed is taken to be within this factor of the average


@dataclass(frozen=True)
class CallRates:
    by_call: dict[Call, Range] = field(default_factory=dict)
    share: float = 0.0  # of the run, in which walks were counted
    most: float = math.inf  # of all calls together, which is far less than the sum of their bounds


class CallLedger:
    def __init__(self, machine: str) -> None:
        self._machine = machine
        self.probe_ns = 0.0  # what the probes add to each timed walk
        self._walks, self._timed, self._sum_ns, self._samples = (Counter[Call]() for _ in range(4))

    def bounded(self, call: Call) -> Call:
        return call if len(self._walks) < CALLS_KEPT or call in self._walks else ANY_OTHER

    def add_walks(self, call: Call, walks: int, timed: int, sum_ns: int) -> None:
        self._walks[call] += walks
        self._timed[call] += timed
        self._sum_ns[call] += sum_ns

    def add_unwatched_samples(self, call: Call, samples: int) -> None:
        self._walks[call] += 0  # so that it has a row, and counts towards CALLS_KEPT
        self._samples[call] += samples

    def _walk_ns(self, sum_ns: int, timed: int) -> float:
        return max(sum_ns / timed - self.probe_ns, 0)

    def _length(self, call: Call) -> Range:
        if self._timed[call]:
            return walk_length(self._walk_ns(self._sum_ns[call], self._timed[call]))
        return self._average_length().widened(OTHER_CALL)

    def _average_length(self) -> Range:
        return walk_length(self._walk_ns(sum(self._sum_ns.values()), sum(self._timed.values())))

    def rates(self, coverage: Coverage, hz: float) -> CallRates:
        """Until some walk has been timed, nothing says how many walks a sample stands for."""
        if not coverage.watched_s or not (coverage.complete or any(self._timed.values())):
            return CallRates()
        if coverage.complete:
            per_s = {call: n / coverage.duration_s for call, n in self._walks.items() if n}
            return CallRates({call: Range.exactly(rate) for call, rate in per_s.items()}, 1.0)
        by_call = {
            call: timed_rate(walks, self._samples[call], self._length(call), hz, coverage)
            for call, walks in self._walks.items()
        }
        walks, samples = sum(self._walks.values()), sum(self._samples.values())
        together = timed_rate(walks, samples, self._average_length(), hz, coverage)
        return CallRates(by_call, coverage.share, together.high)

    def _row(self, call: Call, rate: Range, share: float) -> SyscallRow:
        name, timed = syscalls.name_of(call.number, call.abi(self._machine)), self._timed[call]
        return {
            "name": f"{name} (32-bit)" if call.compat else name,
            "number": call.number,
            "compat": call.compat,
            "calls": self._walks[call],
            "per_s": round(rate.likely, 1),
            "per_s_ci95": rate.interval,
            "coverage": round(share, 4),
            "walk_ns": round(self._walk_ns(self._sum_ns[call], timed), 1) if timed else None,
        }

    def rows(self, rates: CallRates) -> list[SyscallRow]:
        """Busiest first."""
        ranked = sorted(rates.by_call.items(), key=lambda item: -item[1].likely)
        return [self._row(call, rate, rates.share) for call, rate in ranked]


def rates_of(rows: Sequence[SyscallRow]) -> dict[Call, float]:
    """Calls per second, from a stored profile."""
    return {
        Call(r["number"], r["compat"]): r["per_s"]
        for r in rows
        if r["per_s"] > 0 and 0 <= r["number"] < COMPAT_SHIFT
    }
