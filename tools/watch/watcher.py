"""The flight recorder's main loop."""

from __future__ import annotations

import gc
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing

from auditlens import recorder
from auditlens.analysis.gate.decision import lack_of_room
from auditlens.analysis.gate.footprint import Work
from auditlens.analysis.incidents.course import Tracker
from auditlens.analysis.incidents.moments import TICK_SECONDS, Moment
from auditlens.analysis.incidents.triggers import Detector
from auditlens.gate import Gate, work
from auditlens.gate.checks import check_audit
from auditlens.host import checks
from auditlens.watch import shelf, writing
from auditlens.watch.capture import capture
from auditlens.watch.casework import Casework, Services
from auditlens.watch.options import WatchOptions
from auditlens.watch.pulse import Pulse
from auditlens.watch.resident import Resident

SPARING_TICK_SECONDS = 5.0  # while a rule logs our calls, and nothing drains the backlog
# At the end, the time that a profile gets to finish, and that all the records get.
CAPTURE_GRACE, WRITING_GRACE, GRACE_GAP = 10.0, 30.0, 0.1


class Watcher:
    """As a context manager it passes the gate and loads what it may.

    `ended` must become true on SIGTERM, in the child processes too. `tell` gets lines for the user.
    """

    def __init__(
        self, options: WatchOptions, ended: Callable[[], bool], tell: Callable[[str], None]
    ) -> None:
        self.options, self._ended, self._tell = options, ended, tell
        self._own_pid = os.getpid()

    def __enter__(self) -> Watcher:
        checks.require(checks.ACCESS)
        self.gate = gate = Gate(self.options.wish)
        checks.insist(check_audit(gate))
        shelf.check_folder(self.options.folder)
        self.blank = recorder.blank_record(None, gate)
        with ExitStack() as stack:
            self.resident = stack.enter_context(closing(Resident(gate, self.options)))
            self.pulse = stack.enter_context(closing(Pulse(gate)))
            self._held = stack.pop_all()
        detector = Detector(self.options.thresholds, self.pulse.hz)
        self.tracker = Tracker(detector, self.options.after_s)
        self._casework = Casework(
            Services(
                lambda: capture(gate, self.resident, self.options, self._ended),
                lambda case: writing.write(case, self.blank, self.pulse, gate, self.options),
                lambda: self.obstacle_to(work.forking()),
                self.obstacle_to_writing,
                self._tell,
            )
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._casework.abandon()
        self._held.close()

    @property
    def is_idle(self) -> bool:
        """No incident is open, and none waits to be written."""
        return not self._casework.busy

    def obstacle_to(self, planned: Work) -> str | None:
        """Why some work must wait. Where a lost record panics nothing, the evidence comes first."""
        state = self.gate.state
        assert state
        if not (state.panics or state.daemon == "stopped"):
            return None
        records = self.gate.footprint(planned).records
        if records and state.under_pressure:
            return "the backlog is under pressure, and a rule would log this"
        return lack_of_room(state, records)

    def obstacle_to_writing(self) -> str | None:
        return self.obstacle_to(work.forking() + work.saving(self.options.folder))

    def _pause(self) -> float:
        state = self.gate.state
        undrained = state and (
            state.daemon == "stopped" or (state.panics and state.daemon == "absent")
        )
        return (
            SPARING_TICK_SECONDS
            if undrained and self.pulse.tick_footprint.records
            else TICK_SECONDS
        )

    def tick(self) -> Moment:
        pulse, tracker = self.pulse, self.tracker
        moment = pulse.take([self._own_pid, *self._casework.pids], urgent=bool(tracker.open))
        closed = tracker.see(moment, time.time() - (time.monotonic() - moment.end))
        if moment.rules_changed and (course := tracker.course_of("rules", moment)):
            course.note_change(moment, pulse.steady_policy, pulse.policy)
        for course in [*closed, *tracker.open]:
            self._casework.follow(course)
        was_idle = self.is_idle
        self._casework.step(moment.end)
        if self.is_idle and not was_idle:
            gc.collect()  # this empties Python's free lists, which each incident lengthens
        if self.is_idle and self.resident.leave_if_hardened(pulse.policy):
            self._tell(self.resident.reason)
        return moment

    def _write_what_is_open(self) -> None:
        self.tracker.interrupt()
        self._casework.retry_now()
        start = time.monotonic()
        while self._casework.busy and (now := time.monotonic()) < start + WRITING_GRACE:
            if now >= start + CAPTURE_GRACE:
                self._casework.abandon_capture("the recorder ended before the profile did")
            self._casework.step(now)
            if self._casework.pids:
                time.sleep(GRACE_GAP)
            elif self._casework.busy:
                time.sleep(self._pause())
                self.pulse.take((), urgent=False)  # the gate may have room again

    def run(self, seconds: float, on_tick: Callable[[Moment], None] | None = None) -> None:
        """For so long, or until it is ended."""
        end = time.monotonic() + seconds
        gc.collect()
        gc.freeze()  # later collections, here and in children, then leave the modules' pages alone
        try:
            while not self._ended() and time.monotonic() < end:
                time.sleep(self._pause())
                moment = self.tick()
                if on_tick:
                    on_tick(moment)
        finally:
            self._write_what_is_open()
