"""One saved `perf stat` run, or two side by side."""

from __future__ import annotations

from typing import Any

from auditlens.analysis.perfstat.per_call import SavedRun
from auditlens.report.text import Right, not_measured_lines, number, table


def runs_json(first: SavedRun, second: SavedRun | None) -> dict[str, Any]:
    if not second:
        return first.as_json()
    difference = second.figures.added_to(first.figures)
    return {**first.as_json(), "second": second.as_json(), "difference": difference.as_json()}


def runs_lines(first: SavedRun, second: SavedRun | None) -> list[str]:
    reasons = dict(first.stat.not_measured)
    if second:
        corner = "per call" if first.calls else ""
        difference = second.figures.added_to(first.figures)
        columns = {"first": first.figures, "second": second.figures, "difference": difference}
        reasons.update(second.stat.not_measured)
    else:
        corner, columns = "", {"per call" if first.calls else "total": first.figures}
    digits = 2 if first.calls else 0
    rows = [
        [name, *(number(column.counters[name], digits) for column in columns.values())]
        for name in first.figures.counters
    ]
    rows.append(["IPC", *(number(column.ipc, 2) for column in columns.values())])
    return [*table([corner, *map(Right, columns)], rows), *not_measured_lines(reasons)]
