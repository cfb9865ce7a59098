"""Attaching a tap in bursts, and keeping its counts by stretches of time."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from auditlens.analysis.impact.sample import Stretch
from auditlens.impact.tap import Tap
from auditlens.top.budget import CONTINUOUS, Allowance, Bursts

SHARE, BURST_S, LONGEST_WAIT = 0.005, 0.003, 0.1  # for a budget of 1%
FIRST_BURSTS = 6  # the first has the credit of so many, since it takes most of the samples
SHORTEST_STRETCH_S = 0.005
STRETCH_S, STRETCHES_AT_MOST = 0.1, 500  # in a long run they grow longer


@dataclass
class Watched:
    seconds: float
    counts: Counter[int] | None = field(default_factory=Counter)  # None between the bursts

    def stored(self, places: Mapping[int, str]) -> Stretch:
        """`places` gives each of the tap's sorts its place in the sample's list."""
        seconds = round(self.seconds, 6)
        if self.counts is None:
            return Stretch(seconds=seconds, counts=None)
        return Stretch(seconds=seconds, counts={places[s]: n for s, n in self.counts.items()})


class Recorder:
    def __init__(self, tap: Tap, budget: float | None) -> None:
        allowance = (
            Allowance(SHARE * budget, BURST_S * budget, LONGEST_WAIT) if budget else CONTINUOUS
        )
        self._tap, self.stretches = tap, list[Watched]()
        self._bursts = Bursts(
            tap.attached, self._switch, tap.runs, tap.run_s, allowance, most_taken=0.8
        )
        self._is_counting = False
        self._start = self._since = time.monotonic()
        self._watched_s = 0.0

    @property
    def probe_s(self) -> float:
        return self._bursts.spent_s

    @property
    def probe_share(self) -> float:
        return self.probe_s / ((self.probe_s + self._bursts.watched_s) or 1)

    def _cut(self) -> None:
        """End a watched stretch. Its length leaves out the time that the probe itself took."""
        counts, seconds = Counter(self._tap.new_counts()), self._bursts.watched_s - self._watched_s
        self._since, self._watched_s = time.monotonic(), self._bursts.watched_s
        last = self.stretches[-1] if self.stretches else None
        if last and last.counts is not None and seconds < SHORTEST_STRETCH_S:
            last.seconds += seconds
            last.counts += counts
        else:
            self.stretches.append(Watched(max(seconds, 1e-5), counts))

    def _switch(self, is_counting: bool) -> None:
        if is_counting:
            self._tap.new_counts()  # those of the moments of attaching and detaching
            self._end_gap()
        else:
            self._cut()
        self._is_counting = is_counting

    def _end_gap(self) -> None:
        if self.stretches:
            self.stretches.append(Watched(max(time.monotonic() - self._since, 1e-5), None))
        self._since = time.monotonic()

    def run(self, seconds: float, ended: Callable[[], bool], on_start: Callable[[], None]) -> None:
        bursts = self._bursts
        on_start()  # first, so that the calls which launch a command are not taken for the host's
        bursts.attach()
        try:
            bursts.begin(first_bursts=FIRST_BURSTS)
            while not ended() and (left := self._start + seconds - time.monotonic()) > 0:
                time.sleep(min(bursts.step(), left, LONGEST_WAIT))
                longest = max(STRETCH_S, (time.monotonic() - self._start) / STRETCHES_AT_MOST)
                if self._is_counting and time.monotonic() - self._since >= longest:
                    bursts.settle()
                    self._cut()
            if not self._is_counting:
                self._end_gap()
            bursts.end()
        finally:
            bursts.detach()
