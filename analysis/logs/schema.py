"""The result of `log`, as printed with --json. docs/log.md describes each key."""

from typing import Literal, Optional, TypedDict

from auditlens.analysis.profile_schema import ExclusionRow

LogVerdict = Literal["backlog", "flood", "bursts", "unknown", "none"]
Row = dict[str, object]  # of a breakdown: its name under one key, and its amounts


class BarRow(TypedDict):
    start: str
    start_s: int
    seconds: int
    events: int
    bytes: int
    bytes_per_day: float
    key: Optional[str]


class Minute(TypedDict):
    start: str
    bytes_per_day: float
    host: Optional[str]


class ChangeRow(TypedDict):
    time: str
    time_s: float
    added: int
    removed: int
    new_keys: list[str]
    settings: dict[str, str]
    auid: Optional[int]
    program: Optional[str]


class RiseRow(TypedDict):
    start: str
    end: Optional[str]  # null if it lasts to the end of the log
    bytes_per_day_before: float
    bytes_per_day: float
    key: Optional[str]
    change: Optional[ChangeRow]
    change_adds_the_key: bool


class MessageRow(TypedDict):
    meaning: str
    is_of_audit: bool  # if not, the log that carried the records left lines out
    count: int
    first: Optional[str]
    last: Optional[str]
    example: str


class Losses(TypedDict):
    messages: list[MessageRow]
    lost_since_boot: Optional[int]
    missing_serials: Optional[int]
    cut_off_events: int
    repeated_events: int


class Lines(TypedDict):
    lines: int
    bytes: int


class FileRow(TypedDict):
    name: str
    bytes: int  # once unpacked
    problem: Optional[str]


class LogFigures(TypedDict):
    events: int
    records: int
    bytes: int  # of all that was read, so the sum of the next four
    event_bytes: int
    outside_window: Lines
    unreadable: Lines
    other_lines: Lines
    first: Optional[str]
    last: Optional[str]
    duration_s: float
    events_per_s: Optional[float]
    bytes_per_day: Optional[float]
    busiest_minute: Optional[Minute]
    keys: list[Row]
    programs: list[Row]
    paths: list[Row]
    syscalls: list[Row]
    users: list[Row]
    record_types: list[Row]
    hosts: list[Row]
    rules: Optional[list[Row]]
    timeline: list[BarRow]
    peaks: list[BarRow]
    rise: Optional[RiseRow]
    changes: list[ChangeRow]
    losses: Losses
    exclusions: list[ExclusionRow]
    drop_in: Optional[str]
    files: list[FileRow]
    notes: list[str]
    not_measured: dict[str, str]


class LogJudgement(TypedDict):
    verdict: LogVerdict
    summary: str
    evidence: list[str]
    next_step: str


class LogReport(LogJudgement, LogFigures):
    pass
