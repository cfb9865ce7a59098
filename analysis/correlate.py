"""Does cost follow layout across boots?"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd
from scipy import stats

GROUP_BY = ("kernel", "cpu", "rules", "label", "clock")
PREDICTORS = ("spread", "l1d_misses", "overflow_lines", "expected_misses")
OF_LAYOUT = ("spread", "overflow_lines", "expected_misses")
MIN_BOOTS = 8  # below this, one odd boot decides the result
SMALL_EFFECT = 0.3  # an interval inside +-0.3 that holds zero counts as no effect
NEGLIGIBLE_EFFECT = 0.1  # and so does any interval inside +-0.1
Z_95, Z_POWER_80 = float(stats.norm.ppf(0.975)), float(stats.norm.ppf(0.8))

Group = dict[str, "str | None"]
CorrelationVerdict = Literal["correlated", "no-effect", "too-few", "undefined"]
CostSource = Literal[
    "hardware counter", "wall clock", "emulated", "replayed", "modelled", "as given"
]


@dataclass(frozen=True)
class Pair:
    group: Group
    x: str
    y: str
    source: CostSource  # of y
    n: int
    verdict: CorrelationVerdict
    reason: str
    pearson: float | None = None
    spearman: float | None = None
    ci95: tuple[float, float] | None = None
    boots_needed: int | None = None


def boots_needed(r: float) -> int:
    """About how many boots would show a correlation of r, or rule out one that matters."""
    z = math.atanh(min(abs(r), 0.999))
    margin = math.atanh(SMALL_EFFECT) - z
    to_show = ((Z_95 + Z_POWER_80) / z) ** 2 if z else math.inf
    to_rule_out = (Z_95 / margin) ** 2 if margin > 0 else math.inf
    return max(math.ceil(min(to_show, to_rule_out)) + 3, MIN_BOOTS)


def _judge(pair: Pair, r: float, low: float, high: float) -> Pair:
    reach = max(-low, high)
    if pair.n >= MIN_BOOTS:
        if (low > 0 or high < 0) and reach >= NEGLIGIBLE_EFFECT:
            direction = "rises" if r > 0 else "falls"
            return replace(pair, verdict="correlated", reason=f"{pair.y} {direction} with {pair.x}")
        if reach < SMALL_EFFECT:
            return replace(
                pair, verdict="no-effect", reason=f"any correlation is under {reach:.2f}"
            )
    needed = max(boots_needed(r), pair.n + 1)
    return replace(pair, reason=f"about {needed} boots are needed", boots_needed=needed)


def correlate_pair(boots: pd.DataFrame, x: str, y: str, source: CostSource, group: Group) -> Pair:
    both = boots[[x, y]].dropna()
    pair = Pair(group, x, y, source, len(both), "too-few", "")
    if both.empty:
        missing = y if boots[y].isna().all() else x
        return replace(pair, verdict="undefined", reason=f"{missing} was not measured")
    if pair.n < 3:
        reason = f"at least {MIN_BOOTS} boots are needed, and about {boots_needed(0.5)} for r = 0.5"
        pair = replace(pair, reason=reason, boots_needed=boots_needed(0.5))
    elif flat := [name for name in (x, y) if both[name].std() <= 1e-12 * both[name].abs().max()]:
        return replace(pair, verdict="undefined", reason=f"{flat[0]} is the same on every boot")
    else:
        pearson = stats.pearsonr(both[x], both[y])
        r, (low, high) = float(pearson.statistic), map(float, pearson.confidence_interval(0.95))
        spearman = float(stats.spearmanr(both[x], both[y]).statistic)
        pair = _judge(replace(pair, pearson=r, spearman=spearman, ci95=(low, high)), r, low, high)
    if source == "emulated":
        reason = "an emulator has no caches, so its times cannot show a cache effect"
        return replace(pair, verdict="undefined", reason=reason, boots_needed=None)
    return pair


def once_per_layout(boots: pd.DataFrame) -> pd.DataFrame:
    """Records of one boot and one layout are one draw of the allocator: average them."""
    keys = [name for name in ("boot_id", "layout") if name in boots]
    if "boot_id" not in keys:
        return boots
    known = boots["boot_id"].notna()
    grouped = boots[known].groupby(keys, dropna=False, sort=False)
    merged = grouped.first()
    means = grouped.mean(numeric_only=True)
    merged[means.columns] = means
    return (
        pd.concat([merged.reset_index(), boots[~known]])
        if not known.all()
        else merged.reset_index()
    )


def groups(boots: pd.DataFrame) -> Iterator[tuple[Group, pd.DataFrame]]:
    """Boots that may be compared with each other, largest group first."""
    keys = [name for name in GROUP_BY if name in boots]
    parts = [part for _, part in boots.groupby(keys, dropna=False)] if keys else [boots]
    for part in sorted(parts, key=len, reverse=True):
        first = part.iloc[0]
        name = {key: None if pd.isna(first[key]) else str(first[key]) for key in keys}
        yield name, once_per_layout(part)


def cost_column(boots: pd.DataFrame) -> tuple[str, CostSource]:
    """Cycles, or ns if more boots have those; and where the figures come from."""
    y = "cycles" if boots["cycles"].count() >= max(boots["ns"].count(), 1) else "ns"
    if "clock" not in boots or boots["clock"].isna().all():
        return y, "as given"
    if boots["clock"].isin(["emulated", "instructions"]).any():
        return y, "emulated"
    return y, "hardware counter" if y == "cycles" else "wall clock"


def correlate(boots: pd.DataFrame) -> list[Pair]:
    """Cost against each predictor, within each group; and so for replays and modelled misses."""
    pairs: list[Pair] = []
    for group, part in groups(boots):
        if "modelled_misses" in part and part["modelled_misses"].count():
            of_layout = (x for x in OF_LAYOUT if x in part)
            pairs += (
                correlate_pair(part, x, "modelled_misses", "modelled", group) for x in of_layout
            )
        if "replayed_ns" in part:
            pairs += (correlate_pair(part, x, "replayed_ns", "replayed", group) for x in OF_LAYOUT)
        pairs += (
            correlate_pair(part, x, *cost_column(part), group) for x in PREDICTORS if x in part
        )
    return pairs
