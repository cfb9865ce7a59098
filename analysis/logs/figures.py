"""A scanned log's figures, in the shape in which they are reported."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime, timezone

from auditlens.analysis.logs import breakdown, timeline
from auditlens.analysis.logs.breakdown import Breakdown
from auditlens.analysis.logs.drop_in import drop_in_text
from auditlens.analysis.logs.kinds import OTHERS, machine_of
from auditlens.analysis.logs.notes import OF_THE_CARRIER, Change, Notes
from auditlens.analysis.logs.origins import Origins
from auditlens.analysis.logs.schema import (
    BarRow,
    ChangeRow,
    FileRow,
    Lines,
    LogFigures,
    Losses,
    Minute,
    RiseRow,
    Row,
)
from auditlens.analysis.logs.suggestions import suggest
from auditlens.analysis.logs.tally import Amount, Tally
from auditlens.analysis.profile.volume import DAY
from auditlens.analysis.rules.ruleset import RuleSet

SHORTEST_S = 0.1  # for a rate; the kernel's clock moves in steps of some milliseconds
CHANGES_LISTED = 100  # the latest


def time_text(seconds: float) -> str:
    """In this machine's zone, with its offset."""
    return datetime.fromtimestamp(int(seconds), timezone.utc).astimezone().isoformat(" ")


def _time(ms: int | None) -> str | None:
    return None if ms is None else time_text(ms / 1000)


def _lines(amount: Amount) -> Lines:
    return {"lines": amount.number, "bytes": amount.bytes}


def _bar(bar: timeline.Bar) -> BarRow:
    return {
        "start": time_text(bar.start_s),
        "start_s": bar.start_s,
        "seconds": bar.seconds,
        "events": bar.events,
        "bytes": bar.bytes,
        "bytes_per_day": round(bar.bytes / bar.seconds * DAY),
        "key": bar.key,
    }


def _change(change: Change) -> ChangeRow:
    return {
        "time": time_text(change.first_ms / 1000),
        "time_s": change.first_ms / 1000,
        "added": change.added,
        "removed": change.removed,
        "new_keys": sorted(change.new_keys),
        "settings": change.settings,
        "auid": change.auid,
        "program": change.exe or None,
    }


def _rise(tally: Tally, notes: Notes) -> RiseRow | None:
    if not (rise := timeline.largest_rise(tally)):
        return None
    change = timeline.change_before(rise, notes.changes, tally.step_s)
    return {
        "start": time_text(rise.start_s),
        "end": None if rise.goes_on else time_text(rise.end_s),
        "bytes_per_day_before": round(rise.bytes_per_s_before * DAY),
        "bytes_per_day": round(rise.bytes_per_s * DAY),
        "key": rise.key,
        "change": _change(change) if change else None,
        "change_adds_the_key": bool(change and timeline.brings_key(change, rise)),
    }


def _losses(tally: Tally, notes: Notes) -> Losses:
    return {
        "messages": [
            {
                "meaning": meaning,
                "is_of_audit": meaning not in OF_THE_CARRIER,
                "count": trouble.count,
                "first": _time(trouble.first_ms),
                "last": _time(trouble.last_ms),
                "example": trouble.example,
            }
            for meaning, trouble in notes.troubles.items()
        ],
        "lost_since_boot": notes.lost_since_boot,
        "missing_serials": None if tally.unstamped.number else tally.missing_serials,
        "cut_off_events": tally.cut_off.number,
        "repeated_events": tally.repeated_events,
    }


def _notes(tally: Tally) -> Iterator[str]:
    if tally.unstamped.number:
        yield (
            "The journal's lines have no serial numbers, so records were joined into events by"
            " their order. The bytes are those of its text, which differ from audit.log's."
        )
    if tally.guessed_times.number:
        yield (
            "Some lines have no year or zone, and were read as the latest such time here."
            " `journalctl -o short-iso-precise` gives both."
        )
    if merged := sum(kind.events for kind in tally.kinds if kind.exe == OTHERS):
        yield f"To bound memory, {merged:,} events of the rarest kinds were merged into (others)."


def _gaps(tally: Tally, notes: Notes, has_rate: bool, has_rules: bool) -> dict[str, str]:
    gaps = {}
    if not has_rate:
        gaps["bytes_per_day"] = gaps["events_per_s"] = "the log covers too short a time"
    if notes.lost_since_boot is None:
        gaps["losses.lost_since_boot"] = "the kernel reports that in its own log, not in audit.log"
    if tally.unstamped.number:
        gaps["losses.missing_serials"] = "the journal's text has no serial numbers"
    if not has_rules:
        gaps["rules"] = "--rules was not given"
    return gaps


def _hosts(tally: Tally, rows: list[Row], seconds: float) -> list[Row]:
    """Each has a rate over its own part of the log, which may be short."""
    for row, (name, amount) in zip(rows, breakdown.largest_first(tally.hosts.items()).items()):
        row["duration_s"] = own = min(tally.host_seconds[name or ""], round(seconds, 3))
        row["bytes_per_day"] = round(amount.bytes / own * DAY) if own >= SHORTEST_S else None
    return rows


def _by_rule(tally: Tally, origins: Origins, rules: RuleSet) -> Breakdown:
    lines = {line.rule: f"{line.place}: {line.text.strip()}" for line in rules.loaded}
    return breakdown.by(tally.kinds, lambda k: lines[r] if (r := origins.rule_of(k)) else None)


def figures(
    tally: Tally, notes: Notes, files: Sequence[FileRow], rules: RuleSet | None = None
) -> LogFigures:
    seconds, machine = timeline.covered_seconds(tally), machine_of(tally.kinds)
    has_rate = seconds >= SHORTEST_S

    def per_day(size: int) -> int | None:
        return round(size / seconds * DAY) if has_rate else None

    def rows(title: str, amounts: Breakdown, unit: str = "events") -> list[Row]:
        return [
            {
                title: "(others)" if name == OTHERS else name or None,
                unit: amount.number,
                "bytes": amount.bytes,
                "bytes_per_day": per_day(amount.bytes),
                "percent": round(100 * amount.bytes / tally.event_bytes, 1),
            }
            for name, amount in amounts.items()
        ]

    origins = Origins(rules.rules, machine) if rules else None
    kinds = list(map(origins.placed, tally.kinds)) if origins else tally.kinds
    bars, exclusions = timeline.bars(tally), suggest(tally, per_day(tally.event_bytes), origins)
    start_s, size, host = tally.busiest_minute
    minute = Minute(start=time_text(start_s), bytes_per_day=size * DAY / 60, host=host or None)
    return {
        "events": tally.events,
        "records": sum(amount.number for amount in tally.types.values()),
        "bytes": tally.bytes,
        "event_bytes": tally.event_bytes,
        "outside_window": _lines(tally.outside),
        "unreadable": _lines(tally.unreadable),
        "other_lines": _lines(tally.other),
        "first": _time(tally.first_ms),
        "last": _time(tally.last_ms),
        "duration_s": round(seconds, 3),
        "events_per_s": round(tally.events / seconds, 3) if has_rate else None,
        "bytes_per_day": per_day(tally.event_bytes),
        "busiest_minute": minute if tally.events else None,
        "keys": rows("key", breakdown.by_key(kinds)),
        "programs": rows("program", breakdown.by_program(kinds)),
        "paths": rows("prefix", breakdown.by_prefix(kinds)),
        "syscalls": rows("syscall", breakdown.by_syscall(kinds)),
        "users": rows("user", breakdown.by_user(kinds)),
        "record_types": rows("type", breakdown.largest_first(tally.types.items()), "records"),
        "hosts": _hosts(tally, rows("host", breakdown.largest_first(tally.hosts.items())), seconds),
        "rules": rows("rule", _by_rule(tally, origins, rules)) if origins and rules else None,
        "timeline": list(map(_bar, bars)),
        "peaks": list(map(_bar, timeline.peaks(bars))),
        "rise": _rise(tally, notes),
        "changes": list(map(_change, list(notes.changes)[-CHANGES_LISTED:])),
        "losses": _losses(tally, notes),
        "exclusions": exclusions,
        "drop_in": drop_in_text(exclusions, machine) if exclusions else None,
        "files": list(files),
        "notes": list(_notes(tally)),
        "not_measured": _gaps(tally, notes, has_rate, bool(rules)),
    }
