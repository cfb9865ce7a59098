"""Running a profile: passing the gate, taking a way, and keeping it going."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.gate.decision import Choice, Way
from auditlens.analysis.gate.footprint import Work
from auditlens.analysis.profile.stall import Judgement, judge_backlog
from auditlens.analysis.profile_schema import Profile
from auditlens.gate import Gate, work
from auditlens.gate.checks import check_audit
from auditlens.host import checks, tasks
from auditlens.top.backlog import BacklogWatch
from auditlens.top.daemon_log import DaemonLog, log_of
from auditlens.top.observer import EVENTS, RECORDS, SAMPLES, WALKS, Observer
from auditlens.top.options import TopOptions

READ_SECONDS = 1.0
FIRST_READ_SECONDS = 0.5
LONGEST_WAIT = 0.25
DRAIN_SECONDS, DRAIN_GAP = 3.0, 0.2  # for the daemon to catch up, before and after a run
DRAWING_SHARE, LONGEST_FRAME_SECONDS = 0.005, 5.0  # the share is of one CPU
LOG_VOLUME = "volume.host_bytes_per_day"


class Session:
    """As a context manager it passes the gate and loads what it may. `start` begins to measure.

    `on_backlog` is called once, as soon as the verdict is certain to be `backlog`.
    """

    def __init__(
        self, options: TopOptions, on_backlog: Callable[[Judgement], None] | None = None
    ) -> None:
        self.options, self._on_backlog = options, on_backlog
        self._stack, self._lookout = ExitStack(), ExitStack()
        self._start = self._last_read = time.monotonic()
        self._end: tuple[float, float] | None = None

    def __enter__(self) -> Session:
        checks.require(checks.ACCESS)
        self.gate = gate = self._open_gate()
        checks.insist(check_audit(gate))
        assert gate.state
        self.sparing = gate.logs_our_calls
        self.backlog = BacklogWatch(dict(gate.state.status), self.sparing)
        self._tell_of_backlog()
        with ExitStack() as stack:
            stack.enter_context(closing(self.backlog.reader))
            stack.enter_context(self._lookout)
            self.choice, self.observer = self._open_way()
            stack.enter_context(closing(self.observer))
            if self.choice.way is not Way.STATUS_ONLY:
                self.backlog.reader.use_memory()
                self._follow_log(stack)
            self.clock = gate.machine()["clock"]
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _open_gate(self) -> Gate:
        return Gate(self.options.wish)

    def _choose(self, sampling: Work) -> Choice:
        return self.gate.choose(sampling)

    def _observer_with_bpf(self) -> Observer:
        from auditlens.top.with_bpf import BpfObserver

        return BpfObserver(self.gate, self.options)

    def _open_way(self) -> tuple[Choice, Observer]:
        """Each way is imported only if it is taken: a rule may log every file that Python opens."""
        gate, options, sampling = self.gate, self.options, work.sampling(len(self.gate.rules))
        choice = self._choose(sampling)
        try:
            if choice.way is not Way.STATUS_ONLY:
                checks.require(checks.TRACING)
            if choice.way is Way.BPF:
                self._post_lookout()
                try:
                    return choice, self._observer_with_bpf()
                except AuditlensError as error:
                    if options.btf:  # the user's own file is at fault
                        raise
                    choice = gate.fall_back(sampling, f"BPF does not work here: {error}")
            if choice.way is Way.NO_BPF:
                from auditlens.top.without_bpf import SamplingObserver

                return choice, SamplingObserver(
                    gate.rules, options.scope, options.budget, self.sparing
                )
        except AuditlensError as error:
            if not (gate.state and gate.state.in_trouble):
                raise
            choice = Choice(Way.STATUS_ONLY, str(error), 0)  # the backlog can still be judged
        observer = Observer(gate.rules)
        missing = (SAMPLES, WALKS, EVENTS, RECORDS, LOG_VOLUME)
        observer.not_measured = dict.fromkeys(missing, "only audit's status was read")
        return choice, observer

    def _post_lookout(self) -> None:
        """It stays until measuring begins."""
        from auditlens.top.lookout import looking_out

        if self._on_backlog:
            self._lookout.enter_context(looking_out(self.backlog, self._tell_of_backlog))

    def _follow_log(self, stack: ExitStack) -> None:
        observer, without_bpf = self.observer, self.choice.way is Way.NO_BPF
        with suppress(OSError):
            if path := log_of(self.backlog.auditd_pid):
                observer.log = stack.enter_context(closing(DaemonLog(path)))
        if not observer.log:
            reason = "no log that auditd writes was found"
            observer.not_measured[LOG_VOLUME] = reason
            if without_bpf:
                observer.not_measured[EVENTS] = f"BPF is not in use, and {reason}"
        elif without_bpf and not self.options.read_log:
            observer.not_measured[EVENTS] = "BPF is not in use, and the log was not to be read"
        elif without_bpf and (refusal := self.gate.refusal(work.reading(observer.log.path))):
            observer.not_measured[EVENTS] = f"the log was not opened: {refusal}"

    def stop_telling(self) -> None:
        """`on_backlog` is not called from now on."""
        self._on_backlog = None

    def _tell_of_backlog(self) -> None:
        if self._on_backlog and (self.backlog.stalled or self.backlog.lost):
            seconds = max(time.monotonic() - self._start, FIRST_READ_SECONDS)
            if found := judge_backlog(self.backlog.summary(), seconds):
                tell, self._on_backlog = self._on_backlog, None
                tell(found)

    def _let_the_daemon_catch_up(self) -> None:
        """It gives up at once in a stall, or if the queue does not shrink, as in a flood.

        A stopped daemon's queue shrinks too, as the kernel gives up on each record in turn.
        """
        deadline, before = time.monotonic() + DRAIN_SECONDS, None
        while not self.backlog.stalled and time.monotonic() < deadline:
            status = self.backlog.reader.read()
            if before is not None and status["backlog"] >= before:
                return
            if tasks.daemon_state(status["pid"]) == "stopped":
                return
            before = status["backlog"]
            time.sleep(DRAIN_GAP)

    def start(self) -> None:
        self.observer.auditd_pid = self.backlog.auditd_pid
        measures = self.choice.way is not Way.STATUS_ONLY
        if measures:
            if self.sparing or self.choice.records:
                self._let_the_daemon_catch_up()  # with the records of our own start
            self.observer.prepare()
        self._lookout.close()
        if measures:
            self.backlog.restart()
        if self.observer.log:
            self.observer.log.restart()
        self.observer.begin()
        self.startup_cpu_s = time.process_time()
        self._start = self._last_read = time.monotonic()
        self._next_read = self._start + FIRST_READ_SECONDS

    def _read(self) -> None:
        self.backlog.poll()
        self._tell_of_backlog()
        self.observer.auditd_pid = self.backlog.auditd_pid
        self.observer.read()
        self._last_read = time.monotonic()
        self._next_read = self._last_read + READ_SECONDS

    def run(
        self,
        seconds: float,
        ended: Callable[[], bool] = bool,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        """Keep the profile going for this long, or until `ended`. `sleep` may return early."""
        end = time.monotonic() + seconds
        longest_wait = READ_SECONDS if self.sparing else LONGEST_WAIT
        while not ended():
            if time.monotonic() >= self._next_read:
                self._read()
            wait, now = self.observer.step(), time.monotonic()
            if now >= end:
                return
            sleep(max(min(wait, longest_wait, end - now, self._next_read - now), 0))

    def run_with_frames(
        self,
        seconds: float,
        ended: Callable[[], bool],
        draw: Callable[[], None],
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        """As `run`, and call `draw` as often as is cheap, but at most once for each reading."""
        end, pause = time.monotonic() + seconds, READ_SECONDS
        while not ended() and (left := end - time.monotonic()) > 0:
            self.run(min(left, pause + 0.1), ended, sleep)
            if ended():
                return
            start = time.process_time()
            draw()
            affordable = (time.process_time() - start) / DRAWING_SHARE
            pause = min(max(affordable, READ_SECONDS), LONGEST_FRAME_SECONDS)

    def stop(self, job_ended: bool = False) -> None:
        """After a job has ended, its last events may still be on their way to the log."""
        self._end = (time.monotonic(), time.process_time())
        self.observer.end()
        self.backlog.poll(last=True)
        if job_ended and self.observer.log and self.backlog.length:
            self._let_the_daemon_catch_up()
        self.observer.read(last=True)
        self.observer.detach()

    def obstacle_to_explaining(self, profile: Profile, rule_files: str) -> str | None:
        """Why the rule files and the log are to be left unread, now that measuring is over."""
        logs = any(row["matches"] and row["action"] == "always" for row in profile["rules"])
        planned = work.explaining(rule_files)
        if self.backlog.stalled or self.choice.way is Way.STATUS_ONLY:
            return "the backlog's state comes first"
        if profile["verdict"] in ("none", "unknown") and (self.sparing or not logs):
            return "no rule stands out, so the rule files and the log were not read"
        if profile["verdict"] == "backlog" and self.gate.footprint(planned).records:
            return "records are being lost, and a rule would log the reading of more files"
        return self.gate.refusal(planned)

    @property
    def has_seen_stall(self) -> bool:
        """And has looked once more, to see who is caught in it."""
        return self.backlog.stalled and self._last_read > self._start

    @property
    def finished(self) -> bool:
        return self._end is not None

    def spent(self) -> tuple[float, float]:
        """Seconds that the totals cover, and this process's CPU seconds."""
        clock, cpu = self._end or (self._last_read, time.process_time())
        return max(clock - self._start, 1e-3), cpu - self.startup_cpu_s
