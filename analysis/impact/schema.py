"""The result of `rules impact`, as printed with --json. docs/impact.md describes each key."""

from typing import Literal, Optional, TypedDict

from auditlens.analysis.profile_schema import Interval

ImpactVerdict = Literal["backlog", "flood", "slower", "unknown", "fits"]
Outlook = Literal["panics", "loses", "sleeps", "unknown", "keeps-up"]


class Amounts(TypedDict):
    events_per_s: Optional[float]  # null if the sample leaves every event undecided
    events_per_s_ci95: Interval
    bytes_per_day: Optional[float]
    bytes_per_day_ci95: Interval
    cpu_cores: Optional[float]
    cpu_cores_ci95: Optional[Interval]


class RuleImpact(Amounts):
    rule: str
    key: Optional[str]
    file: str
    line: int
    undecided_per_s: float
    program: Optional[str]
    path_prefix: Optional[str]


class Added(Amounts):
    throughput_lost_percent: Optional[float]
    throughput_lost_percent_ci95: Optional[Interval]


class Headroom(TypedDict):
    outlook: Outlook
    sentence: str
    peak_records_per_s: float
    daemon_cores_at_peak: Optional[float]
    backlog_limit: int
    rate_limit: int
    failure_mode: int


class Impact(TypedDict):
    verdict: ImpactVerdict
    summary: str
    evidence: list[str]
    next_step: str
    culprit: Optional[str]
    rules: list[RuleImpact]
    added: Added
    total: Amounts
    backlog: Headroom
    replaces: bool
    removed_rules: int
    failures: list[str]
    limits: list[str]
    over_limits: list[str]
    cannot_see: list[str]
    way: dict[str, str]
    source: str
    clock: str
    duration_s: float
    coverage: float
    calls_per_s: float
    calls_per_s_ci95: Interval
    calls_kept: int
    overhead_percent: float
    not_measured: dict[str, str]
