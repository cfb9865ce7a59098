"""Which triggers hold at a moment. Two of them are jumps, above what is usual on this host."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, get_args

from auditlens.analysis.incidents.moments import MOMENTS_KEPT, Moment, merged
from auditlens.analysis.profile.parts import wilson
from auditlens.analysis.terms import TriggerKind

GRAVEST_FIRST: tuple[TriggerKind, ...] = get_args(TriggerKind)
JUMPS: frozenset[TriggerKind] = frozenset(("volume", "cpu"))
PRESSURE: frozenset[TriggerKind] = frozenset(("backlog", "lost"))
NEARLY_FULL = 0.8  # of the backlog's limit
EVENT_BYTES = 700  # a usual event in the log, for hosts that do not give the number of events
SHORT_WINDOW, LONG_WINDOW = 4, 20  # moments
LEAST_HISTORY = 6  # moments; with fewer, nothing is known to be usual
LEAST_CORES, CORES_FACTOR = 0.1, 1.5  # so that a share which rose as other work ended is no jump
# The test is made twice a second for months. At five standard deviations, chance passes it about
# once in three million tries, and it must then still clear the jump itself.
DEVIATIONS = 5.0
FEWEST_SAMPLES = 20  # of busy CPUs; with fewer, they were idle
ACCEPTED_SECONDS = 300.0  # for which an accepted level stands after it was last reached
USUAL_KEPT_FOR = 20  # moments, for which the usual levels are not worked out again


@dataclass(frozen=True)
class Thresholds:
    factor: float = 3.0  # by which the volume must exceed its usual level
    events_per_s: float = 250.0  # that it must reach
    cpu_points: float = 10.0  # by which audit's share of busy CPU time must exceed its usual level


class Usual(NamedTuple):
    events_per_s: float | None = None  # the median
    log_bytes_per_s: float | None = None
    audit_cpu_percent: float | None = None  # None if the CPUs were idle
    least_cpu_percent: float = 0.0  # that the samples allow
    audit_cores: float = 0.0


def gravest(kinds: Iterable[TriggerKind]) -> TriggerKind:
    return min(kinds, key=GRAVEST_FIRST.index)


def _median(values: Iterable[float | None]) -> float | None:
    known = sorted(value for value in values if value is not None)
    return known[len(known) // 2] if known else None


def _least_percent(moment: Moment, z: float) -> float:
    """The bottom of Wilson's interval for audit's share of the samples."""
    if not moment.busy_samples:
        return 0.0
    return 100 * wilson(moment.audit_samples, moment.busy_samples, z)[0]


def usual_of(moments: Sequence[Moment], hz: float) -> Usual:
    whole = merged(moments)
    return Usual(
        _median(moment.events_per_s for moment in moments),
        _median(moment.log_bytes_per_s for moment in moments),
        whole.audit_cpu_percent if whole.busy_samples >= FEWEST_SAMPLES else None,
        _least_percent(whole, 2),
        whole.audit_samples / whole.seconds / hz if hz else 0.0,
    )


def volume_of(events_per_s: float | None, log_bytes_per_s: float | None) -> float | None:
    """In events a second."""
    if events_per_s is None and log_bytes_per_s is not None:
        return log_bytes_per_s / EVENT_BYTES
    return events_per_s


def _rate_of(jump: TriggerKind, moment: Moment) -> float:
    if jump == "cpu":
        return moment.audit_samples / moment.seconds
    return volume_of(moment.events_per_s, moment.log_bytes_per_s) or 0


class Detector:
    """`hz` is how many samples a busy CPU gives in a second."""

    def __init__(self, thresholds: Thresholds, hz: float) -> None:
        self._thresholds, self._hz = thresholds, hz
        self._recent: deque[Moment] = deque(maxlen=LONG_WINDOW)
        self._calm: deque[Moment] = deque(maxlen=MOMENTS_KEPT)
        self._usual: Usual | None = None
        self._age_of_usual = 0
        self._accepted: dict[TriggerKind, Moment] = {}
        self._had_daemon = self._rules_were_changing = False

    def _work_out_usual(self) -> Usual:
        usual = usual_of(self._calm, self._hz)
        if level := self._accepted.get("volume"):
            usual = usual._replace(
                events_per_s=level.events_per_s, log_bytes_per_s=level.log_bytes_per_s
            )
        if level := self._accepted.get("cpu"):
            high = usual_of([level], self._hz)
            usual = high._replace(
                events_per_s=usual.events_per_s, log_bytes_per_s=usual.log_bytes_per_s
            )
        return usual

    @property
    def usual(self) -> Usual:
        if len(self._calm) < LEAST_HISTORY:
            return Usual()
        # While the history is short, each moment changes it.
        if not self._usual or self._age_of_usual >= min(USUAL_KEPT_FOR, len(self._calm) // 4):
            self._usual, self._age_of_usual = self._work_out_usual(), 0
        return self._usual

    def accept(self, kind: TriggerKind, level: Moment) -> None:
        """Take this jump's level as usual, for as long as the host keeps coming back to it."""
        self._accepted[kind], self._usual = level, None

    def _review_accepted(self, moment: Moment) -> None:
        for kind, level in list(self._accepted.items()):
            if 2 * _rate_of(kind, moment) >= _rate_of(kind, level):
                self._accepted[kind] = level._replace(end=moment.end)
            elif moment.end - level.end > ACCEPTED_SECONDS:
                del self._accepted[kind]
                self._usual = None

    def _volume_jumps(self, moment: Moment) -> bool:
        """It is high now, and on average over the short window too, so that a login is no jump."""
        least = self._thresholds.events_per_s
        if (now := _rate_of("volume", moment)) < least:
            return False
        usual = volume_of(self.usual.events_per_s, self.usual.log_bytes_per_s)
        if usual is None:
            return False
        window = merged(list(self._recent)[-SHORT_WINDOW:])
        if window.events is None and window.auditd != "running":
            return False  # the log grows fast because the daemon catches up
        return min(now, _rate_of("volume", window)) >= max(least, self._thresholds.factor * usual)

    def _cpu_jumps(self, moment: Moment) -> bool:
        """It is high now, and beyond doubt over a short window or a long one."""
        least_rate = LEAST_CORES * self._hz
        if not self._hz or moment.audit_samples < least_rate * moment.seconds:
            return False
        least_rate = max(least_rate, CORES_FACTOR * self.usual.audit_cores * self._hz)
        least_percent = self.usual.least_cpu_percent + self._thresholds.cpu_points
        if (moment.audit_cpu_percent or 0) < least_percent:
            return False
        windows = (merged(list(self._recent)[-n:]) for n in (SHORT_WINDOW, LONG_WINDOW))
        return any(
            _least_percent(window, DEVIATIONS) >= least_percent
            and window.audit_samples >= least_rate * window.seconds
            for window in windows
        )

    def _is_down(self, moment: Moment) -> bool:
        return moment.auditd != "running" and self._had_daemon

    def _jumps(self, moment: Moment) -> set[TriggerKind]:
        """Each rule that is loaded is an event, and those reach the log a moment later."""
        loading = moment.rules_changed or self._rules_were_changing
        self._rules_were_changing = moment.rules_changed
        if loading:
            return set()
        if moment.benchmarked:
            moment = moment._replace(busy_samples=0, audit_samples=0)
        self._recent.append(moment)
        self._review_accepted(moment)
        found: set[TriggerKind] = set()
        if len(self._calm) >= LEAST_HISTORY:
            if self._volume_jumps(moment):
                found.add("volume")
            if self._cpu_jumps(moment):
                found.add("cpu")
        if not found and not self._is_down(moment):
            self._calm.append(moment)
            self._age_of_usual += 1
        return found

    def see(self, moment: Moment) -> set[TriggerKind]:
        self._had_daemon |= moment.auditd != "absent"
        found = self._jumps(moment)
        if moment.lost:
            found.add("lost")
        if self._is_down(moment):
            found.add("daemon")
        if moment.asleep_s or 0 < NEARLY_FULL * moment.backlog_limit <= moment.backlog:
            found.add("backlog")
        if moment.rules_changed:
            found.add("rules")
        return found
