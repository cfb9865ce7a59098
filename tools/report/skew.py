"""One boot's layout, in the terminal."""

from __future__ import annotations

from auditlens.analysis.skew import Skew, how_to_redraw
from auditlens.report.text import paragraph, plural, shorten

BAR_CELLS = 60
RULES_PER_SET = 16


def verdict_sentence(skew: Skew) -> str:
    if skew.verdict == "empty":
        return "The exit list is empty, so there is no layout to go wrong."
    if skew.verdict == "over-capacity":
        return (
            f"The list is too long for the cache: {skew.entries:,} entries, and room for "
            f"{skew.capacity}. It overflows on every boot. Shorten the list: no layout can fit."
        )
    if skew.verdict == "overflow":
        return (
            f"This boot drew a bad layout: {plural(skew.overflow_lines, 'line')} too many, in "
            f"{plural(len(skew.overflowing_sets), 'cache set')}, so every syscall misses the L1d. "
            + how_to_redraw(skew.locked)
        )
    return (
        f"This layout fits the cache: the fullest set holds {max(skew.histogram)} entries, "
        f"and has room for {skew.geometry.ways}."
    )


def _bars(skew: Skew) -> list[str]:
    ways, fullest = skew.geometry.ways, max(skew.histogram)
    scale = min(3, BAR_CELLS / max(fullest, ways))
    limit = max(round(ways * scale), 1)
    lines = [f"set  entries  {' ' * limit}| {ways} ways"]
    for index in skew.reachable_sets:
        count = skew.histogram[index]
        inside = "█" * round(min(count, ways) * scale)
        over = "▒" * max(round((count - ways) * scale), 1) if count > ways else ""
        note = "  + audit_context" if index == skew.context_set else ""
        lines.append(f"{index:3}  {count:7}  {inside:{limit}}|{over}{note}")
    return lines


def _notes(skew: Skew) -> list[str]:
    notes = [
        f"Spread {skew.spread:.2f} (best possible {skew.spread_best:.2f}, "
        f"random placement {skew.spread_random:.2f}). Overflow lines: {skew.overflow_lines}."
    ]
    if skew.overflow_chance is not None and 0 < skew.overflow_chance < 1:
        notes.append(
            f"Placed at random, this many entries overflow {skew.overflow_chance:.0%} of the time."
        )
    if second := skew.second_line:
        assumed = " (at the usual offsets, assumed)" if skew.offsets_source == "assumed" else ""
        notes.append(
            f"Syscalls from {second.from_syscall} up read a second line of each entry{assumed}: "
            f"{plural(second.overflow_lines, 'overflow line')} for those."
        )
    if skew.context_set is not None and skew.histogram[skew.context_set] == skew.geometry.ways:
        notes.append(
            f"Set {skew.context_set} is full, so the recorder's audit_context overflows it. "
            "Each task's context has its own address."
        )
    if skew.uncertain:
        notes.append(
            "Uncertain: this cache's set index uses bits above the page offset, where physical "
            "addresses may differ from these."
        )
    return [line for note in notes for line in paragraph(note)]


def _crowded_sets(skew: Skew) -> list[str]:
    lines = []
    # Past capacity nearly every set overflows, and naming their rules would name them all.
    for crowded in skew.overflowing_sets[: 1 if skew.verdict == "over-capacity" else None]:
        lines += ["", f"In set {crowded.set} (position in the walk, page offset, rule):"]
        lines += (
            f"{member.position:5}  0x{member.page_offset:03x}  {shorten(member.rule or '', 86)}"
            for member in crowded.members[:RULES_PER_SET]
        )
        if (more := len(crowded.members) - RULES_PER_SET) > 0:
            lines.append(f"       and {more:,} more; --json lists every set's rules")
    return lines


def skew_lines(skew: Skew) -> list[str]:
    lines = paragraph(verdict_sentence(skew))
    if skew.entries:
        lines += [
            "",
            (
                f"{skew.entries:,} entries can reach {len(skew.reachable_sets)} sets of an L1d with"
                f" {skew.geometry}."
            ),
            "",
        ]
        lines += [*_bars(skew), "", *_notes(skew), *_crowded_sets(skew)]
    return lines
