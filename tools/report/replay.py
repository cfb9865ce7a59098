"""A replay, in the terminal."""

from __future__ import annotations

from auditlens.analysis.replayed import NOISE, Replay
from auditlens.report.text import paragraph, plural


def replay_lines(replay: Replay) -> list[str]:
    skew = replay.skew
    if replay.costs_more:
        answer = f"This layout costs {replay.extra_ns:,.0f} ns per syscall more than an even one."
    else:
        answer = f"This layout costs no more than an even one, within {NOISE:.0%}."
    if skew.verdict == "over-capacity":
        answer += " The list is past the cache's capacity, so the even layout overflows too."
    detail = (
        f"{skew.entries:,} entries with {plural(skew.overflow_lines, 'overflow line')} take "
        f"{replay.recorded_ns:,.1f} ns to walk for syscall {replay.syscall}, and "
        f"{replay.even_ns:,.1f} ns when even. Replayed in user memory on {replay.cpu} "
        f"({skew.geometry}), beside {plural(replay.competing_lines, 'line')} that stand for the"
        " rest of a syscall."
    )
    return [*paragraph(answer), "", *paragraph(detail)]
