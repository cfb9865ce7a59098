"""Attaching a group of probes for as long as a budget allows.

The group earns credit at its share of the clock, and pays for each run of a probe on the busiest
CPU and for being attached and detached. Where calls are rare, it never needs to detach.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field

SAVED_SECONDS = 2.0  # of credit, to start a burst; twice as much can be saved up
WORST_LOAD = 0.5  # of a CPU: what the probes could take if calls suddenly began
SHORTEST_BURST = 0.002
QUIET_AFTER, QUIET_WAIT = 0.05, 0.1  # with no runs for that long, checking more often is the cost


@dataclass
class Bursts:
    probes: Callable[[], AbstractContextManager[None]]
    count: Callable[[bool], None]  # turn counting on or off
    runs: Callable[[], list[int]]  # so far, per CPU
    run_s: float  # the cost of one run
    share: float  # of one CPU; infinite for continuous probes

    spent_s: float = 0.0  # in probes, on the busiest CPU
    watched_s: float = 0.0  # while counting, less the time that the probes took from the callers
    _links: ExitStack | None = None
    _credit: float = 0.0
    _owed_s: float = 0.0  # for attaching; charged afterwards, so that a burst is never empty
    _last_runs: list[int] = field(default_factory=list)
    _last_time: float = 0.0
    _quiet_s: float = 0.0

    def _settle(self, counting: bool) -> None:
        now, runs = time.monotonic(), self.runs()
        elapsed, self._last_time = now - self._last_time, now
        new = [after - before for before, after in zip(self._last_runs, runs)] or [0]
        self._last_runs = runs
        self._quiet_s = self._quiet_s + elapsed if counting and not any(new) else 0.0
        cost = min(max(new) * self.run_s, elapsed)
        self.spent_s += cost
        self._credit = min(
            self._credit + self.share * elapsed - cost, 2 * SAVED_SECONDS * self.share
        )
        if counting:
            taken = sum(n * n for n in new) / max(sum(new), 1) * self.run_s
            self.watched_s += elapsed - (
                min(taken, elapsed / 2) if math.isfinite(self.share) else 0
            )

    def _attach(self) -> None:
        start, links = time.process_time(), ExitStack()
        links.enter_context(self.probes())
        self._links = links
        self._settle(counting=False)
        self.count(True)
        self._owed_s = time.process_time() - start

    def start(self, delay_s: float) -> None:
        self._last_time, self._last_runs = time.monotonic(), self.runs()
        self._credit = (SAVED_SECONDS - delay_s) * self.share
        if not delay_s or math.isinf(self.share):
            self._attach()

    def stop(self) -> None:
        if self._links:
            self.count(False)
            self._settle(counting=True)
            start = time.process_time()
            self._links.close()
            self._links = None
            self._settle(counting=False)
            self._credit -= self._owed_s + time.process_time() - start

    def step(self) -> float:
        """Attach or detach if it is time. Returns how long the next step can wait."""
        self._settle(counting=bool(self._links))
        if self._links and self._credit < SHORTEST_BURST * WORST_LOAD:
            self.stop()
        elif not self._links and self._credit >= SAVED_SECONDS * self.share:
            self._attach()
        if self._links:
            least = QUIET_WAIT if self._quiet_s >= QUIET_AFTER else SHORTEST_BURST
            return max(self._credit / WORST_LOAD, least)
        return SAVED_SECONDS - self._credit / self.share
