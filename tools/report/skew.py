"""One boot's layout, in the terminal."""

from __future__ import annotations

from auditlens.analysis.skew import Skew, how_to_cure, what_to_do_about_length
from auditlens.report.text import hanging, output_width, paragraph, plural

BAR_CELLS = 60
BESIDE_A_BAR = 47  # the columns that a set's figures and its note take
RULES_PER_SET = 16
COMPETITORS = {
    "addresses": "the addresses of this host's variables and of its busiest tasks",
    "addresses and reserve": "the competing lines that were found, and a reserve for the rest",
    "reserve": "a reserve for the syscall's own lines, since their addresses are unknown",
}


def verdict_sentence(skew: Skew) -> str:
    if skew.verdict == "empty":
        return "The exit list is empty, so there is no layout to go wrong."
    if skew.verdict == "over-capacity":
        return (
            f"The list is too long for the cache: {skew.entries:,} entries, and room for "
            f"{skew.capacity}. It overflows on every boot. {what_to_do_about_length(skew)}"
        )
    misses, cure = f"{skew.expected_misses:.1f}", how_to_cure(skew, skew.locked)
    if skew.verdict == "overflow":
        return (
            f"This boot drew a bad layout: {plural(skew.overflow_lines, 'line')} too many, in "
            f"{plural(len(skew.overflowing_sets), 'cache set')}, so a syscall misses the L1d about"
            f" {misses} times. {cure}"
        )
    if skew.verdict == "crowded":
        return (
            "This boot drew a crowded layout. Its entries fit the ways, but not beside the"
            f" syscall's own lines, so a syscall misses the L1d about {misses} times. {cure}"
        )
    if (second := skew.second_line) and skew.crowds_any_call:
        return (
            f"This layout fits the cache for syscalls below {second.from_syscall} ({misses}"
            f" misses a call), but is crowded for the rest ({second.expected_misses:.1f}), such as"
            f" futex and openat. {cure}"
        )
    if skew.close_call:
        return (
            f"This layout fits the cache, with {misses} misses a call, but it is a close call."
            " Some of the syscall's own lines had to be guessed, and such a layout often turns out"
            " crowded. `auditlens record` finds them where it can use BPF."
        )
    return (
        "This layout fits the cache: every set has room for its entries, and a syscall misses the"
        f" L1d about {misses} times."
    )


def _bars(skew: Skew) -> list[str]:
    ways, fullest = skew.geometry.ways, max(skew.histogram)
    cells = min(BAR_CELLS, max(output_width() - BESIDE_A_BAR, 8))
    scale = min(3, cells / max(fullest, ways))
    limit = max(round(ways * scale), 1)
    lines = [f"set  entries  room  misses  {' ' * limit}| {ways} ways"]
    for index in skew.reachable_sets:
        count, room = skew.histogram[index], skew.room[index]
        # Each way is free, or has an entry, a line of the syscall's own, or both.
        ends = [round(n * scale) for n in (min(count, room), room, min(max(count, room), ways))]
        inside = ("█" * ends[0]).ljust(ends[1]).ljust(ends[2], "▒").ljust(limit, "·")
        over = "▒" * max(round((count - ways) * scale), 1) if count > ways else ""
        note = "  + audit_context" if index == skew.context_set else ""
        misses = skew.expected_misses_by_set[index]
        lines.append(f"{index:3}  {count:7}  {room:4}  {misses:6.1f}  {inside}|{over}{note}")
    return [
        *lines,
        *paragraph(
            "█ entries with room   ▒ entries without   · ways that the rest of a call takes"
        ),
    ]


def _notes(skew: Skew) -> list[str]:
    notes = [
        f"Spread {skew.spread:.2f} (best possible {skew.spread_best:.2f}, "
        f"random placement {skew.spread_random:.2f}). Overflow lines: {skew.overflow_lines}.",
        f"Room and misses are modelled, from {COMPETITORS[skew.competitors_source]}.",
    ]
    if skew.overflow_chance is not None and 0 < skew.overflow_chance < 1:
        notes.append(
            f"Placed at random, this many entries overflow {skew.overflow_chance:.0%} of the time."
        )
    if second := skew.second_line:
        assumed = " (at the usual offsets, assumed)" if skew.offsets_source == "assumed" else ""
        notes.append(
            f"Syscalls from {second.from_syscall} up read a second line of each entry{assumed}: "
            f"{plural(second.overflow_lines, 'overflow line')} and about"
            f" {second.expected_misses:.1f} misses for those."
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
    for crowded in skew.crowded_sets[: 1 if skew.verdict == "over-capacity" else None]:
        lines += ["", f"In set {crowded.set} (position in the walk, page offset, rule):"]
        for member in crowded.members[:RULES_PER_SET]:
            place = f"{member.position:5}  0x{member.page_offset:03x}  "
            lines += hanging(place, member.rule or "", cut=True)
        if (more := len(crowded.members) - RULES_PER_SET) > 0:
            lines.append(f"       and {more:,} more; --json lists every set's rules")
    return lines


def skew_lines(skew: Skew) -> list[str]:
    lines = paragraph(verdict_sentence(skew))
    if skew.entries:
        lines += [
            "",
            *paragraph(
                f"{skew.entries:,} entries can reach {len(skew.reachable_sets)} sets of an L1d with"
                f" {skew.geometry}."
            ),
            "",
        ]
        lines += [*_bars(skew), "", *_notes(skew), *_crowded_sets(skew)]
    return lines
