"""Readings as `watch` would hand them to its tracker, half a second apart, on one CPU."""

from auditlens.analysis.incidents.course import Tracker
from auditlens.analysis.incidents.moments import Moment
from auditlens.analysis.incidents.triggers import Detector, Thresholds

HZ, EPOCH = 47.0, 1_800_000_000


class Host:
    def __init__(self, after_s=10, **usual):
        self.tracker = Tracker(Detector(Thresholds(), HZ), after_s)
        self.usual = {"backlog_limit": 8192, "longest_sleep_s": 60, "asleep_s": 0.0, "events": 3}
        self.usual.update(usual)
        self.now, self.closed = 0.0, []

    def goes(self, seconds, **changes):
        """Each count is that of half a second."""
        for _ in range(round(2 * seconds)):
            self.now += 0.5
            moment = Moment(self.now, 0.5, **{**self.usual, **changes})
            self.closed += self.tracker.see(moment, EPOCH + self.now)
        return self

    @property
    def seen(self):
        courses = dict.fromkeys([*self.closed, *self.tracker.open])
        return [(list(course.spans), course.state) for course in courses]
