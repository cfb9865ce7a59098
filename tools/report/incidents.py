"""Incidents in words and tables, for the terminal and the page."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from auditlens.analysis.cgroups import describe
from auditlens.analysis.incident_schema import Incident, Step
from auditlens.analysis.incidents.stored import Stored
from auditlens.report.profile import profile_lines
from auditlens.report.text import (
    CLOCK_NOTES,
    Right,
    hanging,
    not_measured_lines,
    number,
    paragraph,
    plural,
    table,
)

Table = tuple[Sequence[str], list[list[str]]]
STATES = {
    "open": "It was not over when this was last written.",
    "new level": "It did not end: after five minutes, this level was taken as the usual one.",
    "interrupted": "The recorder ended before it had seen what came after.",
}
JUST_BEFORE = 10  # seconds
STEPS_SHOWN = 8  # of the incident itself; what came before and after takes a row each


def length(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def kinds(incident: Incident) -> str:
    return ", ".join(trigger["kind"] for trigger in incident["triggers"])


def summary(incident: Incident) -> str:
    return " ".join(filter(None, (incident["summary"], STATES.get(incident["state"]))))


def title(stored: Stored) -> str:
    incident = stored.incident
    when = incident["started_at"].replace("T", " ").replace("Z", " UTC")
    return f"Incident {incident['id']} on {stored.record['host']}, at {when}"


def facts(incident: Incident) -> list[tuple[str, str]]:
    """The parts of the cause that are known, each with its label."""
    cause = incident["cause"]
    process = cause["comm"] and f"{cause['comm']} ({cause['pid'] or 'many short runs'})"
    in_the_root = cause["cgroup"] in (None, "/")
    found = {
        "Consumer": cause["consumer"],
        "Rule": cause["rule"],
        "Written at": cause["file"] and f"{cause['file']}:{cause['line']}",
        "Program": cause["program"],
        "Process": process,
        "Path": cause["path"],
        "Runs in": None if in_the_root else describe(cause["owner"], cause["cgroup"]),
    }
    return [(label, text) for label, text in found.items() if text]


def rule_changes(incident: Incident) -> Iterator[tuple[str, str]]:
    for change in incident["rule_changes"]:
        sides = (
            ("Removed", change["removed"], change["removed_count"]),
            ("Added", change["added"], change["added_count"]),
        )
        for verb, rules, count in sides:
            label = f"{verb} at {change['at_s']:+.1f} s"
            yield from ((label, rule) for rule in rules)
            if count > len(rules):
                yield label, f"and {count - len(rules):,} more"


def _mean(steps: Sequence[Step], values: Sequence[float | None]) -> float | None:
    known = [(v, step["to_s"] - step["from_s"]) for v, step in zip(values, steps) if v is not None]
    seconds = sum(weight for _, weight in known)
    return sum(value * weight for value, weight in known) / seconds if seconds else None


def _row(name: str, steps: Sequence[Step]) -> list[str]:
    samples = sum(step["samples"] for step in steps)
    in_audit = sum((step["audit_cpu_percent"] or 0) * step["samples"] for step in steps)
    size = _mean(steps, [step["log_bytes_per_s"] for step in steps])
    states = list(dict.fromkeys(step["auditd"] for step in steps))
    return [
        name,
        f"{steps[0]['from_s']:+.1f} to {steps[-1]['to_s']:+.1f}",
        number(_mean(steps, [step["events_per_s"] for step in steps])),
        number(size and size / 1000),
        number(in_audit / samples if samples else None, suffix="%"),
        number(max(step["backlog"] for step in steps)),
        number(sum(step["lost"] for step in steps)),
        " or ".join(states),
    ]


def course_table(incident: Incident) -> Table:
    steps, end = incident["timeline"], incident["duration_s"]
    earlier = [step for step in steps if step["to_s"] <= -JUST_BEFORE]
    before = [step for step in steps if -JUST_BEFORE < step["to_s"] <= 0]
    during = [step for step in steps if step["to_s"] > 0 and step["from_s"] < end]
    after = [step for step in steps if step["to_s"] > 0 and step["from_s"] >= end]
    each = max(-(-len(during) // STEPS_SHOWN), 1)
    parts = [("during", during[n : n + each]) for n in range(0, len(during), each)]
    figures = map(Right, ("seconds", "events/s", "log kB/s", "audit CPU", "backlog", "lost"))
    parts = [("earlier", earlier), ("before", before), *parts, ("after", after)]
    rows = [_row(name, part) for name, part in parts if part]
    return ["", *figures, "auditd"], rows


def sources_table(incident: Incident) -> Table:
    rows = [
        [
            number(source["per_s"]),
            number(source["before_per_s"]),
            source["program"] or "-",
            source["path"] or "-",
            source["rule"] or (f"key {source['key']}" if source["key"] else f"({source['type']})"),
        ]
        for source in incident["sources"]
    ]
    return [Right("events/s"), Right("before"), "program", "path", "rule"], rows


def incident_lines(stored: Stored) -> list[str]:
    incident, record = stored.incident, stored.record
    lines = [*paragraph(title(stored)), "", *paragraph(summary(incident))]
    for pairs in (facts(incident), list(rule_changes(incident))):
        width = max((len(label) for label, _ in pairs), default=0) + 2
        lines += [""] if pairs else []
        lines += (line for label, text in pairs for line in hanging(f"{label}:".ljust(width), text))
    lines += ["", *hanging("Next: ", incident["next_step"]), "", *table(*course_table(incident))]
    if incident["sources"]:
        lines += ["", *table(*sources_table(incident))]
    lines += ["", *not_measured_lines(incident["not_measured"])] if incident["not_measured"] else []
    if profile := record.get("profile"):
        about = (
            f"What follows is a profile of {length(profile['duration_s'])}, begun once this was"
            " noticed. Its daily figures suppose that those seconds went on all day."
        )
        return [*lines, "", *paragraph(about), "", *profile_lines(profile)]
    if note := CLOCK_NOTES.get(record["machine"]["clock"]):
        lines += paragraph(note)
    return lines


def timeline_lines(incidents: Sequence[Stored], limit: int) -> list[str]:
    """The latest ones, oldest first."""
    shown, hosts = incidents[-limit:], {stored.record["host"] for stored in incidents}
    where = f"{len(hosts):,} hosts" if len(hosts) > 1 else shown[0].record["host"]
    lines = paragraph(f"{plural(len(incidents), 'incident')} on {where}. Times are UTC.")
    if len(shown) < len(incidents):
        lines += paragraph(f"These are the latest {len(shown):,}; raise --limit to see the others.")
    for day, of_the_day in groupby(shown, lambda stored: stored.incident["started_at"][:10]):
        lines += ["", day]
        for stored in of_the_day:
            incident = stored.incident
            host = [stored.record["host"]] if len(hosts) > 1 else []
            heading = [*host, kinds(incident), length(incident["duration_s"]), incident["id"]]
            lines += hanging(f"  {incident['started_at'][11:19]}  ", " | ".join(heading))
            lines += paragraph(summary(incident), indent=12)
            if rule := incident["cause"]["rule"]:
                lines += hanging(" " * 12 + "Rule: ", rule)
    clocks = {stored.record["machine"]["clock"] for stored in shown}
    notes = [note for clock, note in CLOCK_NOTES.items() if clock in clocks]
    hint = "To see one in full, add `--incident ID` or `--incident last`."
    return [*lines, "", *paragraph(" ".join([hint, *notes]))]
