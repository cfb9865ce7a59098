"""The report as one page that needs no network and runs no script."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from auditlens import __version__
from auditlens.analysis.correlate import Group, groups
from auditlens.analysis.skew import Skew, analyse_record, record_addresses
from auditlens.analysis.summary import Summary
from auditlens.report import charts
from auditlens.report.boots import boot_name, boot_table, headline
from auditlens.report.correlation import PAIR_HEADER, conclusion, group_name, pair_row
from auditlens.report.fleet import FLEET_HEADER, fleet_rows, fleet_sentence
from auditlens.report.profile import advice, footnotes, profile_tables
from auditlens.report.skew import verdict_sentence
from auditlens.report.text import CLOCK_NOTES, Right, not_measured_lines, printable

# However many records there are, the page stays this size.
GROUPS_CHARTED, BOOTS_CHARTED, LATENCIES_CHARTED, PAIRS_LISTED, RULES_LISTED = 4, 12, 4, 100, 300


def _group_section(
    summary: Summary, group: Group, boots: pd.DataFrame, skews: dict[str, Skew]
) -> dict[str, Any]:
    ordered = boots.sort_values(["overflow_lines", "spread"], ascending=False, kind="stable")
    paths = [path for path in ordered["path"] if path in skews and skews[path].entries]
    alike = [skews[path] for path in paths if skews[path].geometry == skews[paths[0]].geometry]
    fitted = [pair for pair in summary.pairs if pair.group == group and pair.pearson is not None]
    latencies = {
        summary.names[path]: latency
        for path in ordered["path"][:LATENCIES_CHARTED]
        if (latency := summary.records[path]["latency"]) and latency["histogram"]
    }
    worst = {summary.names[path]: skews[path] for path in paths[:BOOTS_CHARTED]}
    return {
        "name": group_name(group),
        "boots": len(boots),
        "charted": len(worst),
        "clock_note": CLOCK_NOTES.get(group["clock"] or "", ""),
        "histograms": worst and charts.set_histograms(worst),
        "heat_map": alike and charts.heat_map(alike),
        "spreads": alike and charts.spread_distribution(alike),
        "scatter": fitted and charts.scatter_plots(boots, fitted),
        "latency": latencies and charts.latency_histograms(latencies),
    }


def _entry_rows(summary: Summary, skew: Skew) -> list[tuple[Sequence[object], bool]]:
    """The worst boot's rules, those in overflowing sets first."""
    entries = zip(summary.worst["entries"] or [], record_addresses(summary.worst))
    rows: list[tuple[Sequence[object], bool]] = []
    for position, (entry, address) in enumerate(entries, 1):
        index = skew.geometry.set_of(address)
        cells = (position, index, f"0x{address % skew.geometry.page_size:03x}", entry["rule"])
        rows.append((cells, skew.histogram[index] > skew.geometry.ways))
    return sorted(rows, key=lambda row: not row[1])[:RULES_LISTED]


def render_page(summary: Summary, limit: int) -> str:
    skews = {path: skew for path, r in summary.records.items() if (skew := analyse_record(r))}
    listed = summary.boots.head(limit)
    header, rows = boot_table(summary, limit)
    worst = skews.get(listed["path"].iloc[0])
    every_group = list(groups(summary.boots))
    profiled = summary.latest_profiled
    profile = profiled["profile"] if profiled else None
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    templates.tests["right_aligned"] = lambda heading: isinstance(heading, Right)
    return templates.get_template("page.html").render(
        version=__version__,
        headline=headline(summary),
        finding=conclusion(summary.pairs) if len(summary.records) > 1 else "",
        bad=bool(worst and worst.overflow_lines),
        notes=[note for clock, note in CLOCK_NOTES.items() if clock in set(summary.boots["clock"])],
        replayed="replayed_ns" in summary.boots,
        records=len(summary.records),
        fleet=fleet_sentence(summary.fleet) if summary.fleet.hosts > 1 else "",
        fleet_header=FLEET_HEADER,
        fleet_rows=fleet_rows(summary.fleet, limit),
        boot_header=header,
        boot_rows=[(row, skews.get(path)) for row, path in zip(rows, listed["path"])],
        reachable_counts=charts.reachable_counts,
        pair_header=PAIR_HEADER,
        pair_rows=[(group_name(p.group), pair_row(p)) for p in summary.pairs[:PAIRS_LISTED]],
        groups=[_group_section(summary, *group, skews) for group in every_group[:GROUPS_CHARTED]],
        groups_left_out=max(len(every_group) - GROUPS_CHARTED, 0),
        profile=profile,
        profile_advice=advice(profile) if profile else [],
        profile_tables=profile_tables(profile, 10) if profile else [],
        profile_notes=footnotes(profile) if profile else [],
        profile_name=boot_name(profiled) if profiled else "",
        worst_name=boot_name(summary.worst),
        worst_verdict=verdict_sentence(worst) if worst else "",
        entry_rows=_entry_rows(summary, worst) if worst else [],
        not_measured=" ".join(not_measured_lines(summary.worst["not_measured"])),
    )
