"""What audit did between two readings, and how such moments become a timeline."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from auditlens.analysis.incident_schema import Step
from auditlens.analysis.terms import DaemonState

TICK_SECONDS = 0.5
MOMENTS_KEPT = 600  # five minutes


class Moment(NamedTuple):
    """A count is None where this host does not give it."""

    end: float  # on the monotonic clock
    seconds: float
    backlog: int = 0
    backlog_limit: int = 0
    longest_sleep_s: float = 0.0  # that backlog_wait_time allows
    lost: int = 0
    asleep_s: float | None = None
    events: int | None = None
    log_bytes: int | None = None
    log_position: int = 0  # all that the log has grown by, up to the end of this moment
    busy_samples: int = 0
    audit_samples: int = 0
    benchmarked: bool = False  # by `auditlens record`, whose loop is in those samples
    auditd: DaemonState = "running"
    rules_changed: bool = False

    @property
    def start(self) -> float:
        return self.end - self.seconds

    @property
    def events_per_s(self) -> float | None:
        return None if self.events is None else self.events / self.seconds

    @property
    def log_bytes_per_s(self) -> float | None:
        return None if self.log_bytes is None else self.log_bytes / self.seconds

    @property
    def audit_cpu_percent(self) -> float | None:
        return 100 * self.audit_samples / self.busy_samples if self.busy_samples else None


def _known_sum(counts: Iterable[float | None]) -> float | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def merged(moments: Sequence[Moment]) -> Moment:
    """One moment for all of these, with their sums, the longest backlog and the worst daemon."""
    last = moments[-1]
    events = _known_sum(moment.events for moment in moments)
    log_bytes = _known_sum(moment.log_bytes for moment in moments)
    states = [moment.auditd for moment in moments if moment.auditd != "running"]
    return last._replace(
        seconds=sum(moment.seconds for moment in moments),
        backlog=max(moment.backlog for moment in moments),
        lost=sum(moment.lost for moment in moments),
        asleep_s=_known_sum(moment.asleep_s for moment in moments),
        events=None if events is None else int(events),
        log_bytes=None if log_bytes is None else int(log_bytes),
        busy_samples=sum(moment.busy_samples for moment in moments),
        audit_samples=sum(moment.audit_samples for moment in moments),
        auditd=states[0] if states else "running",
        rules_changed=any(moment.rules_changed for moment in moments),
    )


def in_steps(moments: Sequence[Moment], seconds: float) -> list[Moment]:
    """The same time, in moments that last at least so long. The last one may be shorter."""
    steps: list[Moment] = []
    group: list[Moment] = []
    for moment in moments:
        group.append(moment)
        if moment.end - group[0].start >= seconds:
            steps.append(merged(group))
            group = []
    return [*steps, merged(group)] if group else steps


def _rounded(value: float | None, digits: int = 1) -> float | None:
    return None if value is None else round(value, digits)


def as_step(moment: Moment, origin: float) -> Step:
    return {
        "from_s": round(moment.start - origin, 2),
        "to_s": round(moment.end - origin, 2),
        "backlog": moment.backlog,
        "lost": moment.lost,
        "asleep_s": _rounded(moment.asleep_s, 3),
        "events_per_s": _rounded(moment.events_per_s),
        "log_bytes_per_s": _rounded(moment.log_bytes_per_s, 0),
        "audit_cpu_percent": _rounded(moment.audit_cpu_percent),
        "samples": moment.busy_samples,
        "auditd": moment.auditd,
    }
