"""The lists of the live view: their columns, their rows, and all that is known of each row."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Literal, NamedTuple

from auditlens.analysis.profile_schema import (
    CgroupRow,
    Cost,
    ProcessRow,
    Profile,
    RuleRow,
    SyscallRow,
)
from auditlens.report.profile import NOT_SEEN, cgroup_names, cost_cells, rate_text
from auditlens.report.text import number

MOST_RULES = 60  # that a live profile has, the costliest first
NONE_YET = "None so far."

ListName = Literal["rules", "processes", "syscalls", "cgroups"]
Facts = list[tuple[str, str]]


class Figure(NamedTuple):
    text: str
    value: float | None  # to sort by


class Row(NamedTuple):
    identity: Hashable  # by which the cursor stays on it, while the order changes
    name: str
    figures: list[Figure]
    blamed: bool
    facts: Callable[[], Facts]  # for when it is opened
    idle: bool = False  # a rule that nothing was seen to touch


class Listing(NamedTuple):
    name: ListName
    title: str
    headings: list[str]  # of the figures
    usual_order: int  # the figure to sort by, until the user picks one
    rows: list[Row]
    why_empty: str


def _percent(value: float | None) -> Figure:
    return Figure(number(value, 1, "%"), value)


def _rate(seen: int | None, per_s: float | None, coverage: float) -> Figure:
    """A tilde marks an estimate. The opened row has its interval."""
    if seen is None:
        return Figure(number(None), None)
    if per_s is None:
        return Figure(NOT_SEEN, None)
    text = number(per_s, 1 if 0 < per_s < 10 else 0)
    return Figure(text if coverage >= 1 else f"~{text}", per_s)


def _counted(rate: str, seen: int | None, coverage: float) -> str:
    if seen is None:
        return "not measured"
    part = f"in {100 * coverage:.3g}% of the run"
    return f"none counted, {part}" if rate == NOT_SEEN else f"{rate}, from {seen:,} counted {part}"


def _why_empty(profile: Profile, *figures: str) -> str:
    """A list that could not be filled must not read as one with nothing to show."""
    gaps = profile["not_measured"]
    reasons = [gaps[figure] for figure in figures if figure in gaps]
    return f"Not measured: {reasons[0]}." if reasons else NONE_YET


def _is_about_logging(profile: Profile) -> bool:
    return profile["verdict"] in ("flood", "backlog")


def _rule_facts(row: RuleRow) -> Facts:
    matches = rate_text(row["matches"], row["matches_per_s"], row["matches_per_s_ci95"])
    evaluations = rate_text(
        row["evaluations"], row["evaluations_per_s"], row["evaluations_per_s_ci95"]
    )
    return [
        ("rule", row["rule"]),
        ("key", row["key"] or "none"),
        ("est. CPU", f"{number(row['estimated_cpu_percent'], 1, '%')} of busy CPU time"),
        ("matches/s", _counted(matches, row["matches"], row["matches_coverage"])),
        ("evaluations/s", _counted(evaluations, row["evaluations"], row["evaluations_coverage"])),
        ("samples", f"{row['logging_samples']:,} while one of its events was written"),
        ("found by", "the file's inode" if row["hashed"] else "walking the list"),
    ]


def _cost_facts(row: ProcessRow | CgroupRow) -> Facts:
    cpu, events, records, asleep = cost_cells(row)
    facts = []
    if owner := row.get("owner"):
        facts = [
            ("pod", owner["pod"]),
            ("namespace", owner["namespace"]),
            ("pod UID", owner["pod_uid"]),
            ("container", owner["container"]),
            ("container ID", owner["container_id"]),
            ("unit", owner["unit"]),
        ]
    return [
        ("audit CPU", f"{cpu} of busy CPU time"),
        ("events/s", _counted(events, row["events"], row["events_coverage"])),
        ("records/s", _counted(records, row["records"], row["records_coverage"])),
        ("asleep", "not measured" if row["asleep_s"] is None else f"{asleep} s, on the backlog"),
        ("samples", f"{row['samples']:,} in audit, {row['logging_samples']:,} of them logging"),
        *((label, value) for label, value in facts if value),
        ("cgroup", row["cgroup"] or "not found"),
    ]


def _syscall_facts(row: SyscallRow) -> Facts:
    calls = rate_text(row["calls"], row["per_s"], row["per_s_ci95"])
    walk = "not timed" if row["walk_ns"] is None else f"{row['walk_ns']:,.0f} ns, on average"
    return [
        ("syscall", f"{row['name']}, number {row['number']}"),
        ("calls/s", _counted(calls, row["calls"], row["coverage"])),
        ("walk", walk),
    ]


def _rules(profile: Profile) -> Listing:
    rows = [
        Row(
            row["rule"],
            row["rule"],
            [
                _percent(row["estimated_cpu_percent"]),
                _rate(row["matches"], row["matches_per_s"], row["matches_coverage"]),
                _rate(row["evaluations"], row["evaluations_per_s"], row["evaluations_coverage"]),
            ],
            row["rule"] == profile["culprit"]["rule"],
            partial(_rule_facts, row),
            not (
                row["matches"]
                or row["matches_per_s"]
                or row["evaluations"]
                or row["evaluations_per_s"]
            ),
        )
        for row in profile["rules"]
    ]
    order = 1 if _is_about_logging(profile) else 0
    why = _why_empty(profile, "rules", "audit_cpu_percent", "events")
    if why == NONE_YET and "walks" in profile["not_measured"]:
        why = "None has logged so far. Their evaluations are not measured."
    return Listing("rules", "rule", ["CPU", "matches/s", "evals/s"], order, rows, why)


def _cost_figures(row: Cost) -> list[Figure]:
    return [
        _percent(row["audit_cpu_percent"]),
        _rate(row["events"], row["events_per_s"], row["events_coverage"]),
        Figure(number(row["asleep_s"], 2), row["asleep_s"]),
    ]


def _cost_listing(profile: Profile, name: ListName, title: str, rows: list[Row]) -> Listing:
    order = 1 if _is_about_logging(profile) else 0
    why = _why_empty(profile, "audit_cpu_percent")
    return Listing(name, title, ["CPU", "events/s", "asleep s"], order, rows, why)


def _process_name(row: ProcessRow) -> str:
    return f"{row['comm']} ({row['pid'] or 'many'})"


def _process_facts(row: ProcessRow) -> Facts:
    return [("process", _process_name(row)), *_cost_facts(row)]


def _processes(profile: Profile, names: Mapping[str | None, str]) -> Listing:
    culprit, rows = profile["culprit"], []
    blamed = (culprit["pid"], culprit["comm"], culprit.get("cgroup"))
    for row in profile["processes"]:
        identity, name = (row["pid"], row["comm"], row["cgroup"]), _process_name(row)
        if row["cgroup"] not in (None, "/"):
            name += f" in {names[row['cgroup']]}"
        facts = partial(_process_facts, row)
        rows.append(Row(identity, name, _cost_figures(row), identity == blamed, facts))
    return _cost_listing(profile, "processes", "process", rows)


def _cgroups(profile: Profile, names: Mapping[str | None, str]) -> Listing:
    rows = [
        Row(
            row["cgroup"],
            names[row["cgroup"]],
            _cost_figures(row),
            False,
            partial(_cost_facts, row),
        )
        for row in profile["cgroups"]
    ]
    return _cost_listing(profile, "cgroups", "cgroup", rows)


def _syscalls(profile: Profile) -> Listing:
    rows = [
        Row(
            row["name"],
            row["name"],
            [
                _rate(row["calls"], row["per_s"], row["coverage"]),
                Figure(number(row["walk_ns"]), row["walk_ns"]),
            ],
            False,
            partial(_syscall_facts, row),
        )
        for row in profile["syscalls"]
    ]
    why = _why_empty(profile, "walks")
    return Listing("syscalls", "syscall", ["calls/s", "walk ns"], 0, rows, why)


def listings(profile: Profile) -> dict[ListName, Listing]:
    names = cgroup_names(profile)
    found = (
        _rules(profile),
        _processes(profile, names),
        _syscalls(profile),
        _cgroups(profile, names),
    )
    return {listing.name: listing for listing in found}


def in_order(listing: Listing, figure: int) -> list[Row]:
    """The largest first, and unknown ones last. Equal ones keep the profile's order."""

    def size(row: Row) -> float:
        value = row.figures[figure].value
        return -1 if value is None else value

    return sorted(listing.rows, key=size, reverse=True)
