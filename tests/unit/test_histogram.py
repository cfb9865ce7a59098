import random
import statistics
from bisect import bisect_right

import pytest

from auditlens.analysis.histogram import BUCKETS, Timings, bucket_floor

FLOORS = [bucket_floor(index) for index in range(BUCKETS)]


def timings_of(times):
    buckets = [0] * BUCKETS
    for ns in times:
        buckets[bisect_right(FLOORS, ns) - 1] += 1
    return Timings(len(times), 0, sum(times), max(times), buckets)


def test_percentiles_are_close_and_net_of_probe_cost():
    draw = random.Random(2)
    times = [int(draw.lognormvariate(6, 0.5)) + 50 for _ in range(20000)]
    summary = timings_of(times).summary(50)
    exact = statistics.quantiles(times, n=100)
    assert summary["mean_ns"] == pytest.approx(statistics.mean(times) - 50, abs=0.1)
    for percent in (50, 90, 99):
        assert summary[f"p{percent}_ns"] == pytest.approx(exact[percent - 1] - 50, rel=0.02)


def test_no_timed_walk_is_null_not_zero():
    summary = Timings(samples=3, preempted=3).summary(10)
    assert (summary["samples"], summary["mean_ns"], summary["p99_ns"]) == (3, None, None)


def test_pauses_during_calibration_do_not_raise_the_probe_cost():
    steady = [1700] * 1999
    assert timings_of(steady).steady_cost(1700.0) == 1700.0
    paused = timings_of([*steady, 100_000_000])
    assert paused.steady_cost(paused.sum_ns / paused.timed) == pytest.approx(1700, rel=0.06)
