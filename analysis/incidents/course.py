"""The course of incidents: which one a trigger belongs to, and when each is over."""

from __future__ import annotations

import time
from collections import deque
from dataclasses import dataclass, field

from auditlens.analysis.incidents.changes import Policy
from auditlens.analysis.incidents.moments import (
    MOMENTS_KEPT,
    TICK_SECONDS,
    Moment,
    in_steps,
    merged,
)
from auditlens.analysis.incidents.triggers import JUMPS, PRESSURE, Detector, Usual, gravest
from auditlens.analysis.terms import IncidentState, TriggerKind

# After so long, a jump is the new level, and any further trigger begins an incident of its own.
YOUNG_SECONDS = 300.0
STEPS_KEPT = 240  # from the start on; past that, the steps become longer
CHANGES_KEPT = 10
EMPTY = 0.1  # of the backlog's limit
LATE_BY_SECONDS = 5.0  # the kernel's long timers are coarse, and a reading may be 2 s old
CAUSES_FIRST = ("rules", "daemon", "volume", "cpu", "backlog", "lost")


@dataclass
class Change:
    at: float
    until: float
    before: Policy
    after: Policy


@dataclass
class Span:
    """When a trigger held."""

    start: float
    total: Moment  # of the moments at which it held
    usual: Usual
    accepted: bool = False  # as the new usual level


@dataclass(eq=False)
class Course:
    """One incident, for as long as it is in memory."""

    id: str
    start: float  # on the monotonic clock
    started_at: float  # in seconds since 1970
    before: list[Moment]
    state: IncidentState = "open"
    steps: list[Moment] = field(default_factory=list)
    spans: dict[TriggerKind, Span] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    changes_left_out: int = 0
    late_sleep_s: float = 0.0  # of tasks that the kernel woke only after it was over
    _step_seconds: float = 0.0

    @property
    def trigger(self) -> TriggerKind:
        return gravest(self.spans)

    @property
    def last_trigger(self) -> float:
        return max(span.total.end for span in self.spans.values())

    @property
    def now(self) -> float:
        return self.steps[-1].end

    @property
    def may_strand(self) -> bool:
        return "backlog" in self.spans

    @property
    def outage(self) -> Span | None:
        """Of the daemon, unless the pressure came first, as when a stall is cured by a restart."""
        span = self.spans.get("daemon")
        pressure = [self.spans[kind].start for kind in PRESSURE & self.spans.keys()]
        return span if span and span.start <= min(pressure, default=span.start) + 1 else None

    @property
    def is_young(self) -> bool:
        return self.now - self.start < YOUNG_SECONDS

    def add(self, moment: Moment) -> None:
        if self.steps and self.steps[-1].seconds < self._step_seconds:
            moment = merged([self.steps.pop(), moment])
        self.steps.append(moment)
        if len(self.steps) > STEPS_KEPT:
            self._step_seconds = max(2 * self._step_seconds, 1.8 * TICK_SECONDS)
            self.steps = in_steps(self.steps, self._step_seconds)

    def note(self, kind: TriggerKind, moment: Moment, usual: Usual) -> None:
        if span := self.spans.get(kind):
            span.total = merged([span.total, moment])
        else:
            self.spans[kind] = Span(moment.start, moment, usual)

    def note_change(self, moment: Moment, before: Policy, after: Policy) -> None:
        """A load that takes several moments is one change: `before` stays the same object."""
        if self.changes and self.changes[-1].before is before:
            self.changes[-1].until, self.changes[-1].after = moment.end, after
            return
        if len(self.changes) == CHANGES_KEPT:  # the first ones and the latest stay
            self.changes.pop()
            self.changes_left_out += 1
        self.changes.append(Change(moment.start, moment.end, before, after))


class Tracker:
    """It keeps the last minutes. An incident is over once it has been calm for `after_s`."""

    def __init__(self, detector: Detector, after_s: float) -> None:
        self._detector, self._after_s = detector, after_s
        self.memory: deque[Moment] = deque(maxlen=MOMENTS_KEPT)
        self.open: list[Course] = []
        self._last_id = ""
        self._last_stall: Course | None = None

    def _holds(self, course: Course, kind: TriggerKind, moment: Moment) -> bool:
        span = course.spans.get(kind)
        return (
            span is not None and not span.accepted and moment.start - span.total.end < self._after_s
        )

    def _begin(self, moment: Moment, wall_clock: float) -> Course:
        started_at = wall_clock - moment.seconds
        name = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(started_at))
        self._last_id = f"{self._last_id}_" if self._last_id.startswith(name) else name
        self.open.append(Course(self._last_id, moment.start, started_at, list(self.memory)))
        return self.open[-1]

    def course_of(self, kind: TriggerKind, moment: Moment) -> Course | None:
        """The incident that has this trigger already, or else one that is young."""
        holders = (course for course in self.open if self._holds(course, kind, moment))
        young = (course for course in self.open if moment.end - course.start < YOUNG_SECONDS)
        return next(holders, None) or next(young, None)

    def _accept_lasting_jumps(self) -> None:
        for course in self.open:
            for kind in JUMPS & course.spans.keys():
                span = course.spans[kind]
                if not span.accepted and span.total.end - span.start >= YOUNG_SECONDS:
                    self._detector.accept(kind, span.total)
                    span.accepted = True

    def _stranded_by(self, moment: Moment, kinds: set[TriggerKind]) -> Course | None:
        """The closed incident in which the sleep that ends now began.

        The kernel wakes one task for each round of its daemon, so others can sleep on after the
        queue has emptied, until their time is up. Their sleep is counted only when it ends.
        """
        stall = self._last_stall
        if not stall or kinds != {"backlog"} or moment.backlog > EMPTY * moment.backlog_limit:
            return None
        since = moment.start - stall.last_trigger - LATE_BY_SECONDS
        return stall if since <= min(moment.asleep_s or 0, moment.longest_sleep_s) else None

    def see(self, moment: Moment, wall_clock: float) -> list[Course]:
        """Take the next moment, which ends at this time.

        Returns the incidents that it closes, or that were closed and have changed.
        """
        kinds = self._detector.see(moment)
        if stall := self._stranded_by(moment, kinds):
            stall.late_sleep_s += moment.asleep_s or 0
            kinds = set()
        # Of those that begin at one moment, the likely cause comes before its effects.
        for kind in sorted(kinds, key=CAUSES_FIRST.index):
            course = self.course_of(kind, moment) or self._begin(moment, wall_clock)
            course.note(kind, moment, self._detector.usual)
        self.memory.append(moment)
        for course in self.open:
            course.add(moment)
        self._accept_lasting_jumps()
        over = [course for course in self.open if moment.end - course.last_trigger >= self._after_s]
        for course in over:
            accepted = any(span.accepted for span in course.spans.values())
            course.state = "new level" if accepted else "over"
            self.open.remove(course)
            if course.may_strand:
                self._last_stall = course
        return [stall, *over] if stall else over

    def interrupt(self) -> list[Course]:
        """Close them all, since the recorder ends."""
        closed, self.open = self.open, []
        for course in closed:
            course.state = "interrupted"
        return closed
