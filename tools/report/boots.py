"""The report over records, in the terminal."""

from __future__ import annotations

import pandas as pd

from auditlens.analysis.schema import Record
from auditlens.analysis.skew import analyse_record, record_geometries
from auditlens.analysis.summary import Summary
from auditlens.report.advice import opening_lines
from auditlens.report.correlation import correlation_lines
from auditlens.report.fleet import fleet_lines
from auditlens.report.latency import latency_lines
from auditlens.report.profile import profile_lines
from auditlens.report.skew import skew_lines, verdict_sentence
from auditlens.report.text import (
    CLOCK_NOTES,
    Right,
    not_measured_lines,
    number,
    paragraph,
    table,
)

# Column: heading, digits after the point.
NUMBER_COLUMNS = {
    "entries": ("entries", 0),
    "spread": ("spread", 2),
    "fullest_set": ("fullest", 0),
    "overflow_lines": ("overflow", 0),
    "expected_misses": ("expected misses", 1),
    "modelled_misses": ("modelled misses", 1),
    "replayed_extra_ns": ("replayed extra ns", 1),
    "walk_mean_ns": ("walk ns", 0),
    "ns": ("ns/call", 1),
    "cycles": ("cycles", 1),
    "l1d_misses": ("L1d misses", 2),
}


def boot_name(record: Record) -> str:
    label = f" ({record['label']})" if record["label"] else ""
    return (
        f"boot {record['boot_id'][:8]} of {record['host']}{label}, "
        f"Linux {record['kernel']['release']}, {record['recorded_at']}"
    )


def _says_something(boots: pd.DataFrame, column: str) -> bool:
    if column in ("walk_mean_ns", "ns") and boots["modelled_misses"].count():
        return False  # on the instruction clock, they are the same for every layout
    return column in boots and bool(boots[column].count())


def boot_table(summary: Summary, limit: int) -> tuple[list[str], list[list[str]]]:
    """A header and rows. Empty columns, and text that is the same on every row, are left out."""
    boots = summary.boots.head(limit)
    names = [name for name in ("host", "kernel", "label") if boots[name].nunique(dropna=False) > 1]
    numbers = {
        name: style for name, style in NUMBER_COLUMNS.items() if _says_something(boots, name)
    }
    rows = [
        [
            summary.names[boot["path"]],
            *(str(boot[name]) if pd.notna(boot[name]) else "-" for name in names),
            *(number(boot[name], digits) for name, (_, digits) in numbers.items()),
            boot["verdict"] if pd.notna(boot["verdict"]) else "-",
        ]
        for boot in boots.to_dict("records")
    ]
    return ["record", *names, *(Right(heading) for heading, _ in numbers.values()), "verdict"], rows


def _cost(record: Record) -> list[str]:
    if not (bench := record["bench"]):
        return []
    units = {"ns": "ns", "cycles": "cycles", "l1d_misses": "L1d misses"}
    known = (
        f"{value:,.1f} {unit}"
        for metric, unit in units.items()
        if (value := bench["per_call"].get(metric)) is not None
    )
    return paragraph(
        f"With no probes, {bench['workload']} costs {', '.join(known)} ({bench['source']})."
    )


def _modelled(record: Record) -> list[str]:
    if "cache_model" not in record:
        return []
    counts = (
        f"{call['workload']} misses {call['misses']:.1f} times in {call['loads']:,.0f} loads"
        for call in record["cache_model"]["workloads"]
    )
    return paragraph(f"In the cache model, {', and '.join(counts)} (modelled).")


def record_lines(record: Record) -> list[str]:
    skew = analyse_record(record)
    lines = skew_lines(skew) if skew else []
    for geometry in record_geometries(record)[1:]:
        if other := analyse_record(record, geometry):
            lines += ["", *paragraph(f"On the cores with {geometry}: {verdict_sentence(other)}")]
    if "profile" in record:
        lines += ["", *profile_lines(record["profile"])]
    if record["latency"]:
        lines += ["", *latency_lines(record["latency"], syscalls=5)]
    return [
        *lines,
        "",
        *_cost(record),
        *_modelled(record),
        *not_measured_lines(record["not_measured"]),
    ]


def report_lines(summary: Summary, limit: int) -> list[str]:
    worst = summary.worst
    if len(summary.boots) == 1:
        lines = [*paragraph(f"Report on {boot_name(worst)}"), "", *record_lines(worst)]
        for extra in summary.boots.get("replayed_extra_ns", ()):
            lines += paragraph(
                f"Replayed on this CPU, the layout costs {extra:+,.1f} ns against an even one."
            )
        return lines
    lines = [
        *opening_lines(summary),
        "",
        *fleet_lines(summary.fleet, limit),
        *table(*boot_table(summary, limit)),
    ]
    if (hidden := len(summary.boots) - limit) > 0:
        lines.append(f"and {hidden:,} better ones; raise --limit to see them")
    clocks = set(summary.boots["clock"])
    lines += paragraph(" ".join(note for clock, note in CLOCK_NOTES.items() if clock in clocks))
    lines += ["", *correlation_lines(summary.telling_pairs or summary.pairs)]
    if (profiled := summary.latest_profiled) and profiled is not worst:
        lines += [
            "",
            *paragraph(f"The latest profile is of {boot_name(profiled)}."),
            *profile_lines(profiled["profile"]),
        ]
    return [*lines, "", *paragraph(f"The worst is {boot_name(worst)}."), *record_lines(worst)]
