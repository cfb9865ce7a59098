"""When each incident is profiled, and when its record is written. Child processes do both."""

from __future__ import annotations

import signal
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from auditlens.analysis.incidents.course import Course
from auditlens.analysis.profile_schema import Profile
from auditlens.watch.errand import Errand, Outcome
from auditlens.watch.writing import Case, Written

SHORTEST_CAPTURE, CALM_CAPTURE = 3.0, 1.0  # seconds in all, and after the last trigger
FIRST_REWRITE, LONGEST_REWRITE = 30.0, 600.0  # seconds between the writes of an open incident
RETRY_SECONDS, ATTEMPTS = 5.0, 8  # after a failed write; the wait doubles each time
MOST_WAITING = 20  # incidents whose records could not be written yet
STUCK_SECONDS, MOST_STUCK = 150.0, 4  # a child may sleep on the backlog twice before it is killed
# How much a profile has to show while each trigger holds.
DEPTHS = {"rules": 0, "daemon": 0, "cpu": 1, "volume": 2, "backlog": 3, "lost": 3}


class Services(NamedTuple):
    """What the casework needs of the recorder. An obstacle is a reason, or None."""

    capture: Callable[[], Profile]
    write: Callable[[Case], Written]
    obstacle_to_capturing: Callable[[], str | None]
    obstacle_to_writing: Callable[[], str | None]
    tell: Callable[[str], None]


@dataclass(eq=False)
class _File:
    case: Case
    depth_captured: int = -1
    written_as: tuple[object, ...] = ()  # what the last write showed
    next_write: float = 0.0  # the time at which an open incident is written again anyway
    not_before: float = 0.0
    failures: int = 0
    told_of_delay: bool = False
    told_to_stop: bool = False  # its profile

    @property
    def news(self) -> tuple[object, ...]:
        """A record is written again when this changes."""
        course = self.case.course
        return course.state, course.trigger, course.late_sleep_s, id(self.case.profile)


def _depth(course: Course) -> int:
    return max(DEPTHS[kind] for kind in course.spans)


class _Running(NamedTuple):
    file: _File
    errand: Errand
    since: float


class Casework:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._files: list[_File] = []
        self._last_stall: Case | None = None  # its record may have to be written again
        self._capture: _Running | None = None
        self._writer: _Running | None = None
        self._stuck: list[Errand] = []  # killed, and not yet gone

    @property
    def busy(self) -> bool:
        return bool(self._files or self._capture or self._writer)

    @property
    def pids(self) -> list[int]:
        return [running.errand.pid for running in (self._capture, self._writer) if running]

    def follow(self, course: Course) -> None:
        if any(file.case.course is course for file in self._files):
            return
        if len(self._files) >= MOST_WAITING:  # the first ones show how the trouble began
            dropped = next(f for f in reversed(self._files) if f.case.course.state != "open")
            self._give_up(dropped, "too many wait to be written")
        if self._last_stall and self._last_stall.course is course:
            self._files.append(_File(self._last_stall))
        else:
            self._files.append(_File(Case(course)))

    def _give_up(self, file: _File, why: str) -> None:
        self._services.tell(f"incident {file.case.course.id} has no final record: {why}")
        if file in self._files:
            self._files.remove(file)

    def _tend_capture(self, running: _Running, now: float) -> None:
        case = running.file.case
        if outcome := running.errand.outcome():
            self._capture = None
            case.profile = outcome.value or case.profile
            if outcome.error:
                case.why_no_profile = f"the profile failed: {outcome.error}"
                self._services.tell(f"incident {case.course.id}: {case.why_no_profile}")
            return
        calm = now - case.course.last_trigger >= CALM_CAPTURE
        if now - running.since > STUCK_SECONDS:
            self.abandon_capture("the profile did not end")
            return
        if not running.file.told_to_stop:  # it is still measuring, so it sees a new trigger too
            running.file.depth_captured = _depth(case.course)
        if (calm and now - running.since >= SHORTEST_CAPTURE) or case.course.state != "open":
            running.errand.signal(signal.SIGTERM)
            running.file.told_to_stop = True

    def _begin_capture(self, now: float) -> None:
        """An incident is profiled at its start, and again if a later trigger has more to show."""
        for file in self._files:
            course = file.case.course
            if course.state == "open" and file.depth_captured < _depth(course):
                file.depth_captured, file.told_to_stop = _depth(course), False
                stuck = "an earlier child process has not ended" if self._stuck else None
                if obstacle := stuck or self._services.obstacle_to_capturing():
                    file.case.why_no_profile = f"no profile was taken: {obstacle}"
                else:
                    self._capture = _Running(file, Errand(self._services.capture), now)
                return

    def _tend_writer(self, running: _Running, now: float) -> None:
        if not (outcome := running.errand.outcome()):
            if now - running.since <= STUCK_SECONDS:
                return
            self._kill(running.errand)
            outcome = Outcome(error="the write did not end")
        self._writer, file = None, running.file
        course = file.case.course
        if outcome.error:
            file.written_as, file.not_before = (), now + RETRY_SECONDS * 2**file.failures
            file.failures = min(file.failures + 1, ATTEMPTS)
            if file.failures == ATTEMPTS and course.state != "open":
                self._give_up(file, outcome.error)
            elif file.failures == 1:
                self._services.tell(f"incident {course.id} is not written yet: {outcome.error}")
            return
        written: Written = outcome.value
        file.case.evidence, file.case.is_on_disk = written["evidence"], True
        if course.state != "open" and file.written_as == file.news and file in self._files:
            self._files.remove(file)
            file.case.evidence_is_final = True
            if course.may_strand:
                self._last_stall = file.case
            self._services.tell(f"incident {course.id}: {written['summary']}")
            self._services.tell(f"wrote {written['path']}")

    def _is_due(self, file: _File, now: float) -> bool:
        course = file.case.course
        if now < file.not_before:
            return False
        if course.state != "open":
            return not (self._capture and self._capture.file is file)
        if not file.written_as or now >= file.next_write:
            return True
        # Once it is calm, the final record is near, and will hold the news.
        return file.news != file.written_as and now - course.last_trigger < CALM_CAPTURE

    def _begin_write(self, now: float) -> None:
        """The first write comes at once, since a host that runs -f 2 may be about to panic."""
        if not (file := next((file for file in self._files if self._is_due(file, now)), None)):
            return
        course = file.case.course
        if obstacle := self._services.obstacle_to_writing():
            if not file.told_of_delay:
                self._services.tell(f"incident {course.id} waits in memory: {obstacle}")
            file.told_of_delay = True
            return
        file.written_as = file.news
        file.next_write = now + min(max(now - course.start, FIRST_REWRITE), LONGEST_REWRITE)
        self._writer = _Running(file, Errand(lambda: self._services.write(file.case)), now)

    def step(self, now: float) -> None:
        self._stuck = [errand for errand in self._stuck if not errand.outcome()]
        if self._capture:
            self._tend_capture(self._capture, now)
        if not self._capture:
            self._begin_capture(now)
        if self._writer:
            self._tend_writer(self._writer, now)
        if not self._writer and len(self._stuck) < MOST_STUCK:
            self._begin_write(now)

    def retry_now(self) -> None:
        for file in self._files:
            file.not_before = 0.0

    def _kill(self, errand: Errand) -> None:
        errand.signal(signal.SIGKILL)
        self._stuck.append(errand)

    def abandon_capture(self, why: str) -> None:
        if running := self._capture:
            self._kill(running.errand)
            self._capture, running.file.case.why_no_profile = None, why

    def abandon(self) -> None:
        """A writer is left to finish, since it may hold the only copy of a record."""
        self.abandon_capture("the recorder ended")
        for file in list(self._files):
            self._give_up(file, "the recorder has ended")
