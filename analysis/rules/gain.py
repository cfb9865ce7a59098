"""What a cheaper list would save a profiled workload, as a share of its CPU time.

The profile gives each call's rate, and how long the walks take. The model gives the share of each
walk that would go.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from auditlens.analysis.profile_schema import Profile, SyscallRow
from auditlens.analysis.rules.calls import COMPAT_SHIFT, LONGEST_LOGIN_WRITE, Call
from auditlens.analysis.rules.cost import ListCost

SMALL_PERCENT = 3.0
SHORT_PROFILE_S = 5


@dataclass(frozen=True)
class Gain:
    sentence: str
    cpu_percent: float | None = None  # of the workload's busy CPU time
    least_cpu_percent: float | None = None  # if the guard covers none of its writes
    walk_percent: float | None = None  # the most that any cheaper list could save

    @property
    def is_small(self) -> bool | None:
        if self.cpu_percent is not None:
            return self.cpu_percent < SMALL_PERCENT
        return True if self.walk_percent is not None and self.walk_percent < SMALL_PERCENT else None


def _call(row: SyscallRow) -> Call:
    return Call(row["number"], row["compat"])


def _without_rates(profile: Profile) -> Gain:
    parts = (part for part in profile["parts"] if part["name"] in ("walk", "evaluation"))
    walking = round(sum(part["percent"] for part in parts), 1)
    sentence = (
        "The profile has no syscall rates, so all that is known is that the gain is at most"
        f" {walking:g}% of its CPU time, which is what the walk takes."
    )
    return Gain(sentence, walk_percent=walking)


def _saved(rows: Sequence[SyscallRow], before: ListCost, after: ListCost, writes: bool) -> float:
    """Instructions a second, if the guard does or does not cover the workload's `writes`."""
    calls = ((row["per_s"], _call(row)) for row in rows)
    return sum(n * (before.of(c).instructions - after.of(c, writes).instructions) for n, c in calls)


def _reservations(profile: Profile, before: ListCost) -> Iterator[str]:
    in_bursts = any(row.get("coverage", 0) < 1 for row in profile["syscalls"])
    if in_bursts and profile["duration_s"] < SHORT_PROFILE_S:
        yield "The profile is short. If the job has phases, take it with `top --continuous`."
    if profile["exit_list_length"] not in (None, len(before.exit_list)):
        yield (
            f"The profile was taken under an exit list of {profile['exit_list_length']:,} entries,"
            f" and these rules make {len(before.exit_list):,}, so the figure is rough."
        )


def predict(
    profile: Profile, before: ListCost, after: ListCost, if_fast: ListCost | None = None
) -> Gain:
    """`if_fast` is the list that --fast would have made instead."""
    busy_cores = (profile["busy_cores"] or 0) * (1 - profile["overhead"]["probes_percent"] / 100)
    if busy_cores <= 0:
        return Gain("The profile has no CPU samples, so the gain cannot be predicted.")
    rows = [row for row in profile["syscalls"] if 0 <= row["number"] < COMPAT_SHIFT]
    walked = [(row, row["per_s"] * before.of(_call(row)).instructions) for row in rows]
    timed_instructions = sum(n for row, n in walked if row["walk_ns"] is not None)
    if timed_instructions <= 0:
        return _without_rates(profile)
    ns_each = sum(row["per_s"] * (row["walk_ns"] or 0) for row in rows) / timed_instructions

    def percent(instructions_per_s: float) -> float:
        share = 100 * instructions_per_s * ns_each / 1e9 / busy_cores
        return round(share, 1 if abs(share) >= 1 else 2) + 0  # never -0.0

    walking = percent(sum(n for _, n in walked))
    likely, least = (percent(_saved(rows, before, after, writes)) for writes in (True, False))
    sentences = [
        f"For the profiled workload, the predicted gain is {likely:g}% of its CPU time, of the"
        f" {walking:g}% that the walk takes."
    ]
    if likely < SMALL_PERCENT:
        sentences.append("That is small: if the host is slow, this change will not cure it.")
    fast = percent(_saved(rows, before, if_fast, writes=True)) if if_fast else likely
    if fast >= likely + SMALL_PERCENT:
        sentences.append(f"With --fast, which gives up some records, it would be up to {fast:g}%.")
    if least < likely:
        sentences.append(
            f"It is {least:g}% if the guard misses its writes: it covers those of over"
            f" {LONGEST_LOGIN_WRITE} bytes, and those of under 10 by a process with no login uid."
        )
    return Gain(" ".join([*sentences, *_reservations(profile, before)]), likely, least, walking)
