"""The kernel's queue of records and its readers, over the course of a profile."""

from __future__ import annotations

import time
from collections import Counter

from auditlens.analysis.gate.decision import LOCKED, WAITED
from auditlens.analysis.profile_schema import Backlog, Consumer, Listener
from auditlens.analysis.terms import ConsumerKind, Stall
from auditlens.host import consumers, tasks
from auditlens.host.status import StatusReader, events_between, grown

FAILURE_MODES = {0: "silent", 1: "printk", 2: "panic"}
CLOCK_MONOTONIC_COARSE = 6  # its resolution is the kernel's tick
BLOCKED_POLLS = 2  # in a row, before a daemon counts as blocked
FEW_TASKS = 30  # to look at for sleepers, where a rule logs each look
LAGGING_BYTES = 1 << 16
NAMES_KEPT = 100


class BacklogWatch:
    """With `sparing`, it leaves out whatever takes many syscalls."""

    def __init__(self, status: dict[str, int], sparing: bool) -> None:
        self.reader, self._sparing = StatusReader(status), sparing
        self._daemon = tasks.daemon_state(status["pid"])
        self._owners: dict[int, str | None] = {}
        self._start_from(status)

    def _start_from(self, status: dict[str, int]) -> None:
        self._first = self._last = status
        self._peak = status["backlog"]
        self._stall: Stall | None = "stopped" if self._daemon == "stopped" else None
        self._obstacles = Counter[tuple[ConsumerKind, str]]()
        self._blocked_polls = 0
        self._cpu_ns_when_free: int | None = None  # the daemon's, if the last look found it free
        self._occasions = self._next_search = 0  # in polls of a blocked daemon with a calm queue
        self._drops = {found.inode: found.dropped for found in consumers.listener_sockets()}

    def restart(self) -> None:
        """Count from now, so that what our own start may have caused is left out."""
        self._start_from(self.reader.read())

    @property
    def auditd_pid(self) -> int:
        return self._last["pid"]

    @property
    def length(self) -> int:
        return self._last["backlog"]

    @property
    def stalled(self) -> bool:
        return self._stall is not None

    @property
    def lost(self) -> int:
        return grown(self._first, self._last, "lost")

    @property
    def events(self) -> int | None:
        return events_between(self._first, self._last)

    def poll(self, *, last: bool = False) -> None:
        before, status = self._last, self.reader.read(last=last)
        self._last, self._peak = status, max(self._peak, status["backlog"])
        self._daemon = tasks.daemon_state(status["pid"])
        pressed = 0 < status["backlog_limit"] <= 2 * status["backlog"] or any(
            status.get(name) != before.get(name) for name in ("lost", WAITED)
        )
        if self._daemon == "stopped":
            self._stall = "stopped"
        found = None
        if self._daemon == "running" and (pressed or not self._sparing):
            found = self._look_at_daemon(even_if_idle=pressed or last)
        blocked = found is not None and found["kind"] != "auditd"
        if blocked and not pressed:
            pressed = self._finds_sleepers(last)
        if found and pressed:
            self._obstacles[found["kind"], found["detail"]] += 1
        self._blocked_polls = self._blocked_polls + 1 if blocked and pressed else 0
        if self._blocked_polls >= BLOCKED_POLLS:
            self._stall = self._stall or "blocked"

    def _look_at_daemon(self, even_if_idle: bool) -> Consumer | None:
        """What the daemon is doing, or None if it was free at the last look and has not run since.

        A look reads several files for each thread, and a daemon has to run to become blocked.
        """
        cpu_ns = tasks.cpu_time_ns(self.auditd_pid)
        if cpu_ns is not None and cpu_ns == self._cpu_ns_when_free and not even_if_idle:
            return None
        found = consumers.what_holds_up(self.auditd_pid)
        self._cpu_ns_when_free = cpu_ns if found and found["kind"] == "auditd" else None
        return found

    def _finds_sleepers(self, last: bool) -> bool:
        """Tasks that sleep on an empty queue are pressure too, though they move no counter.

        The search reads every task, and a healthy daemon often waits for its disk. So each search
        that finds nobody doubles the number of occasions that pass before the next one.
        """
        self._occasions += 1
        due = last or self._blocked_polls > 0 or self._occasions >= self._next_search
        if self.stalled or not due:
            return False
        if tasks.find_sleepers(None, with_hidden=False).on_backlog:
            return True
        self._next_search = 2 * self._occasions
        return False

    def _consumer(self) -> Consumer | None:
        """A disk or a plugin that was in the way a third of the time outranks the daemon itself."""
        looks = sum(self._obstacles.values())
        for (kind, detail), count in self._obstacles.most_common():
            of_kind = sum(n for (other, _), n in self._obstacles.items() if other == kind)
            if kind != "auditd" and 3 * max(of_kind, count) >= looks:
                return {"kind": kind, "detail": detail}
        for (kind, detail), _ in self._obstacles.most_common(1):
            return {"kind": kind, "detail": detail}
        return None

    def _listeners(self) -> list[Listener]:
        lagging: list[Listener] = []
        for inode, queued, dropped in consumers.listener_sockets():
            missed = dropped - self._drops.get(inode, 0)
            if missed or queued > LAGGING_BYTES:
                if inode not in self._owners and not self._sparing:
                    self._owners[inode] = consumers.owner_of(inode)
                owner = self._owners.get(inode)
                lagging.append({"process": owner, "queued_bytes": queued, "dropped": missed})
        return lagging

    def _asleep_now(self, thorough: bool) -> tasks.Sleepers:
        """The kernel wakes one task at a time, so one can sleep on while the queue is empty."""
        status = self._last
        trouble = self.stalled or 0 < status["backlog_limit"] < status["backlog"]
        if trouble or (thorough and not status["backlog"] and not self._sparing):
            most_tasks = FEW_TASKS if self._sparing else None
            return tasks.find_sleepers(most_tasks, with_hidden=thorough and not self.stalled)
        return tasks.Sleepers([], [])

    def summary(
        self,
        probed_asleep_s: float | None = None,
        whole_host: bool = True,
        daemon_cores: float | None = None,
        thorough: bool = False,
    ) -> Backlog:
        status, asleep_s = self._last, probed_asleep_s
        if WAITED in status and (whole_host or asleep_s is None):
            asleep_s = grown(self._first, status, WAITED) * time.clock_getres(
                CLOCK_MONOTONIC_COARSE
            )
        sleepers = self._asleep_now(thorough)
        return {
            "limit": status["backlog_limit"],
            "length": status["backlog"],
            "peak": self._peak,
            "change": status["backlog"] - self._first["backlog"],
            "lost": self.lost,
            "lost_since_boot": status["lost"],
            "asleep_s": asleep_s and round(asleep_s, 3),
            "asleep_now": sleepers.on_backlog[:NAMES_KEPT],
            "hidden_sleepers": sleepers.hidden[:NAMES_KEPT],
            "failure_mode": FAILURE_MODES[status["failure"]],
            "rate_limit": status["rate_limit"],
            "wait_time": status.get("backlog_wait_time"),
            "locked": status["enabled"] == LOCKED,
            "auditd": self._daemon,
            "auditd_pid": status["pid"],
            "stall": self._stall,
            "consumer": self._consumer(),
            "listeners": self._listeners(),
            "daemon_cores": daemon_cores and round(daemon_cores, 4),
        }
