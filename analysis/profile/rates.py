"""Rates with intervals, from counts that cover only part of a run.

Probes count exactly, but only while they are attached, and a job may do all its work between two
bursts. Timer samples are few, but they fall evenly over the whole run. So a total is what the
probes saw, plus the samples that fell between the bursts, each taken for as many calls or events as
fit in one sampling period.

For example, probes saw 6,000 events while 100 samples found the kernel writing one, so a sample
stands for 60 events. Another 300 fell between the bursts. The total is 6,000 + 300 x 60.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from auditlens.analysis.profile_schema import Interval

Z_95 = 1.96
ENOUGH_SAMPLES = 10  # to say what one of them stands for
OTHER_KIND = 2.0  # one kind of event is taken to cost within this factor of the average
WALK_ERROR, WALK_ERROR_NS = 1.5, 20  # how far a walk's timed length may be from its true one
CLOSE = 1.3  # two rates within this factor, and the samples' own error, agree
EVENT_NS = (1_000, 20_000, 500_000)  # the least, usual and most that writing an event takes


class Range(NamedTuple):
    low: float
    likely: float
    high: float

    @classmethod
    def exactly(cls, value: float) -> Range:
        return cls(value, value, value)

    def times(self, other: Range) -> Range:
        return Range(self.low * other.low, self.likely * other.likely, self.high * other.high)

    def scaled(self, factor: float) -> Range:
        return self.times(Range.exactly(factor))

    def widened(self, factor: float) -> Range:
        return self.times(Range(1 / factor, 1, factor))

    def into(self, amount: float) -> Range:
        """How often this goes into `amount`."""
        return Range(amount / self.high, amount / self.likely, amount / self.low)

    @property
    def interval(self) -> Interval:
        """Rounded outwards, to one decimal."""
        return math.floor(round(10 * self.low, 6)) / 10, math.ceil(round(10 * self.high, 6)) / 10

    @property
    def figure(self) -> float | None:
        """Null where nothing was seen though something may have happened."""
        return round(self.likely, 1) if self.likely or not self.high else None


def total_of(ranges: Iterable[Range]) -> Range:
    parts = list(ranges)
    return Range(*(sum(part[end] for part in parts) for end in range(3)))


def poisson(count: int) -> Range:
    """The 95% interval of a mean that gave this count, by Byar's approximation."""
    more = count + 1
    high = more * (1 - 1 / (9 * more) + Z_95 / (3 * math.sqrt(more))) ** 3
    if not count:
        return Range(0, 0, high)
    return Range(count * (1 - 1 / (9 * count) - Z_95 / (3 * math.sqrt(count))) ** 3, count, high)


@dataclass(frozen=True)
class Coverage:
    watched_s: float
    duration_s: float

    @property
    def complete(self) -> bool:
        return self.watched_s >= self.duration_s

    @property
    def share(self) -> float:
        return min(self.watched_s / self.duration_s, 1.0)


def rate_of(seen: int, unwatched_samples: int, per_sample: Range, coverage: Coverage) -> Range:
    """Per second of the whole run."""
    total = Range.exactly(seen)
    if not coverage.complete:
        total = total_of([total, poisson(unwatched_samples).times(per_sample)])
    return total.scaled(1 / coverage.duration_s)


def timed_rate(
    seen: int, unwatched_samples: int, each_ns: Range, hz: float, coverage: Coverage
) -> Range:
    """The rate of walks or records, each of which takes so long.

    In a steady workload the bursts' own rate is the more precise, so it stands if the samples come
    close to it. If they do not, theirs stands. The interval takes in both.
    """
    sampled = rate_of(seen, unwatched_samples, each_ns.into(1e9 / hz), coverage)
    if coverage.complete:
        return sampled
    in_bursts = seen / coverage.watched_s
    if unwatched_samples:
        close = CLOSE + 1 / math.sqrt(unwatched_samples)
        steady = sampled.likely / close <= in_bursts <= sampled.likely * close
    else:
        steady = in_bursts <= sampled.high
    likely = in_bursts if steady else sampled.likely
    return Range(min(sampled.low, in_bursts), likely, max(sampled.high, in_bursts))


def walk_length(timed_ns: float) -> Range:
    shortest = max(timed_ns / WALK_ERROR - WALK_ERROR_NS, 2)
    return Range(shortest, max(timed_ns, 2), timed_ns * WALK_ERROR + WALK_ERROR_NS)


@dataclass(frozen=True)
class Sightings:
    """What was seen of one rule's events, or of one process's."""

    events: int = 0
    # Timer samples that found it writing a record, while events were and were not being counted.
    watched_samples: int = 0
    unwatched_samples: int = 0
    # Where slices of the log were read: the events that those stand for, and the variance of that.
    projected: float = 0.0
    variance: float = 0.0

    @classmethod
    def in_slices(cls, counts: Mapping[int, int], weight: float) -> Sightings:
        """`counts` has the events of each slice that held any, by the number of its stretch.

        A stretch is `weight` times as long as its one slice. The variance comes from the
        differences between neighbouring slices, with an empty one added at each end: a steady flood
        is then known closely, and scattered events only roughly. This errs on the wide side.
        """
        events = sum(counts.values())
        spread = sum(count * (count - counts.get(n - 1, 0)) for n, count in counts.items())
        return cls(events, projected=weight * events, variance=weight * (weight - 1) * spread)

    def __add__(self, other: Sightings) -> Sightings:
        return Sightings(
            self.events + other.events,
            self.watched_samples + other.watched_samples,
            self.unwatched_samples + other.unwatched_samples,
            self.projected + other.projected,
            self.variance + other.variance,
        )

    @property
    def samples(self) -> int:
        return self.watched_samples + self.unwatched_samples


class EventRates(Protocol):
    @property
    def share(self) -> float:
        """Of the run, in which events were counted."""

    def rate(self, sightings: Sightings) -> Range: ...


@dataclass(frozen=True)
class ProbedEvents:
    """Events that a probe counted, for all of the run or in bursts."""

    coverage: Coverage
    everyone: Sightings
    hz: float

    @property
    def share(self) -> float:
        return self.coverage.share

    def per_sample(self, sightings: Sightings) -> Range:
        if sightings.events and sightings.watched_samples >= ENOUGH_SAMPLES:
            return poisson(sightings.watched_samples).into(sightings.events)
        if self.everyone.events and self.everyone.watched_samples >= ENOUGH_SAMPLES:
            return self.per_sample(self.everyone).widened(OTHER_KIND)
        return Range(*EVENT_NS).into(1e9 / self.hz)

    def rate(self, sightings: Sightings) -> Range:
        per_sample = self.per_sample(sightings)
        return rate_of(sightings.events, sightings.unwatched_samples, per_sample, self.coverage)


@dataclass(frozen=True)
class LoggedEvents:
    """Events that were read from the daemon's log, whole or in slices."""

    duration_s: float
    share: float  # of the log's new bytes, that were read
    between_slices: float  # the most events that can lie between two slices
    missing: float  # events that the kernel counted, and the log does not hold yet

    def rate(self, sightings: Sightings) -> Range:
        error = Z_95 * math.sqrt(sightings.variance)
        low = max(sightings.projected - error, sightings.events)
        high = sightings.projected + error + self.between_slices + self.missing
        return Range(low, sightings.projected, high).scaled(1 / self.duration_s)
