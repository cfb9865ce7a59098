"""When an incident begins and ends."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from auditlens.analysis.incidents.course import STEPS_KEPT
from auditlens.analysis.incidents.moments import MOMENTS_KEPT, Moment, in_steps, merged
from support.incidents import Host


@pytest.mark.parametrize(
    ("trouble", "kind"),
    [
        ({"lost": 1}, "lost"),
        ({"auditd": "stopped"}, "daemon"),
        ({"auditd": "absent"}, "daemon"),
        ({"backlog": 7000}, "backlog"),
        ({"asleep_s": 0.004}, "backlog"),
        ({"events": 500}, "volume"),
        ({"busy_samples": 23, "audit_samples": 14}, "cpu"),
        ({"rules_changed": True}, "rules"),
    ],
)
def test_three_seconds_of_trouble_are_one_incident(trouble, kind):
    host = Host().goes(60).goes(3, **trouble).goes(9.5)
    assert host.seen == [([kind], "open")]
    assert host.goes(60).seen == [([kind], "over")]


@pytest.mark.parametrize(
    ("usual", "seconds", "then"),
    [
        ({}, 0.5, {"events": 300}),  # a login
        ({"events": 1000}, 30, {"events": 2500}),  # under three times the usual
        ({"backlog_limit": 0}, 30, {"backlog": 50_000}),
        ({"auditd": "absent"}, 30, {}),  # there never was one
        ({"busy_samples": 8, "audit_samples": 3}, 30, {"busy_samples": 24, "audit_samples": 9}),
        ({"busy_samples": 24, "audit_samples": 5}, 30, {"busy_samples": 5}),  # other work ended
        ({}, 3, {"busy_samples": 24, "audit_samples": 20, "benchmarked": True}),
        ({}, 30, {"busy_samples": 1, "audit_samples": 1}),  # all of next to nothing
    ],
)
def test_these_are_no_incident(usual, seconds, then):
    assert Host(**usual).goes(60).goes(seconds, **then).goes(20).seen == []


@pytest.mark.parametrize(("busy", "share"), [(24, 0.02), (24, 0.5), (3, 0.4), (375, 0.2)])
def test_chance_raises_no_incident_in_an_hour_of_steady_work(busy, share):
    host, draw = Host(), random.Random(busy).random
    for _ in range(7200):
        hits = sum(draw() < share for _ in range(busy))
        host.goes(0.5, busy_samples=busy, audit_samples=hits, events=round(100 + 200 * draw()))
    assert host.seen == []


def test_a_modest_jump_in_share_is_found_by_the_long_window():
    host = Host(busy_samples=24, audit_samples=1).goes(60)
    assert host.goes(10, audit_samples=6).seen == [(["cpu"], "open")]


def test_the_records_of_loading_rules_are_no_flood():
    host = Host().goes(60).goes(1, rules_changed=True, events=400).goes(0.5, events=400)
    assert host.goes(20).seen == [(["rules"], "over")]


def test_a_daemon_that_catches_up_is_no_flood_where_only_bytes_are_known():
    host = Host(events=None, log_bytes=50_000).goes(60).goes(20, auditd="stopped", log_bytes=0)
    assert host.goes(0.5, log_bytes=2_000_000).goes(20).seen == [(["daemon"], "over")]


def test_a_flood_that_recurs_is_an_incident_each_time():
    host = Host().goes(60)
    for _ in range(50):
        host.goes(3, events=500, busy_samples=24, audit_samples=20).goes(15)
    assert host.seen == [(["volume", "cpu"], "over")] * 50
    assert len({course.id for course in host.closed}) == 50


def test_a_flood_that_stays_becomes_the_usual_level_and_a_greater_one_is_still_seen():
    host = Host().goes(60).goes(900, events=500)
    assert host.seen == [(["volume"], "new level")]
    assert host.goes(3, events=5000).seen[1:] == [(["volume"], "open")]


def test_a_loss_that_never_ends_hides_no_later_incident_and_takes_bounded_memory():
    host = Host().goes(60).goes(3600, lost=2).goes(1, lost=2, rules_changed=True).goes(20, lost=2)
    assert host.seen == [(["rules"], "over"), (["lost"], "open")]
    (endless,) = host.tracker.open
    assert len(endless.steps) <= STEPS_KEPT and len(host.tracker.memory) == MOMENTS_KEPT
    assert sum(step.lost for step in endless.steps) == 2 * 2 * 3621


def test_a_sleep_that_outlasts_its_stall_belongs_to_it():
    host = Host().goes(60).goes(3, backlog=8193).goes(58).goes(0.5, asleep_s=120.0).goes(20)
    assert host.seen == [(["backlog"], "over")] and host.closed[0].late_sleep_s == 120
    assert len(host.goes(0.5, asleep_s=0.2).seen) == 2


@settings(max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99)), min_size=1), st.floats(0.1, 20))
def test_longer_steps_lose_no_count_no_time_and_no_peak(counts, seconds):
    moments = [Moment(n / 2 + 0.5, 0.5, backlog=a, lost=b) for n, (a, b) in enumerate(counts)]
    assert merged(in_steps(moments, seconds)) == merged(moments)


def test_bursts_that_keep_coming_become_usual_and_hide_no_greater_flood():
    host = Host().goes(60)
    for _ in range(150):
        host.goes(2, events=500).goes(6)
    assert host.seen == [(["volume"], "new level")]
    assert host.goes(3, events=10_000).goes(400).seen[1:] == [(["volume"], "over")]
    assert len(host.goes(3, events=500).seen) == 3  # the bursts have been gone for long enough


def test_the_return_of_the_daemon_is_no_flood_where_only_bytes_are_known():
    host = Host(events=None, log_bytes=150_000).goes(60).goes(400, auditd="absent", log_bytes=0)
    assert host.goes(60).seen == [(["daemon"], "over")]


def test_a_second_stall_is_not_taken_for_a_late_wake_up():
    host = Host().goes(60).goes(3, backlog=8193).goes(30).goes(0.5, backlog=3000, asleep_s=40.0)
    assert len(host.seen) == 2
