"""Which hosts stand out among those that should cost the same?"""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from auditlens.analysis.correlate import cost_column

FEWEST_PEERS = 3
OUTLIER_SCORE = 3.5
_MAD_TO_DEVIATION = 1.4826
# Where hosts agree almost exactly, a tiny difference must not look large.
_LEAST_COST_SCALE, _LEAST_OVERFLOW_SCALE = 0.01, 0.25


@dataclass(frozen=True)
class Outlier:
    host: str
    path: str
    kernel: str
    cpu: str
    rules: str
    peers: int  # hosts with these rules and this CPU, itself included
    metric: str  # "cycles", "ns" or "overflow_lines"
    value: float
    median: float
    score: float  # robust deviations above the median


@dataclass(frozen=True)
class Fleet:
    hosts: int
    compared: int  # those with enough peers
    outliers: list[Outlier]  # worst first


def _outliers(peers: pd.DataFrame, metric: str) -> list[Outlier]:
    values = peers[metric].dropna()
    if len(values) < FEWEST_PEERS:
        return []
    median = float(values.median())
    least = _LEAST_OVERFLOW_SCALE if metric == "overflow_lines" else _LEAST_COST_SCALE * median
    scale = max(_MAD_TO_DEVIATION * float((values - median).abs().median()), least, 1e-9)
    return [
        Outlier(
            row["host"],
            row["path"],
            row["kernel"],
            row["cpu"],
            row["rules"],
            len(values),
            metric,
            row[metric],
            median,
            round((row[metric] - median) / scale, 1),
        )
        for row in peers[peers[metric] > median + OUTLIER_SCORE * scale].to_dict("records")
    ]


def rank_hosts(boots: pd.DataFrame) -> Fleet:
    """By each host's newest record. Cost ranks above overflow; emulated cost is not ranked."""
    newest = boots.sort_values("recorded_at", kind="stable").drop_duplicates("host", keep="last")
    found, compared = [], 0
    for _, peers in newest.groupby(["rules", "cpu", "clock"]):
        if len(peers) >= FEWEST_PEERS:
            compared += len(peers)
        cost, source = cost_column(peers)
        found += _outliers(peers, "overflow_lines")
        if source != "emulated":
            found += _outliers(peers, cost)
    found.sort(key=lambda outlier: (outlier.metric == "overflow_lines", -outlier.score))
    return Fleet(len(newest), compared, found)
