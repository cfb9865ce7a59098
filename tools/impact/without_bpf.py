"""The way that loads nothing: perf samples the tracepoint at the start of each syscall.

It sees a call's number and arguments, and /proc tells who made it. The result and the files stay
unknown. Calls that some rule could log have a counter of their own, so that busier ones do not
crowd them out. Each counter keeps one call in so many, which it adjusts from burst to burst.
"""

from __future__ import annotations

import os
import platform
import random
import struct
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from heapq import nlargest
from typing import NamedTuple

from auditlens.analysis import syscalls
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.impact.sample import SampledCall, Sort, unknown_call
from auditlens.analysis.rules.calls import LAUNCHES
from auditlens.analysis.rules.event import event_from
from auditlens.analysis.rules.model import ALL_SYSCALLS, ARGUMENTS, UNSET, syscalls_in
from auditlens.host import facts
from auditlens.impact.callers import read_caller
from auditlens.impact.tap import cost_of_a_run
from auditlens.probes import perf_events
from auditlens.top.rings import Ring, RingRecordKind

TRACEPOINT = "events/raw_syscalls/sys_enter/id"
SAMPLES_PER_BURST, SAMPLES_KEPT, PROCESSES_READ = 150, 400, 200
MOST_IN_A_FILTER = 64
RING_HZ = 200  # sizes the buffers, which then hold over a thousand samples
# Primes, so that one call in so many does not fall into step with a loop.
_PERIODS = (1, 2, 3, 5, 7, 11, 17, 29, 47, 79, 131, 223, 373, 631, 1061, 1787, 3011, 5077, 8543)
FIRST_PERIOD = 131
_SAMPLE = struct.Struct("=I4x8x4x8xq4Q")  # the process; then the call's number and arguments
_Caller = tuple[int, int]  # a process, and the second in which it was read


class _Kept(NamedTuple):
    rank: float  # the highest stay
    caller: _Caller
    arguments: list[int]


@dataclass
class _Counter:
    filter: str
    period: int
    descriptors: list[int] = field(default_factory=list)  # by CPU
    rings: list[Ring] = field(default_factory=list)
    counted: int = 0  # in this burst

    def adjust(self) -> None:
        self.period = next(
            (p for p in _PERIODS if self.counted / p <= SAMPLES_PER_BURST), _PERIODS[-1]
        )
        self.counted = 0


def _tracepoint() -> int:
    for folder in ("/sys/kernel/tracing", "/sys/kernel/debug/tracing"):
        if number := facts.read_text(f"{folder}/{TRACEPOINT}"):
            return int(number)
    raise AuditlensError(
        "without BPF this needs the syscall tracepoint, which tracefs does not show",
        "mount -t tracefs tracefs /sys/kernel/tracing",
    )


def _tests_for(numbers: list[int]) -> Iterator[str]:
    """One for each run of consecutive numbers, since the kernel makes them on every syscall."""
    firsts = [number for number in numbers if number - 1 not in numbers]
    lasts = [number for number in numbers if number + 1 not in numbers]
    for first, last in zip(firsts, lasts):
        yield f"id == {first}" if first == last else f"(id >= {first} && id <= {last})"


class PerfTap:
    calls_without_context = 0

    def __init__(self, auditd_pid: int, has_labels: bool, wanted: int) -> None:
        self._tracepoint, self._cpus = _tracepoint(), facts.online_cpu_numbers()
        self._has_labels, self._names = has_labels, syscalls.names(platform.machine())
        self._wanted = [n for n in syscalls_in(wanted & ALL_SYSCALLS) if n in self._names]
        theirs, self._own_pid = f"common_pid != {auditd_pid}", os.getpid()
        self._counters = [_Counter(theirs, FIRST_PERIOD)]
        tests = list(_tests_for(self._wanted))
        self._has_own_counter = 0 < len(tests) <= MOST_IN_A_FILTER
        if self._has_own_counter:
            self._counters.append(_Counter(f"({' || '.join(tests)}) && {theirs}", 1))
        self._runs, self._runs_before = [0] * len(self._cpus), [0] * len(self._cpus)
        self._reading_s = 0.0
        self._new, self._estimated, self._seen = Counter[int](), Counter[int](), Counter[int]()
        self._kept: dict[int, list[_Kept]] = defaultdict(list)
        self._callers: dict[_Caller, SampledCall] = {}
        self.run_s = cost_of_a_run(self._counting)

    @contextmanager
    def _counting(self) -> Iterator[None]:
        with ExitStack() as stack:
            for counter in self._counters:
                stack.callback(counter.descriptors.clear)
                stack.callback(counter.rings.clear)
                for cpu in self._cpus:
                    fd = perf_events.open_tracepoint(
                        self._tracepoint, cpu, counter.period, counter.filter
                    )
                    counter.rings.append(stack.enter_context(closing(Ring(fd, RING_HZ))))
                    counter.descriptors.append(fd)
            for counter in self._counters:
                for fd in counter.descriptors:
                    perf_events.enable(fd, True)
            yield

    @contextmanager
    def attached(self) -> Iterator[None]:
        with self._counting():
            yield
            self.runs()
        self._runs_before = self._runs
        for counter in self._counters:
            counter.adjust()

    def _keep(self, pid: int, number: int, arguments: list[int], period: int) -> None:
        """A sample that stands for more calls is the likelier to be among those that are kept."""
        self._new[number] += period
        self._seen[number] += 1
        # A process can start another program, or change its user, so it is read again each second.
        kept, caller = self._kept[number], (pid, int(time.monotonic()))
        kept.append(_Kept(random.random() ** (1 / period), caller, arguments))
        if len(kept) > 2 * SAMPLES_KEPT:
            kept[:] = nlargest(SAMPLES_KEPT, kept)
        if caller not in self._callers and len(self._callers) < PROCESSES_READ:
            self._callers[caller] = read_caller(pid, self._has_labels)

    def _take_samples(self) -> None:
        start = time.process_time()
        for counter in self._counters:
            skipped = self._wanted if self._has_own_counter and counter is self._counters[0] else ()
            records = (record for ring in counter.rings for record in ring.take())
            taken = [
                _SAMPLE.unpack_from(r.body) for r in records if r.kind == RingRecordKind.SAMPLE
            ]
            counted = sum(map(perf_events.count_of, counter.descriptors))
            # If a buffer overflowed, the samples that it held stand for all that were counted.
            lost = (counted - counter.counted) // counter.period - len(taken) - len(self._cpus)
            period = counter.period * (len(taken) + max(lost, 0)) // max(len(taken), 1)
            counter.counted = counted if counter.descriptors else counter.counted
            for pid, number, *arguments in taken:
                if number in self._names and number not in skipped and pid != self._own_pid:
                    self._keep(pid, number, arguments, period)
        self._reading_s += time.process_time() - start

    def runs(self) -> list[int]:
        self._take_samples()
        if descriptors := self._counters[0].descriptors:
            counts = map(perf_events.count_of, descriptors)
            self._runs = [before + count for before, count in zip(self._runs_before, counts)]
        return [runs + round(self._reading_s / self.run_s) for runs in self._runs]

    def new_counts(self) -> Mapping[int, int]:
        self._take_samples()
        new, self._new = self._new, Counter()
        self._estimated.update(new)
        return new

    def _call(self, number: int, kept: _Kept) -> SampledCall:
        call = self._callers.get(kept.caller, unknown_call()).copy()
        arguments = {name: value & UNSET for name, value in zip(ARGUMENTS, kept.arguments)}
        call["fields"] = call["fields"] | event_from(arguments)
        if self._names[number] in LAUNCHES:  # rules see the program that it starts
            call["programs"] = None
            call["argument_bytes"] = call["command_bytes"] + len("argc=1 a0=")
        return call

    def sorts(self) -> Mapping[int, Sort]:
        """A wanted call that was not seen is listed too, unless every one of them was looked at."""
        one_in = {number: max(self._estimated[number] / n, 1) for number, n in self._seen.items()}
        of_wanted = [one_in[number] for number in self._wanted if number in one_in]
        if not self._has_own_counter:
            of_wanted.append(self._counters[0].period)
        if (sparsest := max(of_wanted, default=1)) > 1:
            one_in = {**dict.fromkeys(self._wanted, sparsest), **one_in}
        return {
            number: Sort(
                number=number,
                compat=False,
                variant="any",
                one_in=one_in[number],
                calls=[self._call(number, k) for k in nlargest(SAMPLES_KEPT, self._kept[number])],
            )
            for number in sorted(one_in)
        }
