"""A profile, as sentences and tables that each view lays out in its own way."""

from __future__ import annotations

from typing import NamedTuple

from auditlens.analysis.profile.parts import TITLES
from auditlens.analysis.profile.schema import Cost, Profile, Share
from auditlens.report.text import CLOCK_NOTES, not_measured_lines, number, paragraph, shorten, table

COST_HEADER = [">audit CPU", ">records/s", ">asleep s"]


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


def _cost(row: Cost) -> list[str]:
    return [
        number(row["audit_cpu_percent"], 1, "%"),
        number(row["records_per_s"]),
        number(row["asleep_s"], 2),
    ]


def profile_tables(profile: Profile, limit: int) -> list[Table]:
    shares = [">busy CPU", ">95% interval", ">cores"]
    parts = [share for share in profile["parts"] if share["percent"]]
    if (percent := profile["audit_cpu_percent"]) is not None and (
        ci95 := profile["audit_cpu_ci95"]
    ):
        parts.append(
            {
                "name": "all of audit",
                "percent": percent,
                "ci95": ci95,
                "cores": profile["audit_cores"],
            }
        )
    tables = [
        Table(["part of audit", *shares], [_share(share) for share in parts]),
        Table(
            ["syscall", ">calls/s", ">walk ns"],
            [
                [r["name"], number(r["per_s"]), number(r["walk_ns"])]
                for r in profile["syscalls"][:limit]
            ],
        ),
        Table(
            ["rule", ">evaluations/s", ">matches/s", ">est. CPU"],
            [
                [
                    shorten(r["rule"], 62),
                    number(r["evaluations_per_s"]),
                    number(r["matches_per_s"], 1),
                    number(r["estimated_cpu_percent"], 1, "%"),
                ]
                for r in profile["rules"][:limit]
                if r["evaluations"] or r["matches"]
            ],
        ),
        Table(
            ["process", ">pid", *COST_HEADER],
            [[r["comm"], str(r["pid"] or "many"), *_cost(r)] for r in profile["processes"][:limit]],
        ),
        Table(
            ["cgroup", *COST_HEADER],
            [
                [shorten(r["cgroup"] or "-", 62), *_cost(r)]
                for r in profile["cgroups"][:limit]
                if len(profile["cgroups"]) > 1
            ],
        ),
        Table(
            ["other kernel symbol", *shares],
            [_share(share) for share in profile["other_symbols"][:limit]],
        ),
    ]
    return [found for found in tables if found.rows]


def advice(profile: Profile) -> list[str]:
    return [
        *profile["evidence"],
        f"Next: {profile['next_step']}",
        *(f"Also: {finding['text']}" for finding in profile["findings"]),
    ]


def footnotes(profile: Profile) -> list[str]:
    backlog, own = profile["backlog"], profile["overhead"]
    budget = f"budget {own['budget_percent']:g}%" if own["budget_percent"] else "continuous probes"
    notes = [
        (
            f"Backlog: {backlog['length']:,} of {backlog['limit']:,} ({backlog['change']:+,}),"
            f" {backlog['lost']:,} lost, {number(backlog['asleep_s'], 2)} s asleep; failure mode"
            f" {backlog['failure_mode']}; auditd {backlog['auditd']}."
        ),
        (
            f"{profile['duration_s']:.1f} s of {profile['scope']}: {profile['samples']:,} samples,"
            f" {profile['busy_cores']:.2f} busy cores. Own cost about {own['percent']:.2f}% of a"
            f" CPU ({budget}), after {own['startup_cpu_s']:.2f} s to start."
        ),
        CLOCK_NOTES.get(profile["clock"], ""),
        " ".join(not_measured_lines(profile["not_measured"])),
    ]
    return [note for note in notes if note]


def profile_lines(profile: Profile, limit: int = 8) -> list[str]:
    lines = [*paragraph(f"{profile['verdict']}: {profile['summary']}"), ""]
    lines += (line for sentence in advice(profile) for line in paragraph(sentence))
    for found in profile_tables(profile, limit):
        lines += ["", *table(*found)]
    return [*lines, "", *(line for note in footnotes(profile) for line in paragraph(note))]
