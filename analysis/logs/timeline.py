"""A log over time: how long it covers, its peaks, its largest rise, and the change before that."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from auditlens.analysis.logs.kinds import OTHERS, keys_in
from auditlens.analysis.logs.notes import Change
from auditlens.analysis.logs.tally import Step, Tally
from auditlens.analysis.profile.volume import DAY

MOST_BARS = 96
PEAKS = 3
RISE = 3  # times the rate before
SHORTEST_BEFORE_S = 3  # of log before a rise, for there to be a rate to compare with
SMALLEST_RISE = 0.1  # of the log's bytes
SOON_BEFORE_S = 600  # a change to other keys is mentioned only if it came this shortly before
LONGEST_SILENCE_S = 100 * DAY
_ROUND_STEPS = (1, 5, 10, 30, 60, 300, 600, 1800, 3600, 21600, DAY)


class Bar(NamedTuple):
    start_s: int
    seconds: int
    events: int
    bytes: int
    key: str | None  # that has most of its bytes


class Rise(NamedTuple):
    start_s: int
    end_s: int
    bytes_per_s_before: float
    bytes_per_s: float
    key: str | None  # that grew most
    goes_on: bool  # to the end of the log


def _bytes_by_time(steps: Iterable[Step]) -> dict[int, int]:
    by_time = Counter[int]()
    for step in steps:
        by_time[step.start_s] += step.bytes
    return dict(by_time)


def _silence(earlier_s: int, later_s: int, step_s: int) -> int:
    """A longer one is a wrong clock, or a file from another age, and does not count."""
    gap = later_s - earlier_s - step_s
    return gap if gap <= LONGEST_SILENCE_S else 0


def covered_seconds(tally: Tally) -> float:
    if tally.first_ms is None or tally.last_ms is None:
        return 0.0
    times = list(_bytes_by_time(tally.steps))
    holes = (later - earlier - tally.step_s for earlier, later in zip(times, times[1:]))
    return (tally.last_ms - tally.first_ms) / 1000 - sum(
        hole for hole in holes if hole > LONGEST_SILENCE_S
    )


def _main_key(by_key: Counter[str]) -> str | None:
    key = max(sorted(by_key), key=by_key.__getitem__)
    return None if key == OTHERS else ",".join(keys_in(key)) or None


def bars(tally: Tally) -> list[Bar]:
    """Of a round width, in order of time. Those with no event are left out."""
    wanted = max(covered_seconds(tally) / MOST_BARS, tally.step_s)
    width = next((n for n in _ROUND_STEPS if n >= wanted), 0)
    width = width or math.ceil(wanted / tally.step_s) * tally.step_s
    events, by_key = Counter[int](), dict[int, Counter[str]]()
    for step in tally.steps:
        start = step.start_s // width * width
        events[start] += step.events
        by_key.setdefault(start, Counter())[step.key] += step.bytes
    return [
        Bar(start, width, events[start], sum(keys.values()), _main_key(keys))
        for start, keys in by_key.items()
    ]


def peaks(all_bars: Sequence[Bar]) -> list[Bar]:
    """The highest bars that are higher than their neighbours."""
    height = {bar.start_s: bar.bytes for bar in all_bars}
    tops = [
        bar
        for bar in all_bars
        if height.get(bar.start_s - bar.seconds, 0) < bar.bytes
        and bar.bytes >= height.get(bar.start_s + bar.seconds, 0)
    ]
    return sorted(tops, key=lambda bar: -bar.bytes)[:PEAKS]


def _surge(by_time: dict[int, int], step_s: int) -> tuple[int, int, int]:
    """The stretch with most bytes above the average: its start, its end, and the seconds before.

    This is Kadane's search for the run of numbers that has the largest sum.
    """
    times = list(by_time)
    silences = [0, *(_silence(one, other, step_s) for one, other in zip(times, times[1:]))]
    average = sum(by_time.values()) / (sum(silences) + len(times) * step_s)
    best, best_excess = (times[0], times[0] + step_s, 0), -math.inf
    excess, start, before, elapsed = 0.0, times[0], 0, 0
    for time, silence in zip(times, silences):
        excess -= average * silence
        elapsed += silence
        if excess <= 0:
            excess, start, before = 0.0, time, elapsed
        excess += by_time[time] - average * step_s
        elapsed += step_s
        if excess > best_excess:
            best, best_excess = (start, time + step_s, before), excess
    return best


def largest_rise(tally: Tally) -> Rise | None:
    if not (by_time := _bytes_by_time(tally.steps)):
        return None
    start, end, seconds_before = _surge(by_time, tally.step_s)
    if seconds_before < SHORTEST_BEFORE_S:
        return None
    before, during = Counter[str](), Counter[str]()
    for step in tally.steps:
        if step.start_s < end:
            (before if step.start_s < start else during)[step.key] += step.bytes
    rate_before, rate = sum(before.values()) / seconds_before, sum(during.values()) / (end - start)
    if rate < RISE * rate_before or sum(during.values()) < SMALLEST_RISE * tally.event_bytes:
        return None
    # What each key wrote beyond its earlier rate.
    grown = Counter(
        {k: round(n - before[k] * (end - start) / seconds_before) for k, n in during.items()}
    )
    goes_on = max(by_time) - end <= max(tally.step_s, (end - start) / 10)
    return Rise(start, end, rate_before, rate, _main_key(grown), goes_on)


def brings_key(change: Change, rise: Rise) -> bool:
    return bool(change.added_keys & set((rise.key or "").split(",")))


def change_before(rise: Rise, changes: Iterable[Change], step_s: int) -> Change | None:
    """The one that first brought the rising key, or else the last shortly before the rise."""
    earlier = [change for change in changes if change.first_ms < 1000 * (rise.start_s + step_s)]
    keys = set((rise.key or "").split(","))
    introducing = [change for change in earlier if change.new_keys & keys]
    recent = [change for change in earlier if change.last_ms / 1000 > rise.start_s - SOON_BEFORE_S]
    with_the_key = [change for change in recent if brings_key(change, rise)]
    for found in (with_the_key, introducing, recent):
        if found:
            return max(found, key=lambda change: change.last_ms)
    return None
