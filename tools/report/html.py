"""The report as one page that needs no network and runs no script."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from auditlens import __version__
from auditlens.analysis.correlate import Group, groups
from auditlens.analysis.incidents.stored import Stored
from auditlens.analysis.skew import Skew, analyse_record, record_addresses
from auditlens.analysis.summary import Summary, worst_first
from auditlens.report import charts
from auditlens.report.advice import MISSES, headline, reasons
from auditlens.report.boots import boot_name, boot_table
from auditlens.report.correlation import PAIR_HEADER, group_name, pair_row
from auditlens.report.fleet import FLEET_HEADER, fleet_rows, fleet_sentence
from auditlens.report.incident_page import incident_section
from auditlens.report.pages import template
from auditlens.report.profile import advice, footnotes, profile_tables
from auditlens.report.skew import verdict_sentence
from auditlens.report.text import CLOCK_NOTES, Right, not_measured_lines

# However many records there are, the page stays this size.
GROUPS_CHARTED, WORST_CHARTED, BEST_CHARTED, CURES_CHARTED, LATENCIES_CHARTED = 4, 8, 4, 4, 4
PAIRS_LISTED, RULES_LISTED = 100, 300


def _worst_and_best(paths: list[str]) -> list[str]:
    if len(paths) <= WORST_CHARTED + BEST_CHARTED:
        return paths
    return [*paths[:WORST_CHARTED], *paths[-BEST_CHARTED:]]


def _group_section(
    summary: Summary, group: Group, boots: pd.DataFrame, skews: dict[str, Skew]
) -> dict[str, Any]:
    ordered = worst_first(boots)
    paths = [path for path in ordered["path"] if path in skews and skews[path].entries]
    alike = [skews[path] for path in paths if skews[path].geometry == skews[paths[0]].geometry]
    fitted = [p for p in summary.telling_pairs if p.group == group and p.pearson is not None]
    latencies = {
        summary.names[path]: latency
        for path in ordered["path"][:LATENCIES_CHARTED]
        if (latency := summary.records[path]["latency"])
        and latency["histogram"]
        and latency["clock"] != "emulated"
    }
    charted = [(summary.names[path], skews[path]) for path in _worst_and_best(paths)]
    return {
        "name": group_name(group),
        "boots": len(boots),
        "all_charted": len(charted) == len(paths),
        "clock_note": CLOCK_NOTES.get(group["clock"] or "", ""),
        "histograms": charted and charts.set_histograms(charted),
        "heat_map": len(alike) > 1 and charts.heat_map(alike),
        "spreads": len(alike) > 1 and charts.spread_distribution(alike),
        "scatter": fitted and charts.scatter_plots(boots, fitted),
        "latency": latencies and charts.latency_histograms(latencies),
    }


def _cure_section(summary: Summary, skews: dict[str, Skew]) -> dict[str, str] | None:
    if not (cure := summary.cure):
        return None
    pairs = [pair for pair in cure.paths if all(path in skews for path in pair)][:CURES_CHARTED]
    charted = [(summary.names[pair[side]], skews[pair[side]]) for side in (0, 1) for pair in pairs]
    return {
        "bars": charts.before_and_after(cure, MISSES[cure.source]),
        "histograms": charts.set_histograms(charted, len(pairs)) if pairs else "",
    }


def _entry_rows(summary: Summary, skew: Skew) -> list[tuple[Sequence[object], bool]]:
    """The worst boot's rules, those in sets that lack room first."""
    entries = zip(summary.worst["entries"] or [], record_addresses(summary.worst))
    rows: list[tuple[Sequence[object], bool]] = []
    for position, (entry, address) in enumerate(entries, 1):
        index = skew.geometry.set_of(address)
        cells = (position, index, f"0x{address % skew.geometry.page_size:03x}", entry["rule"])
        rows.append((cells, skew.histogram[index] > skew.room[index]))
    return sorted(rows, key=lambda row: not row[1])[:RULES_LISTED]


def render_page(summary: Summary, limit: int, incidents: Sequence[Stored] = ()) -> str:
    skews = {path: skew for path, r in summary.records.items() if (skew := analyse_record(r))}
    listed = summary.boots.head(limit)
    header, rows = boot_table(summary, limit)
    worst = skews.get(listed["path"].iloc[0])
    every_group = [found for found in groups(summary.boots) if not summary.is_cured(found[0])]
    profiled = summary.latest_profiled
    profile = profiled["profile"] if profiled else None
    clocks, modelled = set(summary.boots["clock"]), bool(summary.boots["modelled_misses"].count())
    return template("page.html").render(
        version=__version__,
        headline=headline(summary),
        incidents=incident_section(incidents, limit),
        steps=summary.steps,
        reasons=reasons(summary),
        bad=bool(summary.crowded),
        cure=_cure_section(summary, skews),
        modelled=modelled,
        notes=[note for clock, note in CLOCK_NOTES.items() if clock in clocks and not modelled],
        replayed="replayed_ns" in summary.boots,
        records=len(summary.records),
        fleet=fleet_sentence(summary.fleet) if summary.fleet.hosts > 1 else "",
        fleet_header=FLEET_HEADER,
        fleet_rows=fleet_rows(summary.fleet, limit),
        boot_header=header,
        boot_rows=[(row, skews.get(path)) for row, path in zip(rows, listed["path"])],
        reachable_counts=charts.reachable_counts,
        set_colour=charts.set_colour,
        entry_header=[Right("position"), Right("set"), Right("page offset"), "rule"],
        pair_header=PAIR_HEADER,
        pair_rows=[
            (group_name(p.group), pair_row(p)) for p in summary.telling_pairs[:PAIRS_LISTED]
        ],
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
        not_measured=""
        if modelled
        else " ".join(not_measured_lines(summary.worst["not_measured"])),
    )
