"""The result of `top`, as printed with --json and as stored in a record.

docs/top-json.md describes each key.

Keys in the classes with `total=False` are always written, but older records lack them. Each rate
has a 95% interval, `_ci95`, and a `coverage`: the share of the run in which it was counted.
"""

from typing import TYPE_CHECKING, Optional, TypedDict

if TYPE_CHECKING:
    from auditlens.analysis.terms import (
        ChangeKind,
        Clock,
        ConsumerKind,
        DaemonState,
        EventsSource,
        RuleAction,
        Stall,
        TopVerdict,
    )
else:  # files are checked against these types too, and a later release may store other words
    ChangeKind = Clock = ConsumerKind = DaemonState = EventsSource = str
    RuleAction = Stall = TopVerdict = str

Interval = tuple[float, float]


class Share(TypedDict):
    name: str
    percent: float  # of busy CPU time
    ci95: Interval
    cores: float


class _SyscallBounds(TypedDict, total=False):
    per_s_ci95: Interval
    coverage: float


class SyscallRow(_SyscallBounds):
    name: str
    number: int
    compat: bool  # a 32-bit call
    calls: int  # seen during bursts
    per_s: float
    walk_ns: Optional[float]


class _RuleDetails(TypedDict, total=False):
    action: RuleAction
    evaluations_per_s_ci95: Optional[Interval]
    evaluations_coverage: float
    matches_per_s_ci95: Optional[Interval]
    matches_coverage: float
    logging_samples: int  # timer samples known to have found it writing an event
    file: Optional[str]
    line: Optional[int]
    bytes_per_day: Optional[float]
    program: Optional[str]  # that most of its bytes come from
    path_prefix: Optional[str]


class RuleRow(_RuleDetails):
    rule: str
    key: Optional[str]
    hashed: bool
    evaluations: Optional[int]  # seen during bursts
    evaluations_per_s: Optional[float]  # null too if none was seen, and not all was watched
    matches: Optional[int]  # seen during bursts
    matches_per_s: Optional[float]
    estimated_cpu_percent: Optional[float]


class _CostBounds(TypedDict, total=False):
    samples: int  # in audit's code
    logging_samples: int  # of those, the ones in which it was writing a record
    events: Optional[int]  # seen
    events_per_s: Optional[float]
    events_per_s_ci95: Optional[Interval]
    events_coverage: float
    records_per_s_ci95: Optional[Interval]
    records_coverage: float


class Cost(_CostBounds):
    audit_cpu_percent: Optional[float]
    records: Optional[int]  # seen during bursts
    records_per_s: Optional[float]
    asleep_s: Optional[float]


class Owner(TypedDict):
    """Whom a cgroup belongs to. What does not apply, or was not found, is null."""

    unit: Optional[str]  # of systemd
    container: Optional[str]  # its name
    container_id: Optional[str]
    pod: Optional[str]
    namespace: Optional[str]
    pod_uid: Optional[str]


class _Owned(TypedDict, total=False):
    owner: Optional[Owner]  # null if the cgroup is unknown


class ProcessRow(Cost, _Owned):
    pid: Optional[int]  # null for several processes of one name, which have ended
    comm: str
    cgroup: Optional[str]


class CgroupRow(Cost, _Owned):
    cgroup: Optional[str]


class Consumer(TypedDict):
    """What held the daemon up, most of the times that the backlog was under pressure."""

    kind: ConsumerKind
    detail: str  # the plugin, or the kernel function in which the daemon waited


class Listener(TypedDict):
    """A process that gets a multicast copy of every record, and lags behind."""

    process: Optional[str]
    queued_bytes: int
    dropped: int  # during the profile


class _BacklogDetails(TypedDict, total=False):
    lost_since_boot: int  # or since `auditctl --reset-lost`
    rate_limit: int
    wait_time: Optional[int]  # in the kernel's ticks; at 0, a full backlog loses records at once
    locked: bool  # by -e 2
    auditd_pid: int
    stall: Optional[Stall]  # if the daemon was seen to take no records
    consumer: Optional[Consumer]
    listeners: list[Listener]
    hidden_sleepers: list[str]  # tasks that may be asleep on the backlog, for all that /proc shows


class Backlog(_BacklogDetails):
    limit: int
    length: int
    peak: int
    change: int
    lost: int  # during the profile
    asleep_s: Optional[float]  # summed over tasks
    asleep_now: list[str]
    failure_mode: str
    auditd: DaemonState
    daemon_cores: Optional[float]  # of the whole host, whatever the scope


class Volume(TypedDict):
    """How much is logged, less what auditlens itself causes."""

    whole_host: bool  # is the scope the whole host?
    events_per_s: Optional[float]  # of syscalls, in the scope
    events_per_s_ci95: Optional[Interval]
    events_source: Optional[EventsSource]
    unattributed_per_s: Optional[float]  # of those, the events of no one rule
    host_events_per_s: Optional[float]  # of every kind, by the kernel's own count
    host_bytes_per_day: Optional[float]  # at the rate at which the daemon's log grew


class WayTaken(TypedDict):
    name: str  # "bpf", "no-bpf" or "status-only"
    reason: str
    own_records: int  # at most, once Python had started


class _CulpritDetails(_Owned, total=False):
    cgroup: Optional[str]


class Culprit(_CulpritDetails):
    """Null unless the evidence singles one out."""

    rule: Optional[str]
    comm: Optional[str]
    pid: Optional[int]


class ExclusionRow(TypedDict):
    """A rule that would keep events out of the log. Its shares leave out earlier rules'."""

    rule: str
    percent: float  # of the bytes
    most_percent: float  # with the events of which the log does not say whether they match
    events_percent: float
    events: int
    bytes: int
    bytes_per_day: Optional[float]
    no_longer_logged: str
    keys: dict[str, int]  # the events that it removes, by key
    programs: dict[str, int]
    blind_spots: list[str]
    cautions: list[str]


class Change(TypedDict):
    """Something that the user can do, and what it is predicted to save this workload."""

    kind: ChangeKind
    cpu_percent: Optional[float]  # of busy CPU time
    bytes_per_day: Optional[float]
    loses_records: bool
    step: str


class Finding(TypedDict):
    code: str
    text: str


class _OverheadDetails(TypedDict, total=False):
    events_watched_s: float
    sibling_cores: float  # of other runs of auditlens and their benchmarks, which are left out


class Overhead(_OverheadDetails):
    budget_percent: Optional[float]  # null with continuous probes
    percent: float
    sampler_percent: float
    probes_percent: float
    process_percent: float
    startup_cpu_s: float
    sample_hz: float
    probes: Optional[str]
    walks_watched_s: float
    records_watched_s: float


class _MeasuredDetails(TypedDict, total=False):
    way: WayTaken
    volume: Volume


class Measured(_MeasuredDetails):
    duration_s: float
    clock: Clock
    scope: str
    samples: int  # of busy CPU time
    busy_cores: Optional[float]  # null if nothing was sampled
    audit_cpu_percent: Optional[float]
    audit_cpu_ci95: Optional[Interval]
    audit_cores: Optional[float]
    parts: list[Share]
    other_symbols: list[Share]
    exit_list_length: Optional[int]
    syscalls: list[SyscallRow]
    rules: list[RuleRow]
    unattributed_events: int
    processes: list[ProcessRow]
    cgroups: list[CgroupRow]
    backlog: Backlog
    overhead: Overhead
    dropped: dict[str, int]
    not_measured: dict[str, str]


class _LayoutDetails(TypedDict, total=False):
    curable: bool  # some layout would have room for every entry


class LayoutCost(_LayoutDetails):
    """What this boot's layout costs this workload. All but the last figure are modelled."""

    verdict: str
    expected_misses: float  # per call, over the calls that were seen, or else of the worst kind
    cpu_percent: Optional[float]  # of busy CPU time
    most_cpu_percent: Optional[float]  # the whole walk's measured share, which holds those misses


class _VerdictDetails(TypedDict, total=False):
    culprit: Culprit
    layout_cost: Optional[LayoutCost]
    changes: list[Change]
    exclusions: list[ExclusionRow]
    drop_in: Optional[str]


class Verdict(_VerdictDetails):
    verdict: TopVerdict
    summary: str
    evidence: list[str]
    next_step: str
    findings: list[Finding]


class Profile(Measured, Verdict):
    pass
