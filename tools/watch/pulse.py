"""The readings that `watch` takes twice a second. They open no file, and so no rule logs them."""

from __future__ import annotations

import os
import platform
import time
from collections import deque
from collections.abc import Container
from contextlib import ExitStack, closing, suppress

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.gate.decision import WAITED, AuditState, through
from auditlens.analysis.incidents.changes import Policy, settings_in
from auditlens.analysis.incidents.moments import Moment
from auditlens.analysis.terms import DaemonState
from auditlens.gate import READINGS, Gate, work
from auditlens.host import checks
from auditlens.host.recording_lock import Recorders
from auditlens.host.requests import STATUS_FIELDS, senders_asleep
from auditlens.host.status import EVENTS, StatusReader, events_between, grown
from auditlens.top.backlog import CLOCK_MONOTONIC_COARSE
from auditlens.top.daemon_log import DaemonLog, log_of
from auditlens.watch.rule_follower import RuleFollower
from auditlens.watch.share import ShareSampler

# Seconds between netlink requests.
ASKING_SECONDS = 1.9  # where the kernel's memory cannot be read
LOGGED_ASKING_SECONDS = 10.0  # the same, where a rule logs them
SECONDS_PER_RULE = 0.02  # a longer list is listed less often there
LISTING_SECONDS = 30.0  # for the changes that leave no trace in that memory or in the log
UNLOGGED_MOMENTS = 10  # after which the log is looked for again
LOOKS_FOR_THE_LOG = 10  # a new daemon opens its log a moment after the kernel has heard of it


class _Daemon:
    """Its state, from a file that stays open."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._fd: int | None = None
        with suppress(OSError):
            self._fd = os.open(f"/proc/{pid}/stat", os.O_RDONLY)

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)

    def state(self) -> DaemonState:
        letter = b""
        with suppress(ProcessLookupError):
            if self._fd is not None:
                letter = os.pread(self._fd, 512, 0).rpartition(b") ")[2][:1]
        if letter in (b"", b"Z"):
            return "absent"
        return "stopped" if letter in (b"T", b"t") else "running"


class Pulse:
    """It keeps the gate up to date with what it reads."""

    def __init__(self, gate: Gate) -> None:
        assert gate.state
        self._gate, self._holds_records = gate, gate.state.holds_records
        self._held = ExitStack()
        self._reader = self._held.enter_context(closing(StatusReader(dict(gate.state.status))))
        self._reader.use_memory()
        self._follower = self._held.enter_context(closing(RuleFollower(gate.rules)))
        self.status = self._reader.read()
        self._readings = deque(gate.state.readings, maxlen=READINGS)
        self.policy = self.steady_policy = Policy(gate.rules, settings_in(self.status))
        self._was_changing = False
        self._daemon = _Daemon(self.status["pid"])
        self.log: DaemonLog | None = None
        self._looks_left = LOOKS_FOR_THE_LOG
        self._find_log()
        self._recorders = self._held.enter_context(closing(Recorders()))
        self._was_benchmarked = False
        self.why_not_sampled = ""
        self._sampler = self._open_sampler()
        self._weigh_our_calls()
        self._last = self._asked = self._listed = time.monotonic()
        self._log_at_listing = self._log_at_asking = 0
        self._unlogged = 0  # moments in a row that had events, and added nothing to the log

    def _open_sampler(self) -> ShareSampler | None:
        try:
            checks.require(checks.TRACING)
            return self._held.enter_context(closing(ShareSampler()))
        except AuditlensError as error:
            self.why_not_sampled = str(error)
            return None

    def close(self) -> None:
        self._held.close()
        self._daemon.close()
        if self.log:
            self.log.close()

    @property
    def hz(self) -> float:
        return self._sampler.hz if self._sampler else 0.0

    @property
    def reads_memory(self) -> bool:
        return self._reader.reads_memory and self._follower.sees_traces

    @property
    def gaps(self) -> dict[str, str]:
        """Why parts of the timeline are null."""
        reasons = {
            "asleep_s": WAITED not in self.status and "kernels before 5.9 do not count it",
            "events_per_s": EVENTS not in self.status and "the kernel's count is not readable",
            "log_bytes_per_s": not self.log and "no log that auditd writes was found",
            "audit_cpu_percent": self.why_not_sampled,
        }
        return {f"timeline.{name}": reason for name, reason in reasons.items() if reason}

    @property
    def asking_s(self) -> float:
        """The time between two netlink requests, where the kernel's memory cannot be read."""
        return LOGGED_ASKING_SECONDS if self.asking_footprint.records else ASKING_SECONDS

    @property
    def _listing_s(self) -> float:
        return max(self.asking_s, SECONDS_PER_RULE * len(self.policy.rules))

    @property
    def notice_s(self) -> float:
        """How long a change of the rules can go unnoticed, beyond the moment in which it is."""
        return 0.1 if self.reads_memory else self._listing_s + 1

    def own_footprint_in_words(self) -> str:
        """Empty if watching a quiet host logs nothing."""
        footprints = [self.tick_footprint, *([] if self.reads_memory else [self.asking_footprint])]
        return next(filter(None, (through(each, platform.machine()) for each in footprints)), "")

    def _weigh_our_calls(self) -> None:
        self.tick_footprint = self._gate.footprint(work.ticking(1))
        self.asking_footprint = self._gate.footprint(work.asking(0))

    @property
    def _log_position(self) -> int:
        return self.log.grown if self.log else 0

    def _find_log(self) -> None:
        self._looks_left -= 1
        with suppress(OSError):
            if path := log_of(self._daemon.pid):
                self._looks_left = 0
                if not self.log or path != self.log.path:
                    position = self._log_position
                    self.log = DaemonLog(path)
                    self.log.grown = position

    @property
    def _is_calm(self) -> bool:
        state = self._gate.state
        return state is not None and not state.in_trouble and not senders_asleep()

    def _must_not_ask(self) -> bool:
        """A rule logs each request, and nothing takes the records. A growing log ends that."""
        state = self._gate.state
        if not (state and self.asking_footprint.records):
            return False
        log_is_still = self.log is not None and self.log.grown == self._log_at_asking
        return state.daemon == "stopped" or (
            state.daemon == "absent" and state.panics and log_is_still
        )

    def _read_status(self, now: float, urgent: bool) -> dict[str, int]:
        due = now - self._asked >= self.asking_s or (urgent and not self.asking_footprint.records)
        may_ask = due and not self._must_not_ask()
        if may_ask:
            self._asked, self._log_at_asking = now, self._log_position
            if self.status["pid"] and self._gate.state and self._gate.state.daemon == "absent":
                self._reader.doubt_the_daemon()
        if self._reader.reads_memory or may_ask:
            with suppress(OSError):  # the last status stands until the kernel answers again
                return self._reader.read(from_thread=self._is_calm)
        return self.status

    def _listing_is_due(self, now: float) -> bool:
        """A change writes a record, so while the log does not grow, one is unlikely."""
        if self._must_not_ask():
            return False
        if self._follower.sees_traces:
            return not self.asking_footprint.records and now - self._listed >= LISTING_SECONDS
        log_is_still = self.log and self.log.grown == self._log_at_listing
        if log_is_still and self._daemon.state() == "running":
            return now - self._listed >= LISTING_SECONDS
        return self._was_changing or now - self._listed >= self._listing_s

    def _policy_changed(self, now: float) -> bool:
        if listing := self._listing_is_due(now):
            self._listed, self._log_at_listing = now, self._log_position
        changed = self._follower.changed(listing, self._is_calm)
        settings = settings_in(self.status)
        changed |= settings != self.policy.settings
        if not self._was_changing:
            self.steady_policy = self.policy
        if changed:
            self.policy = Policy(self._follower.rules, settings)
        self._was_changing = changed
        return changed

    def _follow_the_daemon(self) -> DaemonState:
        if self.status["pid"] != self._daemon.pid:
            self._daemon.close()
            self._daemon, self._looks_left = _Daemon(self.status["pid"]), LOOKS_FOR_THE_LOG
        if self._looks_left and self._daemon.pid:
            self._find_log()
        return self._daemon.state()

    def _notice_a_new_log(self, events: int | None, written: int | None) -> None:
        """SIGHUP can give the daemon another file."""
        self._unlogged = 0 if written else self._unlogged + bool(events)
        if events and self._unlogged == UNLOGGED_MOMENTS:
            self._looks_left = 1

    def _is_benchmarked(self, audit_samples: int) -> bool:
        """`record` times a loop of syscalls, which may have ended just before this reading."""
        was = self._was_benchmarked
        self._was_benchmarked = audit_samples > 1 and self._recorders.one_is_at_work()
        return was or self._was_benchmarked

    def take(self, own_pids: Container[int], urgent: bool) -> Moment:
        """What has happened since the last call. `urgent` is for when an incident is open."""
        now, before = time.monotonic(), self.status
        seconds, self._last = now - self._last, now
        self.status = status = self._read_status(now, urgent)
        daemon = self._follow_the_daemon()
        written = sum(part.end - part.start for part in self.log.growth()) if self.log else None
        busy, in_audit = self._sampler.take(status["pid"], own_pids) if self._sampler else (0, 0)
        changed = self._policy_changed(now)
        self._readings.append({name: status[name] for name in STATUS_FIELDS if name in status})
        state = AuditState(list(self._readings), daemon, self._holds_records)
        self._gate.follow(state, self._follower.rules)
        if changed:
            self._weigh_our_calls()
        events = events_between(before, status)
        if daemon == "running":
            self._notice_a_new_log(events, written)
        senders_asleep()  # which waits for those that have ended
        tick_s = time.clock_getres(CLOCK_MONOTONIC_COARSE)
        return Moment(
            end=now,
            seconds=seconds,
            backlog=status["backlog"],
            backlog_limit=status["backlog_limit"],
            longest_sleep_s=status.get("backlog_wait_time", 0) * tick_s,
            lost=grown(before, status, "lost"),
            asleep_s=grown(before, status, WAITED) * tick_s if WAITED in status else None,
            events=events,
            log_bytes=written,
            log_position=self._log_position,
            busy_samples=busy,
            audit_samples=in_audit,
            benchmarked=self._is_benchmarked(in_audit),
            auditd=daemon,
            rules_changed=changed,
        )
