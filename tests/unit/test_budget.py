"""The bursts and the rates that come of them, on a simulated clock."""

import random
from contextlib import contextmanager

import pytest
from scipy import stats

from auditlens.analysis.profile.rates import (
    Coverage,
    ProbedEvents,
    Sightings,
    poisson,
    timed_rate,
    walk_length,
)
from auditlens.top.budget import CONTINUOUS, Allowance, Bursts

ONE_PERCENT = Allowance(0.01, 0.005, 0.1)
RUN_S, ATTACH_S, TICK_S = 1e-6, 0.004, 0.001


class Host:
    """Time, a workload of so many calls a second, and a group of probes on it."""

    def __init__(self, rate_at, allowance=ONE_PERCENT):
        random.seed(1)
        self.now = self.cpu = self.runs = self.seen = self.calls = 0
        self.rate_at, self.attached, self.counting, self.starts = rate_at, False, False, []
        self.bursts = Bursts(
            self.probes,
            lambda on: setattr(self, "counting", on),
            lambda: [int(self.runs)],
            RUN_S,
            allowance,
            clock=lambda: self.now,
            cpu_clock=lambda: self.cpu,
        )

    @contextmanager
    def probes(self):
        self.attached, self.cpu = True, self.cpu + ATTACH_S / 2
        self.starts.append(self.now)
        yield
        self.attached, self.cpu = False, self.cpu + ATTACH_S / 2

    def run(self, seconds, others=()):
        self.bursts.attach()
        self.bursts.begin()
        for tick in range(1, round(seconds / TICK_S) + 1):
            calls = self.rate_at(self.now) * TICK_S
            self.now, self.calls = tick * TICK_S, self.calls + calls
            self.runs += calls * self.attached
            self.seen += calls * self.counting
            for other in others:
                other.now = self.now
                other.bursts.step()
            self.bursts.step()
        self.bursts.end()
        return self

    @property
    def cost(self):
        return (self.runs * RUN_S + self.cpu) / self.now


# Calls a second at each moment, and the most that the probes may cost over a minute.
WORKLOADS = {
    "a hot loop": (lambda _: 400_000, 0.0105),
    "just over the budget": (lambda _: 15_000, 0.0105),
    "50 ms in each second": (lambda now: 400_000 * (now % 1 < 0.05), 0.0105),
    "quiet, then hot": (lambda now: 400_000 * (now > 30), 0.0105),
}


@pytest.mark.parametrize("case", WORKLOADS)
def test_the_probes_keep_to_their_share(case):
    rate_at, most = WORKLOADS[case]
    host = Host(rate_at).run(60)
    assert 0.004 < host.cost <= most and host.bursts.has_gaps
    assert host.bursts.spent_s == pytest.approx(host.runs * RUN_S, rel=0.01)


def test_bursts_are_spread_over_the_whole_run_at_uneven_steps():
    starts = Host(lambda _: 400_000).run(60).starts
    assert {int(start // 3) for start in starts} == set(range(20))
    assert len({round(later - start, 1) for start, later in zip(starts, starts[1:])}) > 3


@pytest.mark.parametrize(
    ("rate", "allowance"), [(0, ONE_PERCENT), (5000, ONE_PERCENT), (1e6, CONTINUOUS)]
)
def test_probes_stay_on_where_they_can(rate, allowance):
    host = Host(lambda _: rate, allowance).run(20)
    assert (host.starts, host.bursts.has_gaps, host.seen) == ([0], False, host.calls)


def test_an_idle_group_leaves_its_credit_to_its_heir():
    heir, idle = Host(lambda _: 400_000), Host(lambda _: 0)
    idle.bursts.heir = heir.bursts
    idle.bursts.attach()
    idle.bursts.begin()
    assert 0.017 < heir.run(60, [idle]).cost < 0.0205


@pytest.mark.parametrize("count", [0, 1, 5, 40, 1000])
def test_poisson_intervals_equal_the_exact_ones(count):
    low = stats.chi2.ppf(0.025, 2 * count) / 2 if count else 0
    high = stats.chi2.ppf(0.975, 2 * count + 2) / 2
    assert poisson(count) == pytest.approx((low, count, high), rel=0.01, abs=0.02)


def test_what_the_bursts_missed_is_found_from_the_samples():
    events = ProbedEvents(Coverage(2.5, 10), Sightings(6000, 100), 297)
    low, likely, high = events.rate(Sightings(6000, 100, 300))
    assert low < likely == (6000 + 300 * 60) / 10 < high < 1.5 * likely
    unseen = events.rate(Sightings())
    assert unseen.figure is None and unseen.interval[1] > 0


def test_intervals_cover_a_job_that_works_between_the_bursts():
    """The bursts see anything from none of its calls to four times their fair share."""
    rng, covered = random.Random(1), 0
    for _ in range(500):
        calls, walk_ns = rng.randrange(10_000, 3_000_000), rng.uniform(100, 2000)
        seen = int(calls * 0.01 * rng.uniform(0, 4))
        samples = stats.poisson.rvs(
            (calls - seen) * walk_ns * 297 / 1e9, random_state=rng.randrange(1 << 30)
        )
        length = walk_length(walk_ns * rng.uniform(0.8, 1.25))
        low, _, high = timed_rate(seen, samples, length, 297, Coverage(0.1, 10))
        covered += low <= calls / 10 <= high
    assert covered >= 475
