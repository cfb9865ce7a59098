"""The hosts that stand out, for the terminal and the page."""

from __future__ import annotations

from auditlens.analysis.fleet import FEWEST_PEERS, Fleet
from auditlens.report.text import Right, number, paragraph, plural, table

FLEET_HEADER = [
    "host",
    "kernel",
    "rules",
    Right("peers"),
    "measure",
    Right("value"),
    Right("median"),
    Right("score"),
]
_MEASURES = {"cycles": "cycles/call", "ns": "ns/call", "overflow_lines": "overflow lines"}


def fleet_sentence(fleet: Fleet) -> str:
    if not fleet.compared:
        return (
            f"No {FEWEST_PEERS} of the {fleet.hosts:,} hosts have the same rules and CPU, so none "
            "is ranked."
        )
    odd = len({outlier.host for outlier in fleet.outliers})
    return (
        f"Among hosts with the same rules and CPU, {odd:,} of {plural(fleet.compared, 'host')} "
        f"{'stands' if odd == 1 else 'stand'} out, by each host's newest record."
    )


def fleet_rows(fleet: Fleet, limit: int) -> list[list[str]]:
    return [
        [
            row.host,
            row.kernel,
            row.rules[:12],
            number(row.peers),
            _MEASURES[row.metric],
            *(number(value, 1) for value in (row.value, row.median, row.score)),
        ]
        for row in fleet.outliers[:limit]
    ]


def fleet_lines(fleet: Fleet, limit: int) -> list[str]:
    if fleet.hosts < 2:
        return []
    rows = ["", *table(FLEET_HEADER, fleet_rows(fleet, limit))] if fleet.outliers else []
    return [*paragraph(fleet_sentence(fleet)), *rows, ""]
