"""Counters that take turns. A script stands in for perf, which this machine may not have."""

import os

import pytest

from auditlens.bench.measure import Runner

# There are five counters. An empty loop ends before a sixth event's turn comes.
PERF = """#!/bin/sh
events=$4 output=$6; shift 7
case "$*" in *" empty "*) count=1000 short=yes;; *) count=5001000 short=;; esac
turn=0
for event in $(echo $events | tr , ' '); do
    turn=$((turn + 1))
    if [ "$short" ] && { [ $turn -gt 5 ] || [ $event = "$NEVER" ]; }
    then echo "<not counted>,,$event,0,0.00,,"
    else echo "$count,,$event,100,83.00,,"
    fi
done >$output
exec "$@"
"""


@pytest.mark.parametrize(
    ("never", "misses", "notes"),
    [("", 5000, set()), ("L1-dcache-load-misses", 5001, {"l1d_misses_baseline"})],
)
def test_an_event_that_the_empty_loop_missed_is_kept(tmp_path, monkeypatch, never, misses, notes):
    (perf := tmp_path / "perf").write_text(PERF)
    perf.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("NEVER", never)
    runner = Runner()
    for _ in range(2):
        found = runner.measure("work", 1000)
        assert (found.median("l1d_misses"), found.median("cycles")) == (misses, 5000)
        assert found.not_measured.keys() == notes
