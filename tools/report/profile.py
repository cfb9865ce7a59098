"""A profile, as sentences and tables that each view lays out in its own way."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from auditlens.analysis.cgroups import describe
from auditlens.analysis.profile.parts import TITLES
from auditlens.analysis.profile.volume import daily, size_text
from auditlens.analysis.profile_schema import (
    CgroupRow,
    Cost,
    ExclusionRow,
    Interval,
    ProcessRow,
    Profile,
    RuleRow,
    Share,
    SyscallRow,
)
from auditlens.report.text import (
    CLOCK_NOTES,
    Right,
    not_measured_notes,
    number,
    paragraph,
    table,
)

COST_HEADER = [Right("audit CPU"), Right("events/s"), Right("records/s"), Right("asleep s")]
SHARE_HEADER = [Right("busy CPU"), Right("95% interval"), Right("cores")]
NOT_SEEN = "not seen"
WAYS = {"bpf": "with BPF", "no-bpf": "without BPF", "status-only": "from audit's status alone"}


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def _share(share: Share) -> list[str]:
    name = TITLES.get(share["name"], share["name"])
    return [
        name,
        number(share["percent"], 1, "%"),
        "{:.1f} to {:.1f}".format(*share["ci95"]),
        number(share["cores"], 3),
    ]


def rate_text(seen: int | None, per_s: float | None, interval: Interval | None) -> str:
    """With its interval, unless it was counted throughout."""
    if seen is None:
        return number(None)
    if not per_s and not seen:
        return NOT_SEEN
    digits = 1 if per_s and per_s < 10 else 0
    if not interval or round(interval[1] - interval[0], 1) <= 0.1:
        return number(per_s, digits)
    return f"{number(per_s, digits)} ({number(interval[0])}-{number(math.ceil(interval[1]))})"


def cost_cells(row: Cost) -> list[str]:
    return [
        number(row["audit_cpu_percent"], 1, "%"),
        rate_text(row.get("events"), row.get("events_per_s"), row.get("events_per_s_ci95")),
        rate_text(row["records"], row["records_per_s"], row.get("records_per_s_ci95")),
        number(row["asleep_s"], 2),
    ]


def parts_table(profile: Profile) -> Table:
    parts = [share for share in profile["parts"] if share["percent"]]
    percent, ci95 = profile["audit_cpu_percent"], profile["audit_cpu_ci95"]
    if percent is not None and ci95:
        cores = profile["audit_cores"] or 0.0
        parts.append(Share(name="all of audit", percent=percent, ci95=ci95, cores=cores))
    return Table(["part of audit", *SHARE_HEADER], [_share(share) for share in parts])


def _syscalls_table(syscalls: Sequence[SyscallRow]) -> Table:
    rows = []
    for row in syscalls:
        calls = rate_text(row["calls"], row["per_s"], row.get("per_s_ci95"))
        rows.append([row["name"], calls, number(row["walk_ns"])])
    return Table(["syscall", Right("calls/s"), Right("walk ns")], rows)


def _rules_table(rules: Sequence[RuleRow]) -> Table:
    rows = []
    for row in rules:
        evaluations = row["evaluations"], row["evaluations_per_s"]
        matches = row["matches"], row["matches_per_s"]
        if any(evaluations) or any(matches):
            rows.append(
                [
                    row["rule"],
                    rate_text(*evaluations, row.get("evaluations_per_s_ci95")),
                    rate_text(*matches, row.get("matches_per_s_ci95")),
                    number(row["estimated_cpu_percent"], 1, "%"),
                ]
            )
    return Table(["rule", Right("evaluations/s"), Right("matches/s"), Right("est. CPU")], rows)


def _volume_table(rules: Sequence[RuleRow], limit: int) -> Table:
    """Nothing here is cut short, since each cell is something to look up or to paste."""
    logging = sorted(rules, key=lambda row: -(row.get("bytes_per_day") or 0))[:limit]
    rows = [
        [
            size_text(size),
            row["program"] or "-",
            row["path_prefix"] or "-",
            f"{row['file']}:{row['line']}" if row["file"] else row["rule"],
        ]
        for row in logging
        if (size := row.get("bytes_per_day"))
    ]
    return Table([Right("log a day"), "main program", "main path", "rule"], rows)


def cgroup_names(profile: Profile) -> dict[str | None, str]:
    """By path. Where cgroups have one owner, as the parts of a unit do, their paths are added."""
    owners = {row["cgroup"]: row.get("owner") for row in profile["processes"]}
    owners.update({row["cgroup"]: row.get("owner") for row in profile["cgroups"]})
    names = {path: describe(owner, path) for path, owner in owners.items()}
    uses = Counter(names.values())
    return {path: f"{name} ({path})" if uses[name] > 1 else name for path, name in names.items()}


def _processes_table(processes: Sequence[ProcessRow], names: Mapping[str | None, str]) -> Table:
    header = ["process", Right("pid"), *COST_HEADER]
    rows = [[row["comm"], str(row["pid"] or "many"), *cost_cells(row)] for row in processes]
    if {row["cgroup"] for row in processes} <= {None, "/"}:
        return Table(header, rows)
    return Table(
        [*header, "in"], [[*cells, names[row["cgroup"]]] for cells, row in zip(rows, processes)]
    )


def _cgroups_table(cgroups: Sequence[CgroupRow], names: Mapping[str | None, str]) -> Table:
    rows = [[names[row["cgroup"]], *cost_cells(row)] for row in cgroups]
    return Table(["cgroup", *COST_HEADER], rows)


def profile_tables(profile: Profile, limit: int) -> list[Table]:
    """Those that have rows. A lone cgroup would only repeat the totals."""
    cgroups = profile["cgroups"] if len(profile["cgroups"]) > 1 else []
    names = cgroup_names(profile)
    other_symbols = [_share(share) for share in profile["other_symbols"][:limit]]
    tables = [
        parts_table(profile),
        _syscalls_table(profile["syscalls"][:limit]),
        _rules_table(profile["rules"][:limit]),
        _volume_table(profile["rules"], limit),
        _processes_table(profile["processes"][:limit], names),
        _cgroups_table(cgroups[:limit], names),
        Table(["other kernel symbol", *SHARE_HEADER], other_symbols),
    ]
    return [found for found in tables if found.rows]


def exclusion_lines(rows: Sequence[ExclusionRow]) -> list[str]:
    """Each rule stands on a line of its own, whole, so that it can be pasted."""
    lines = []
    for row in rows:
        amount = "" if row["bytes_per_day"] is None else f", or {daily(row['bytes_per_day'])}"
        sentences = [
            f"Saves {row['percent']:g}% of the bytes{amount}.",
            f"No longer logged: {row['no_longer_logged']}",
            *(f"Blind spot: {sentence}" for sentence in row["blind_spots"]),
            *row["cautions"],
        ]
        lines += ["", row["rule"], *(line for s in sentences for line in paragraph(s, indent=4))]
    return lines


def advice(profile: Profile) -> list[str]:
    return [
        *profile["evidence"],
        f"Next: {profile['next_step']}",
        *(
            f"Or: {change['step']}"
            for change in profile.get("changes", ())
            if change["step"] not in profile["next_step"]
        ),
        *(f"Also: {finding['text']}" for finding in profile["findings"]),
    ]


def _backlog_note(profile: Profile) -> str:
    backlog = profile["backlog"]
    since_boot = ""
    if "lost_since_boot" in backlog:
        since_boot = f" ({backlog['lost_since_boot']:,} since boot)"
    return (
        f"Backlog: {backlog['length']:,} of {backlog['limit']:,} ({backlog['change']:+,}),"
        f" {backlog['lost']:,} lost{since_boot}, {number(backlog['asleep_s'], 2)} s asleep; failure"
        f" mode {backlog['failure_mode']}; auditd {backlog['auditd']}."
    )


def _volume_note(profile: Profile) -> str:
    if "volume" not in profile:
        return ""
    amounts = []
    if (events := profile["volume"]["host_events_per_s"]) is not None:
        amounts.append(f"{events:,.1f} events a second")
    if (size := profile["volume"]["host_bytes_per_day"]) is not None:
        amounts.append(f"{size / 1e9:,.2f} GB a day")
    return f"The host logs {' and '.join(amounts)}, auditlens's own aside." if amounts else ""


def _coverage_note(profile: Profile) -> str:
    own = profile["overhead"]
    watched = {
        "syscalls and evaluations": own["walks_watched_s"],
        "matches and events": own.get("events_watched_s", own["records_watched_s"]),
        "records": own["records_watched_s"],
    }
    shares = [
        f"{name} for {min(100 * seconds / max(profile['duration_s'], 1e-3), 100):.3g}%"
        for name, seconds in watched.items()
        if seconds
    ]
    if not shares:
        return ""
    return f"Counted, of the run: {', '.join(shares)}. Brackets hold 95% intervals."


def _way_note(profile: Profile) -> str:
    if "way" not in profile:
        return ""
    way = profile["way"]
    return f"Measured {WAYS.get(way['name'], way['name'])}: {way['reason']}."


def footnotes(profile: Profile) -> list[str]:
    own = profile["overhead"]
    budget = f"budget {own['budget_percent']:g}%" if own["budget_percent"] else "continuous probes"
    notes = [
        _backlog_note(profile),
        _volume_note(profile),
        (
            f"{profile['duration_s']:.1f} s of {profile['scope']}: {profile['samples']:,} samples,"
            f" {number(profile['busy_cores'], 2)} busy cores. Own cost about {own['percent']:.2f}%"
            f" of a CPU ({budget}), after {own['startup_cpu_s']:.2f} s to start."
        ),
        _coverage_note(profile),
        _way_note(profile),
        CLOCK_NOTES.get(profile["clock"], ""),
        " ".join(not_measured_notes(profile["not_measured"])),
    ]
    return [note for note in notes if note]


def profile_lines(profile: Profile, limit: int = 8) -> list[str]:
    lines = [*paragraph(f"{profile['verdict']}: {profile['summary']}"), ""]
    lines += (line for sentence in advice(profile) for line in paragraph(sentence))
    lines += exclusion_lines(profile.get("exclusions", ()))
    for found in profile_tables(profile, limit):
        lines += ["", *table(*found)]
    return [*lines, "", *(line for note in footnotes(profile) for line in paragraph(note))]
