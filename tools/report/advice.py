"""The opening of a report, for the terminal and the page: what to do, and why."""

from __future__ import annotations

from statistics import fmean

from auditlens.analysis.advice import Cure, lacks_room
from auditlens.analysis.profile.findings import price_sentence
from auditlens.analysis.room import BAD_MISSES
from auditlens.analysis.summary import Summary
from auditlens.report.correlation import conclusion
from auditlens.report.text import paragraph, plural

MISSES = {"modelled": "modelled L1d misses", "expected": "expected L1d misses"}


def headline(summary: Summary) -> str:
    """Layouts that `rules load` made are left to `cure_sentence`."""
    placed = [after for _, after in summary.cure.paths] if summary.cure else []
    boots = summary.boots[summary.boots["verdict"].notna() & ~summary.boots["path"].isin(placed)]
    if boots.empty:
        return "No record has a layout to judge."
    total = plural(len(boots), "layout" if placed else "record")
    overflowing = int((boots["overflow_lines"] > 0).sum())
    crowded = int((boots["verdict"] == "crowded").sum())
    for_some_calls = int(lacks_room(boots).sum()) - overflowing - crowded
    if overflowing:
        sentences = [f"Cache sets overflow in {overflowing:,} of {total}."]
    elif crowded or for_some_calls:
        sentences = [f"No cache set overflows, in {total}."]
    else:
        sentences = [f"Every cache set has room for its entries, in {total}."]
    if too_long := int((boots["verdict"] == "over-capacity").sum()):
        sentences.append(f"In {too_long:,} the list is too long for any layout.")
    if crowded:
        sentences.append(
            f"In {crowded:,}{' more' if overflowing else ''} the entries are crowded by the"
            " syscall's own lines."
        )
    if for_some_calls:
        sentences.append(f"In {for_some_calls:,} only the higher syscall numbers are crowded.")
    return " ".join(sentences)


def cure_sentence(cure: Cure) -> str:
    bad_before, bad_after = (
        sum(n >= BAD_MISSES for n in side) for side in (cure.before, cure.after)
    )
    return (
        f"In the same boots, `rules load` took the mean from {fmean(cure.before):.1f}"
        f" {MISSES[cure.source]} per getpid to {fmean(cure.after):.1f}. Layouts with"
        f" {BAD_MISSES:g} or more went from {bad_before:,} of {len(cure.paths):,} to {bad_after:,}."
    )


def reasons(summary: Summary) -> list[str]:
    found = [headline(summary)]
    if cost := summary.layout_cost:
        found.append(f"In the latest profile: {price_sentence(cost)}")
    if len(summary.records) > 1:
        sentence = conclusion(summary.telling_pairs or summary.pairs)
        found.append(sentence.replace("_misses rises", "_misses rise").replace("_", " "))
    if summary.cure:
        found.append(cure_sentence(summary.cure))
    return found


def opening_lines(summary: Summary) -> list[str]:
    lines = [*paragraph(" ".join(reasons(summary))), "", "What to do:"]
    for step in summary.steps:
        lines += paragraph(f"- {step.sentence}")
        if step.command:
            lines.append(f"    {step.command}")
    return lines
