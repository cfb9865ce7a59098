"""What a log's figures amount to. Reassurance comes last, and needs the most evidence."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import cast

from auditlens.analysis.logs.breakdown import UNKNOWN_FOLDER
from auditlens.analysis.logs.schema import ChangeRow, LogFigures, LogReport, LogVerdict, Row
from auditlens.analysis.profile.volume import LARGE_BYTES_PER_DAY, SHORTEST_SECONDS, daily
from auditlens.analysis.rules.model import UNSET

SHORTEST_QUIET_S = 60
MOST_UNREAD = 0.05  # of the bytes, or of the events by their serial numbers
_LEADING_PERCENT = 20
_SUBJECTS = (("keys", "key"), ("rules", "rule"), ("programs", "program"), ("paths", "prefix"))
_ASK_THE_KERNEL = "`journalctl -k | auditlens log -` shows whether the kernel lost records."


def _number(row: Row, name: str) -> float:
    return cast(float, row[name])


def _is_large(bytes_per_day: float | None, seconds: float, found: LogFigures) -> bool:
    """For the loudest host. As in `top`, a short log must hold five seconds' worth."""
    share = _number(found["hosts"][0], "percent") / 100 if found["hosts"] else 1
    counted = (bytes_per_day or 0) * share * min(seconds / SHORTEST_SECONDS, 1)
    return counted >= LARGE_BYTES_PER_DAY


def _leaders(found: LogFigures) -> Iterator[str]:
    parts = []
    for table, title in _SUBJECTS:
        rows = cast("Sequence[Row] | None", found.get(table)) or []
        first = next((row for row in rows if row[title] not in (None, UNKNOWN_FOLDER)), None)
        if first and _number(first, "percent") >= _LEADING_PERCENT:
            noun = "path" if title == "prefix" else title
            parts.append(f"the {noun} {first[title]} ({_number(first, 'percent'):.0f}%)")
    if parts:
        yield f"Most bytes come from {'; '.join(parts)}."


def change_in_words(change: ChangeRow) -> str:
    counts = {"added": change["added"], "removed": change["removed"]}
    done = [f"{verb} {n:,} rule{'s' if n != 1 else ''}" for verb, n in counts.items() if n]
    if settings := change["settings"]:
        done.append("set " + ", ".join(f"{name}={value}" for name, value in settings.items()))
    who = change["program"] or "someone"
    if change["auid"] not in (None, UNSET):
        who += f" (login {change['auid']})"
    return f"{who} {', '.join(done)}"


def _rise(found: LogFigures) -> Iterator[str]:
    if not (rise := found["rise"]):
        return
    until = f"until {rise['end']}" if rise["end"] else "to the end of the log"
    key = f", mostly in the key {rise['key']}" if rise["key"] else ""
    yield (
        f"At {rise['start']} it rose from {daily(rise['bytes_per_day_before'])} to"
        f" {daily(rise['bytes_per_day'])}{key}, and stayed so {until}."
    )
    if change := rise["change"]:
        link = "and that key is among the added" if rise["change_adds_the_key"] else "but no rule with that key"
        yield f"Before that, at {change['time']}, {change_in_words(change)}, {link}."
    else:
        yield "The log shows no rule change shortly before that, so look at the workload."


def _losses(found: LogFigures) -> Iterator[str]:
    losses = found["losses"]
    for message in losses["messages"]:
        when = f", last at {message['last']}" if message["last"] else ""
        yield f"Messages that {message['meaning']}: {message['count']:,}{when}."
    if losses["missing_serials"]:
        yield (
            f"By their serial numbers, {losses['missing_serials']:,} events are not here: they were"
            " lost, or filtered out of these files."
        )


def _doubt(found: LogFigures) -> tuple[str, str] | None:
    """Why a small log does not show that little is logged, and what to do about that."""
    if broken := next((file for file in found["files"] if file["problem"]), None):
        return f"{broken['name']} {broken['problem']}", "Give a whole, readable copy of it."
    if not found["events"]:
        within = " from --since to --until" if found["outside_window"]["lines"] else ""
        return (
            f"there is no audit record{within}, and no message about a loss",
            "Give audit.log, or a longer stretch of it.",
        )
    if found["unreadable"]["bytes"] > MOST_UNREAD * found["event_bytes"]:
        lines = found["unreadable"]["lines"]
        return f"{lines:,} lines are unreadable", "Give the log as auditd wrote it."
    if (found["losses"]["missing_serials"] or 0) > MOST_UNREAD * found["events"]:
        return "many events are missing", f"Give all of the log. {_ASK_THE_KERNEL}"
    if found["duration_s"] < SHORTEST_QUIET_S:
        return f"the log covers only {found['duration_s']:.1f} s", "Give a longer stretch of it."
    return None


def _how_to_stop_it(found: LogFigures) -> str:
    if not (rows := found["exclusions"]):
        return "No narrow exclusion saves much. Narrow or remove the rules of the largest keys."
    what = (
        "the exclusion below, which saves" if len(rows) == 1 else "the exclusions below, which save"
    )
    return (
        f"Review {what} {sum(row['percent'] for row in rows):.0f}% of the bytes by losing those"
        " events. `-o FILE` writes a file for rules.d."
    )


def _decide(found: LogFigures) -> tuple[LogVerdict, str, str]:
    rate, rise, minute = found["bytes_per_day"], found["rise"], found["busiest_minute"]
    if messages := found["losses"]["messages"]:
        step = _how_to_stop_it(found) if found["events"] else "Run this on audit.log too."
        summary = f"Audit records were lost: {messages[0]['meaning']}."
        return "backlog", summary, f"{step} `auditlens top` shows what auditd waits for."
    if rate and _is_large(rate, found["duration_s"], found):
        summary = f"Audit logs {daily(rate)}, in {found['events_per_s']:,.0f} events a second."
        return "flood", summary, _how_to_stop_it(found)
    if minute and _is_large(minute["bytes_per_day"], 60, found):
        if rise and not rise["end"] and rise["bytes_per_day"] >= LARGE_BYTES_PER_DAY:
            summary = f"At the end of this log, audit logs {daily(rise['bytes_per_day'])}."
            return "flood", summary, _how_to_stop_it(found)
        summary = (
            f"Audit logs {daily(rate)} on average, but its busiest minute, at {minute['start']},"
            f" ran at {daily(minute['bytes_per_day'])}."
        )
        return "bursts", summary, f"{_how_to_stop_it(found)} --since and --until pick out a burst."
    if doubt := _doubt(found):
        return "unknown", f"It cannot be told whether audit logs too much: {doubt[0]}.", doubt[1]
    return (
        "none",
        f"This log is small: {daily(rate)}, and no minute in it is a flood.",
        f"Rules can be slow without logging, which `auditlens top` measures. {_ASK_THE_KERNEL}",
    )


def judge(found: LogFigures) -> LogReport:
    verdict, summary, step = _decide(found)
    return {
        "verdict": verdict,
        "summary": summary,
        "evidence": [*_leaders(found), *_rise(found), *_losses(found)],
        "next_step": step,
        **found,
    }
