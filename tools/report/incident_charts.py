"""The charts of incidents."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from matplotlib.dates import ConciseDateFormatter

from auditlens.analysis.incident_schema import Incident
from auditlens.analysis.incidents.triggers import GRAVEST_FIRST
from auditlens.report.charts import AMBER, BLUE, RED, as_url, grid, styled
from auditlens.report.text import printable

GRAVE = ("lost", "daemon", "backlog")
SECONDS_BEFORE = 30  # that a chart shows, or as many as the incident lasted
FEWEST_SAMPLES = 3  # a share of fewer is not drawn


@styled
def overview(incidents: Sequence[Incident]) -> str:
    """A row for each trigger, with a mark for each time that it held."""
    figure, (axes,) = grid(1, 1, 10.5, 1.9)
    held = [(i["started_at"], trigger) for i in incidents for trigger in i["triggers"]]
    kinds = list(dict.fromkeys([*GRAVEST_FIRST, *(trigger["kind"] for _, trigger in held)]))
    for row, kind in enumerate(kinds):
        spans = [
            [
                datetime.fromisoformat(start[:-1]) + timedelta(seconds=s)
                for s in (t["from_s"], t["to_s"])
            ]
            for start, t in held
            if t["kind"] == kind
        ]
        if spans:
            starts, ends = zip(*spans)
            colour = RED if kind in GRAVE else AMBER
            axes.hlines([row] * len(spans), starts, ends, color=colour, linewidth=7)
            axes.plot(starts, [row] * len(spans), "|", color=colour, markersize=11, mew=2)
    axes.set_yticks(range(len(kinds)), list(map(printable, kinds)))
    axes.set_ylim(len(kinds) - 0.5, -0.5)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    axes.grid(axis="y", linewidth=0.4)
    return as_url(figure)


def _draw(axes: Any, title: str, values: Sequence[float | None], edges: Sequence[float]) -> None:
    known = [math.nan if value is None else float(value) for value in values]
    if values:
        axes.stairs(known, edges, baseline=None, color=BLUE, linewidth=1.4)
    measured = any(value is not None for value in values)
    axes.set_title(title if measured else f"{title}: not measured", loc="left", fontsize=9)
    axes.set_ylim(0, 1.08 * max([1.0, *map(float, filter(None, values))]))
    axes.set_xlabel("seconds from the start")


@styled
def course(incident: Incident) -> str:
    """The shaded part is the incident itself."""
    figure, charts = grid(3, 3, 3.5, 2.0)
    earliest = -max(SECONDS_BEFORE, incident["duration_s"])
    steps = [step for step in incident["timeline"] if step["to_s"] > earliest]
    edges = [*(step["from_s"] for step in steps[:1]), *(step["to_s"] for step in steps)]
    if any(step["events_per_s"] is not None for step in steps):
        _draw(charts[0], "events a second", [step["events_per_s"] for step in steps], edges)
    else:
        _draw(charts[0], "log bytes a second", [step["log_bytes_per_s"] for step in steps], edges)
    _draw(charts[1], "records in the backlog", [step["backlog"] for step in steps], edges)
    shares = [s["audit_cpu_percent"] if s["samples"] >= FEWEST_SAMPLES else None for s in steps]
    _draw(charts[2], "audit's % of busy CPU time", shares, edges)
    for axes in charts:
        axes.axvspan(0, incident["duration_s"], color=RED, alpha=0.1, linewidth=0)
        if edges:
            axes.set_xlim(edges[0], edges[-1])
    return as_url(figure)
