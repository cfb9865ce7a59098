"""The kernel's queue of records, over the course of a profile."""

from __future__ import annotations

import time

from auditlens.analysis.profile.schema import Backlog
from auditlens.host import netlink, tasks

FAILURE_MODES = {0: "silent", 1: "printk", 2: "panic"}
CLOCK_MONOTONIC_COARSE = 6  # its resolution is the kernel's tick
WAITED = "backlog_wait_time_actual"  # in ticks; Linux 5.9 and later


class BacklogWatch:
    def __init__(self) -> None:
        self._first = self._last = netlink.read_status()
        self._peak = self._first["backlog"]

    @property
    def auditd_pid(self) -> int:
        return self._last["pid"]

    def poll(self) -> None:
        self._last = netlink.read_status()
        self._peak = max(self._peak, self._last["backlog"])

    def _grown(self, name: str) -> int:
        """The counters can be reset, and then they count from zero."""
        grown = self._last[name] - self._first[name]
        return grown if grown >= 0 else self._last[name]

    def summary(
        self, probed_asleep_s: float | None, whole_host: bool, daemon_cores: float
    ) -> Backlog:
        status, asleep_s = self._last, probed_asleep_s
        if whole_host and WAITED in status:
            asleep_s = self._grown(WAITED) * time.clock_getres(CLOCK_MONOTONIC_COARSE)
        daemon = tasks.daemon_state(status["pid"])
        # A task can miss its wake-up, and sleep on while the queue is empty.
        stalled = daemon == "stopped" or 0 < status["backlog_limit"] < status["backlog"]
        return {
            "limit": status["backlog_limit"],
            "length": status["backlog"],
            "peak": self._peak,
            "change": status["backlog"] - self._first["backlog"],
            "lost": self._grown("lost"),
            "asleep_s": asleep_s and round(asleep_s, 3),
            "asleep_now": tasks.asleep_on_backlog()[:100] if stalled else [],
            "failure_mode": FAILURE_MODES[status["failure"]],
            "auditd": daemon,
            "daemon_cores": round(daemon_cores, 4),
        }
