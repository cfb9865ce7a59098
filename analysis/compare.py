"""Two groups of boots, side by side."""

from __future__ import annotations

import math
from dataclasses import dataclass

import pandas as pd
from scipy import stats

from auditlens.analysis.correlate import cost_column, groups
from auditlens.analysis.errors import AuditlensError

METRICS = (
    "cycles",
    "ns",
    "instructions",
    "l1d_misses",
    "walk_mean_ns",
    "spread",
    "overflow_lines",
    "expected_misses",
    "modelled_loads",
    "modelled_misses",
)
ALPHA = 0.05


@dataclass(frozen=True)
class Stats:
    n: int
    min: float
    mean: float
    median: float
    max: float
    relative_deviation_percent: float | None

    @classmethod
    def of(cls, values: pd.Series[float]) -> Stats:
        mean = float(values.mean())
        deviation = 100 * float(values.std()) / mean if len(values) > 1 and mean else None
        ends = float(values.min()), float(values.max())
        return cls(len(values), ends[0], mean, float(values.median()), ends[1], deviation)


@dataclass(frozen=True)
class Change:
    metric: str
    a: Stats
    b: Stats
    change_percent: float | None  # of the mean
    p_value: float | None  # two-sided Mann-Whitney
    significant: bool | None  # None where so few boots could never reach significance


@dataclass(frozen=True)
class Comparison:
    cost: str | None  # the metric that the verdict rests on
    clock: str | None
    metrics: list[Change]
    warnings: list[str]

    @property
    def headline(self) -> Change | None:
        return next((change for change in self.metrics if change.metric == self.cost), None)

    def rise_over(self, limit_percent: float) -> Change | None:
        """The change in cost per call, if it rose by more than this."""
        cost = self.headline
        if not cost or cost.change_percent is None:
            raise AuditlensError(
                "--fail-over has nothing to judge: no cost per call in both groups"
            )
        return cost if round(cost.change_percent, 9) > limit_percent else None


def select_boots(boots: pd.DataFrame, key: str, value: str, source: str) -> pd.DataFrame:
    """`source` says where the boots are from, for the error if none has that value."""
    known = sorted(boots[key].dropna().unique()) if key in boots else []
    if value in known:
        return boots[boots[key] == value]
    fix = f"choose from: {', '.join(known[:20])}" if known else "label them with `record --label`"
    raise AuditlensError(f"no boot in {source} has {key}={value}", fix)


def _change(metric: str, a: pd.Series[float], b: pd.Series[float]) -> Change:
    first, second = Stats.of(a), Stats.of(b)
    percent = 100 * (second.mean / first.mean - 1) if first.mean else None
    if 2 / math.comb(len(a) + len(b), len(a)) > ALPHA:
        return Change(metric, first, second, percent, None, None)
    same = min(first.min, second.min) == max(first.max, second.max)
    p_value = 1.0 if same else float(stats.mannwhitneyu(a, b).pvalue)
    return Change(metric, first, second, percent, p_value, p_value < ALPHA)


def _distinct(name: str, *sides: pd.DataFrame) -> list[str]:
    return sorted({str(value) for side in sides if name in side for value in side[name].dropna()})


def compare(a: pd.DataFrame, b: pd.DataFrame) -> Comparison:
    clocks = _distinct("clock", a, b)
    if len(clocks) > 1:
        raise AuditlensError(f"these boots were timed on different clocks: {', '.join(clocks)}")
    warnings, sides = [], []
    for name, side in (("A", a), ("B", b)):
        parts = [part for _, part in groups(side)]
        if len(parts) > 1:
            warnings.append(f"{name} pools {len(parts)} groups of kernel, CPU, rules and label")
        sides.append(pd.concat(parts))
    if len(_distinct("cpu", a, b)) > 1:
        warnings.append("the CPUs differ, which may explain the change")
    a, b = sides
    changes = [
        _change(name, a[name].dropna(), b[name].dropna())
        for name in METRICS
        if all(name in side and side[name].count() for side in sides)
    ]
    if not changes:
        raise AuditlensError("the two groups have no measurement in common")
    measured = [change.metric for change in changes]
    cost = "cycles" if {cost_column(side)[0] for side in sides} == {"cycles"} else "ns"
    if cost not in measured and "modelled_misses" in measured:
        cost = "modelled_misses"
    return Comparison(
        cost if cost in measured else None, next(iter(clocks), None), changes, warnings
    )
