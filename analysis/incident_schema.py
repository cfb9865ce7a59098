"""An incident, as `watch` stores it in a record. docs/watch.md describes each key.

`from_s`, `to_s` and `at_s` count in seconds from the incident's start.
"""

from typing import TYPE_CHECKING, Optional, TypedDict

from auditlens.analysis.profile_schema import Owner

if TYPE_CHECKING:
    from auditlens.analysis.terms import DaemonState, IncidentState, TriggerKind
else:  # files are checked against these types too, and a later release may store other words
    DaemonState = IncidentState = TriggerKind = str


class Trigger(TypedDict):
    kind: TriggerKind
    from_s: float
    to_s: float
    text: str


class Step(TypedDict):
    """A stretch of the timeline."""

    from_s: float
    to_s: float
    backlog: int  # the longest that was seen
    lost: int
    asleep_s: Optional[float]  # on the backlog, summed over tasks
    events_per_s: Optional[float]
    log_bytes_per_s: Optional[float]
    audit_cpu_percent: Optional[float]  # of busy CPU time
    samples: int  # of busy CPUs, on which that share rests
    auditd: DaemonState


class RuleChange(TypedDict):
    """From one steady state of the rules and settings to the next."""

    at_s: float
    added_count: int
    removed_count: int
    added: list[str]  # the first of them
    removed: list[str]
    reordered: bool
    settings: dict[str, tuple[int, int]]  # by their names in `auditctl -s`: before, and after


class Changer(TypedDict):
    """Who changed the rules or the settings, according to the log."""

    program: Optional[str]
    auid: Optional[int]  # null if nobody had logged in, as for a service


class Source(TypedDict):
    """The events of one rule and one program. The rates are estimated from slices of the log."""

    rule: Optional[str]
    key: Optional[str]
    type: str  # SYSCALL, or the record that raised an event which no rule logged
    program: Optional[str]
    path: Optional[str]
    seen: int  # events, in the slices
    per_s: float
    before_per_s: Optional[float]


class Cause(TypedDict):
    """Each part is null unless the evidence singles one out."""

    rule: Optional[str]
    key: Optional[str]
    file: Optional[str]
    line: Optional[int]
    program: Optional[str]
    path: Optional[str]
    comm: Optional[str]
    pid: Optional[int]
    cgroup: Optional[str]
    owner: Optional[Owner]
    consumer: Optional[str]  # what kept the records from being read


class Incident(TypedDict):
    id: str
    started_at: str
    duration_s: float  # so far, unless the state is "over"
    late_sleep_s: float  # of tasks that the kernel woke only after it was over
    state: IncidentState
    trigger: TriggerKind  # the gravest
    triggers: list[Trigger]  # in order of time
    summary: str
    next_step: str
    cause: Cause
    sources: list[Source]
    rule_changes: list[RuleChange]
    changed_by: list[Changer]
    timeline: list[Step]
    not_measured: dict[str, str]
