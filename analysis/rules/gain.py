"""What a cheaper list would save a profiled workload, as a share of its CPU time."""

from __future__ import annotations

from dataclasses import dataclass

from auditlens.analysis.profile_schema import Profile
from auditlens.analysis.rules.calls import COMPAT_SHIFT, Call
from auditlens.analysis.rules.cost import ListCost

SMALL_PERCENT = 3.0


@dataclass(frozen=True)
class Gain:
    """The profile gives the time in each call's walk, and the model the share of it that goes."""

    cpu_percent: float | None  # of the workload's busy CPU time
    walk_percent: float | None  # the most that any change to the list's cost could save
    sentence: str

    @property
    def is_small(self) -> bool | None:
        most = self.walk_percent if self.cpu_percent is None else self.cpu_percent
        if most is None or (self.cpu_percent is None and most >= SMALL_PERCENT):
            return None
        return most < SMALL_PERCENT


def _sampled_walk(profile: Profile) -> float | None:
    walking = (
        part["percent"] for part in profile["parts"] if part["name"] in ("walk", "evaluation")
    )
    return None if profile["busy_cores"] is None else round(sum(walking), 1)


def _timed(profile: Profile, before: ListCost, after: ListCost) -> tuple[float, float] | None:
    """The cores that walks take now, and those that the change would free."""
    rows = [row for row in profile["syscalls"] if 0 <= row["number"] < COMPAT_SHIFT]
    walks = [(row, Call(row["number"], row["compat"])) for row in rows]
    timed = [(row, call) for row, call in walks if row["walk_ns"] is not None]
    modelled = sum(row["per_s"] * before.of(call).instructions for row, call in timed)
    if not modelled:
        return None
    ns_each = sum(row["per_s"] * (row["walk_ns"] or 0) for row, _ in timed) / modelled
    now, then = (
        sum(row["per_s"] * cost.of(call).instructions for row, call in walks) * ns_each / 1e9
        for cost in (before, after)
    )
    return now, now - then


def predict(profile: Profile, before: ListCost, after: ListCost) -> Gain:
    walking, busy = _sampled_walk(profile), profile["busy_cores"]
    cores = _timed(profile, before, after)
    if walking is None or not busy:
        return Gain(None, None, "The profile has no CPU samples, so the gain cannot be predicted.")
    if not cores:
        sentence = (
            f"The profile has no syscall rates, so all that is known is that the gain is at most"
            f" {walking:g}% of its CPU time, which is what the walk takes."
        )
        return Gain(None, walking, sentence)
    own = busy * (1 - profile["overhead"]["probes_percent"] / 100)
    walking, saved = (round(100 * part / own, 1) for part in cores)
    sentence = (
        f"For the profiled workload, the predicted gain is {saved:g}% of its CPU time, of the"
        f" {walking:g}% that the walk takes."
    )
    if saved < SMALL_PERCENT:
        sentence += " That is small: if the host is slow, this change will not cure it."
    if profile["exit_list_length"] not in (None, len(before.exit_list)):
        sentence += (
            f" The profile was taken under an exit list of {profile['exit_list_length']:,} entries,"
            f" and these rules make {len(before.exit_list):,}, so the figure is rough."
        )
    return Gain(saved, walking, sentence)
