"""What a set of records says to do, and what `rules load` did to those that it placed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from auditlens.analysis.room import BAD_MISSES
from auditlens.analysis.schema import Record
from auditlens.analysis.skew import is_locked

WRITE_A_GUARD = "sudo auditlens rules optimize --drop-in -o 00-auditlens.rules"
LOAD_NOW = "sudo auditlens rules load"
LOAD_AT_BOOT = "sudo auditlens service --install --load"


@dataclass(frozen=True)
class Step:
    sentence: str
    command: str | None = None


@dataclass(frozen=True)
class Cure:
    """Layouts that the lab recorded both as they were drawn and after `rules load`."""

    paths: list[tuple[str, str]]  # before and after, the worst first
    source: str  # of the misses: "modelled" by the cache model, or else "expected"
    before: list[float]  # misses per call
    after: list[float]


def lacks_room(boots: pd.DataFrame) -> pd.Series[bool]:
    """For each boot, whether its layout is bad for a syscall on either side of the second line."""
    bad = boots["verdict"].isin(["crowded", "overflow", "over-capacity"])
    return bad | (boots["expected_misses_second_line"] >= BAD_MISSES)


def find_cure(records: Mapping[str, Record], boots: pd.DataFrame) -> Cure | None:
    drawn: dict[tuple[str, int | None], str] = {}  # paths, by boot and draw
    placed: dict[tuple[str, int | None], str] = {}
    for path, record in records.items():
        if "lab" in record:
            draw = record["boot_id"], record["lab"].get("draw")
            if "placing" in record["lab"]:
                placed[draw] = path
            else:
                drawn[draw] = path
    pairs = [(drawn[draw], path) for draw, path in placed.items() if draw in drawn]
    for source, column in (("modelled", "modelled_misses"), ("expected", "expected_misses")):
        misses = dict(zip(boots["path"], boots[column]))
        known = [pair for pair in pairs if all(pd.notna(misses[path]) for path in pair)]
        if known:
            known.sort(key=lambda pair: -misses[pair[0]])
            before, after = ([float(misses[pair[side]]) for pair in known] for side in (0, 1))
            return Cure(known, source, before, after)
    return None


def _layout_steps(records: Mapping[str, Record], boots: pd.DataFrame) -> list[Step]:
    bad, steps = boots[lacks_room(boots)], []
    too_long = bad["entries"] > bad["total_room"]
    unguarded = too_long & ~bad["guarded"].astype(bool)
    if unguarded.any():
        room = int(bad["total_room"][unguarded].min())
        sentence = (
            f"No layout has room for more than {room} entries. Add a guard, which ends the walk"
            " early for the busiest calls."
        )
        steps.append(Step(sentence, WRITE_A_GUARD))
    elif too_long.any():
        sentence = "The list is long, but a guard spares the busiest calls. See what the rest cost."
        steps.append(Step(sentence, "sudo auditlens top"))
    if too_long.all():
        return steps
    if any(is_locked(records[path]) for path in bad["path"][~too_long]):
        sentence = (
            "The rules are locked (-e 2), so only a reboot changes the layout. First have every"
            " boot load them into cache sets that have room."
        )
        return [*steps, Step(sentence, LOAD_AT_BOOT)]
    return [
        *steps,
        Step("Load the same rules again, into cache sets that have room.", LOAD_NOW),
        Step("Have every boot do so.", LOAD_AT_BOOT),
    ]


def steps_for(
    records: Mapping[str, Record], boots: pd.DataFrame, profiled: Record | None
) -> list[Step]:
    """A profile's own problem comes first, since a flood or a stall costs more than any layout."""
    steps = []
    if profiled and profiled["profile"]["verdict"] in ("backlog", "flood", "rule-walk"):
        steps.append(Step(profiled["profile"]["next_step"]))
    steps += _layout_steps(records, boots)
    if boots["verdict"].isna().any():
        steps.append(Step("Find out why some records have no layout.", "sudo auditlens doctor"))
    if not steps:
        sentence = "Leave the layout as it is. If a host is slow, see what else audit costs it."
        steps.append(Step(sentence, None if profiled else "sudo auditlens top"))
    return steps
