"""What a cheaper list would save a profiled workload, as a share of its CPU time.

The profile gives each call's rate, and how long the walks take. The model gives the share of each
walk that would go.
"""

from __future__ import annotations

from dataclasses import dataclass

from auditlens.analysis.profile_schema import Profile, SyscallRow
from auditlens.analysis.rules.calls import COMPAT_SHIFT, Call
from auditlens.analysis.rules.cost import ListCost

SMALL_PERCENT = 3.0


@dataclass(frozen=True)
class Gain:
    sentence: str
    cpu_percent: float | None = None  # of the workload's busy CPU time
    range_percent: tuple[float, float] | None = None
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


def _savings(row: SyscallRow, before: ListCost, after: ListCost) -> tuple[float, float, float]:
    """Instructions a second: the likely saving, the least and the most."""
    call = _call(row)
    now = before.of(call).instructions
    likely = now - after.of(call).instructions
    if_unguarded = now - after.of(call, short_write_by_a_daemon=False).instructions
    rates = row.get("per_s_ci95", (row["per_s"], row["per_s"]))
    extremes = [rate * saved for rate in rates for saved in (likely, if_unguarded)]
    return row["per_s"] * likely, min(extremes), max(extremes)


def predict(profile: Profile, before: ListCost, after: ListCost) -> Gain:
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
        return round(100 * instructions_per_s * ns_each / 1e9 / busy_cores, 1) + 0  # never -0.0

    walking = percent(sum(n for _, n in walked))
    savings = [_savings(row, before, after) for row in rows]
    likely, least, most = (percent(sum(column)) for column in zip(*savings))
    sentences = [
        f"For the profiled workload, the predicted gain is {likely:g}% of its CPU time (from"
        f" {least:g} to {most:g}), of the {walking:g}% that the walk takes."
    ]
    if likely < SMALL_PERCENT:
        sentences.append("That is small: if the host is slow, this change will not cure it.")
    if profile["exit_list_length"] not in (None, len(before.exit_list)):
        sentences.append(
            f"The profile was taken under an exit list of {profile['exit_list_length']:,} entries,"
            f" and these rules make {len(before.exit_list):,}, so the figure is rough."
        )
    return Gain(" ".join(sentences), likely, (least, most), walking)
