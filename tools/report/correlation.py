"""Correlations, in the terminal."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from auditlens.analysis.correlate import Group, Pair
from auditlens.report.text import CLOCK_NOTES, Right, number, paragraph, table

PAIR_HEADER = [
    "cost",
    "against",
    Right("n"),
    Right("Pearson"),
    Right("95% interval"),
    Right("Spearman"),
    "verdict",
]


def group_name(group: Group) -> str:
    return ", ".join(f"{key} {value}" for key, value in group.items() if value) or "all boots"


def pair_row(pair: Pair) -> list[str]:
    return [
        pair.y if pair.source == "modelled" else f"{pair.y} ({pair.source})",
        pair.x,
        number(pair.n),
        number(pair.pearson, 2),
        "{:.2f} to {:.2f}".format(*pair.ci95) if pair.ci95 else "-",
        number(pair.spearman, 2),
        f"{pair.verdict}: {pair.reason}",
    ]


def conclusion(pairs: Sequence[Pair]) -> str:
    """The answer in a sentence."""
    if found := [pair for pair in pairs if pair.verdict == "correlated"]:
        best = max(found, key=lambda pair: abs(pair.pearson or 0))
        drawn = "layouts" if best.source == "modelled" else "boots"
        return (
            f"Across {best.n:,} {drawn}, {best.reason} (Pearson {best.pearson:.2f}, {best.source})."
        )
    if needed := [pair.boots_needed for pair in pairs if pair.boots_needed]:
        return f"Too few boots to tell whether cost follows layout: about {min(needed)} are needed."
    if any(pair.verdict == "no-effect" for pair in pairs):
        return "Cost does not follow layout across these boots."
    reason = pairs[0].reason if pairs else "there is no spread or l1d_misses column"
    return f"These boots cannot show whether cost follows layout: {reason}."


def correlation_lines(pairs: Sequence[Pair]) -> list[str]:
    lines = []
    for name, members in groupby(pairs, lambda pair: group_name(pair.group)):
        group = list(members)
        lines += [
            "",
            *paragraph(f"Across boots, for {name}:"),
            *table(PAIR_HEADER, map(pair_row, group)),
        ]
        if any(pair.source == "emulated" for pair in group):
            lines += paragraph(f"Warning: {CLOCK_NOTES['emulated']}")
    return lines[1:]
