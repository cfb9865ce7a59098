"""The result of `top`, as printed with --json and as stored in a record."""

from typing import Optional, TypedDict


class Share(TypedDict):
    name: str
    percent: float  # of busy CPU time
    ci95: tuple[float, float]
    cores: float


class SyscallRow(TypedDict):
    name: str
    number: int
    compat: bool  # a 32-bit call
    calls: int  # seen during bursts
    per_s: float
    walk_ns: Optional[float]


class RuleRow(TypedDict):
    rule: str
    key: Optional[str]
    hashed: bool
    evaluations: Optional[int]  # seen during bursts
    evaluations_per_s: Optional[float]
    matches: Optional[int]  # seen during bursts
    matches_per_s: Optional[float]
    estimated_cpu_percent: Optional[float]


class Cost(TypedDict):
    audit_cpu_percent: Optional[float]
    records: Optional[int]  # seen during bursts
    records_per_s: Optional[float]
    asleep_s: Optional[float]


class ProcessRow(Cost):
    pid: Optional[int]  # null for several processes of one name, which have ended
    comm: str
    cgroup: Optional[str]


class CgroupRow(Cost):
    cgroup: Optional[str]


class Backlog(TypedDict):
    limit: int
    length: int
    peak: int
    change: int
    lost: int  # during the profile
    asleep_s: Optional[float]  # summed over tasks
    asleep_now: list[str]
    failure_mode: str
    auditd: str  # "running", "stopped" or "absent"
    daemon_cores: float  # of the whole host, whatever the scope


class Finding(TypedDict):
    code: str
    text: str


class Overhead(TypedDict):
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


class Measured(TypedDict):
    duration_s: float
    clock: str
    scope: str
    samples: int  # of busy CPU time
    busy_cores: float
    audit_cpu_percent: Optional[float]
    audit_cpu_ci95: Optional[tuple[float, float]]
    audit_cores: float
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


class Verdict(TypedDict):
    verdict: str
    summary: str
    evidence: list[str]
    next_step: str
    findings: list[Finding]


class Profile(Measured, Verdict):
    pass
