"""Attaching a group of probes for as long as a budget allows.

A group has credit, in seconds of CPU time. It earns credit as the clock runs, and pays for each run
of a probe on the busiest CPU, and for being attached and detached. When the credit is gone it
detaches, and once it has saved up for a burst it attaches again. So the bursts recur throughout a
run, and where calls are rare the group never needs to detach.
"""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field

SHORTEST_WAIT = 0.002
JITTER = 0.5  # of a burst's credit, so that bursts cannot fall into step with a periodic job


@dataclass(frozen=True)
class Allowance:
    share: float  # of one CPU; infinite for continuous probes
    burst_s: float  # the credit that a burst starts with, and the most that is kept
    longest_wait: float  # between two checks of an attached group


CONTINUOUS = Allowance(math.inf, math.inf, 1.0)


@dataclass
class Bursts:
    probes: Callable[[], AbstractContextManager[None]]
    count: Callable[[bool], None]  # turn counting on or off
    runs: Callable[[], list[int]]  # so far, per CPU
    run_s: float  # the cost of one run
    allowance: Allowance
    heir: Bursts | None = None  # gets the credit that this group has no use for
    most_taken: float = 0.5  # of the callers' time, in case `run_s` is too high
    clock: Callable[[], float] = time.monotonic
    cpu_clock: Callable[[], float] = time.process_time

    spent_s: float = 0.0  # in probes, on the busiest CPU
    watched_s: float = 0.0  # while counting, less the time that the probes took from the callers
    has_gaps: bool = False
    _links: ExitStack | None = None
    _counting: bool = False
    _credit: float = 0.0
    _wanted: float = 0.0  # the credit at which the next burst starts
    _owed_s: float = 0.0  # for attaching; charged afterwards, so that a burst is never empty
    _last_runs: list[int] = field(default_factory=list)
    _last_time: float = 0.0
    _wait: float = SHORTEST_WAIT
    _due: float = 0.0

    def _earn(self, credit: float) -> None:
        most = max(self.allowance.burst_s, self._wanted)
        self._credit += credit
        if self._credit > most:
            if self.heir:
                self.heir._earn(self._credit - most)
            self._credit = most

    def settle(self) -> float:
        """Bring the accounts up to date. Returns the share of a CPU that the probes just took."""
        now, runs = self.clock(), self.runs() if self._links else self._last_runs
        elapsed, self._last_time = now - self._last_time, now
        new = [after - before for before, after in zip(self._last_runs, runs)] or [0]
        self._last_runs = runs
        cost = min(max(new) * self.run_s, elapsed)
        self.spent_s += cost
        if self.allowance is not CONTINUOUS:
            self._earn(self.allowance.share * elapsed - cost)
        if self._counting:
            # Each CPU is slowed by its own runs, and weighs in the rate by its number of them.
            taken = sum(n * n for n in new) / max(sum(new), 1) * self.run_s
            self.watched_s += elapsed - min(taken, elapsed * self.most_taken)
        return cost / elapsed if elapsed else 0.0

    def _set_counting(self, counting: bool) -> None:
        self.settle()
        self.count(counting)
        self._counting, self._wait = counting, SHORTEST_WAIT

    def attach(self) -> None:
        """The probes run from now on, but count nothing yet."""
        start, links = self.cpu_clock(), ExitStack()
        self._last_runs = self.runs()
        links.enter_context(self.probes())
        self._links = links
        self._owed_s = self.cpu_clock() - start

    def detach(self) -> None:
        if self._links:
            start = self.cpu_clock()
            self._links.close()
            self.settle()
            self._links = None
            self._credit -= self._owed_s + self.cpu_clock() - start

    def begin(self, delay_s: float = 0.0, first_bursts: int = 1) -> None:
        """Start the run. The first burst is paid for in advance, and begins now if attached.

        It may have the credit of several bursts.
        """
        self._last_time, self._last_runs = self.clock(), self.runs()
        self._credit = self._wanted = first_bursts * self.allowance.burst_s
        self._due = self._last_time + delay_s
        if self._links:
            self._set_counting(True)
        else:
            self.has_gaps = True

    def end(self) -> None:
        """Stop counting. Detaching takes long, so every group ends before any detaches."""
        if self._counting:
            self._set_counting(False)

    def step(self) -> float:
        """Attach or detach if it is time. Returns how long the next step can wait."""
        if (early := self._due - self.clock()) > SHORTEST_WAIT / 2:
            return early
        load = self.settle()
        if self._links and self._credit <= load * SHORTEST_WAIT / 2:
            self.end()
            self.detach()
            self.has_gaps = True
            self._wanted = self.allowance.burst_s * random.uniform(1 - JITTER, 1 + JITTER)
        elif not self._links and self._credit >= self._wanted:
            self.attach()
            self._set_counting(True)
            self._credit, load = self._wanted, 0.0
        wait = self.allowance.longest_wait
        if self._links:
            # A new burst's load is unknown, so the checks start close together and then spread out.
            lasts = self._credit / load if load else math.inf
            wait = max(min(self._wait, lasts, wait), SHORTEST_WAIT)
            if self._wait < self.allowance.longest_wait:
                self._wait *= 2
        self._due = self.clock() + wait
        return wait
