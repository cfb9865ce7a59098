"""What a log's figures amount to. Reassurance comes last, and needs the most evidence."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import cast

from auditlens.analysis.logs.breakdown import UNKNOWN_FOLDER
from auditlens.analysis.logs.folders import is_plain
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


def _flooding_host(found: LogFigures) -> Row | None:
    """As in `top`, a short log must hold five seconds' worth."""

    def is_large(host: Row) -> bool:
        counted = min(_number(host, "duration_s") / SHORTEST_SECONDS, 1)
        return (_number(host, "bytes_per_day") or 0) * counted >= LARGE_BYTES_PER_DAY

    return next(filter(is_large, found["hosts"]), None)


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
        link = (
            "and that key is among the added"
            if rise["change_adds_the_key"]
            else "but no rule with that key"
        )
        yield f"Before that, at {change['time']}, {change_in_words(change)}, {link}."
    else:
        yield "The log shows no rule change shortly before that, so look at the workload."


def _losses(found: LogFigures) -> Iterator[str]:
    losses = found["losses"]
    for message in losses["messages"]:
        when = f", last at {message['last']}" if message["last"] else ""
        yield f"Messages that {message['meaning']}: {message['count']:,}{when}."
    if losses["repeated_events"] > MOST_UNREAD * found["events"]:
        yield (
            f"{losses['repeated_events']:,} events are here more than once, as in a log and its"
            " forwarded copy, so the figures are too high. Give only one copy."
        )
    if losses["missing_serials"]:
        yield (
            f"By their serial numbers, {losses['missing_serials']:,} events are not here: they were"
            " lost, or filtered out of these files."
        )


def _doubt(found: LogFigures) -> tuple[str, str] | None:
    """Why a small log does not show that little is logged, and what to do about that."""
    if broken := next((file for file in found["files"] if file["problem"]), None):
        return f"{broken['name']} {broken['problem']}", "Give a whole, readable copy of it."
    if messages := found["losses"]["messages"]:
        return messages[0]["meaning"], "Give audit.log itself."
    if not found["events"]:
        within = " from --since to --until" if found["outside_window"]["lines"] else ""
        return (
            f"there is no audit record{within}, and no message about a loss",
            "If this is the kernel's log, it reports no loss. The volume shows in audit.log.",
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
        program = str(found["programs"][0]["program"] or "") if found["programs"] else ""
        if program.startswith("/") and not is_plain(program):
            return (
                f"No rule can safely name {program}. If it was replaced while it ran, restart it"
                " and look again. Otherwise narrow the rules of the largest keys."
            )
        return "No narrow exclusion saves much. Narrow or remove the rules of the largest keys."
    what = (
        "the exclusion below, which saves" if len(rows) == 1 else "the exclusions below, which save"
    )
    return (
        f"Review {what} {sum(row['percent'] for row in rows):.0f}% of the bytes by losing those"
        " events. `-o FILE` writes a file for rules.d."
    )


def _volume(found: LogFigures) -> tuple[LogVerdict, str] | None:
    """The thresholds are for one host."""
    rise, minute, is_fleet = found["rise"], found["busiest_minute"], len(found["hosts"]) > 1
    rate = daily(found["bytes_per_day"])
    if host := _flooding_host(found):
        if is_fleet:
            own = daily(_number(host, "bytes_per_day"))
            return "flood", f"The host {host['host'] or 'with no name'} logs {own}."
        return "flood", f"Audit logs {rate}, in {found['events_per_s']:,.0f} events a second."
    if not minute or minute["bytes_per_day"] < LARGE_BYTES_PER_DAY:
        return None
    where = f" on {minute['host']}" if is_fleet and minute["host"] else ""
    if rise and not rise["end"] and rise["bytes_per_day"] >= LARGE_BYTES_PER_DAY:
        most = f", most of it{where}" if where else ""
        return "flood", f"At the end of this log, audit logs {daily(rise['bytes_per_day'])}{most}."
    return "bursts", (
        f"Audit logs {rate} on average, but its busiest minute, at {minute['start']}{where}, ran at"
        f" {daily(minute['bytes_per_day'])}."
    )


def _decide(found: LogFigures) -> tuple[LogVerdict, str, str]:
    if messages := [message for message in found["losses"]["messages"] if message["is_of_audit"]]:
        step = (
            _how_to_stop_it(found) if found["exclusions"] else "Run this on all of audit.log too."
        )
        summary = f"Audit records were lost: {messages[0]['meaning']}."
        return "backlog", summary, f"{step} `auditlens top` shows what auditd waits for."
    if large := _volume(found):
        picking = " --since and --until pick out a burst." if large[0] == "bursts" else ""
        return *large, _how_to_stop_it(found) + picking
    if doubt := _doubt(found):
        return "unknown", f"It cannot be told whether audit logs too much: {doubt[0]}.", doubt[1]
    hosts = f" from {len(found['hosts']):,} hosts" if found["hosts"][1:] else ""
    return (
        "none",
        f"This log is small: {daily(found['bytes_per_day'])}{hosts}, and no minute is a flood.",
        f"Rules can be slow without logging, which `auditlens top` measures. {_ASK_THE_KERNEL}",
    )


def judge(found: LogFigures) -> LogReport:
    verdict, summary, step = _decide(found)
    if verdict == "none":  # a small log is not worth the loss of any event
        found = {**found, "exclusions": [], "drop_in": None}
    return {
        "verdict": verdict,
        "summary": summary,
        "evidence": [*_leaders(found), *_rise(found), *_losses(found)],
        "next_step": step,
        **found,
    }
