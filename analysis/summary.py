"""Everything that a report shows, computed once for every view of it."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from auditlens.analysis.advice import Cure, Step, find_cure, lacks_room, steps_for
from auditlens.analysis.correlate import Group, Pair, correlate
from auditlens.analysis.fleet import Fleet, rank_hosts
from auditlens.analysis.frames import ReplayedTimes, boots_frame
from auditlens.analysis.profile.findings import layout_cost
from auditlens.analysis.profile_schema import LayoutCost
from auditlens.analysis.schema import PLACED_LABEL, Record
from auditlens.analysis.skew import analyse_record


def worst_first(boots: pd.DataFrame) -> pd.DataFrame:
    order = ["expected_misses", "overflow_lines", "spread"]
    return boots.sort_values(order, ascending=False, kind="stable")


@dataclass(frozen=True)
class Summary:
    records: Mapping[str, Record]
    boots: pd.DataFrame  # worst first
    pairs: list[Pair]

    @property
    def worst(self) -> Record:
        return self.records[self.boots["path"].iloc[0]]

    @property
    def latest_profiled(self) -> Record | None:
        profiled = (record for record in self.records.values() if "profile" in record)
        return max(profiled, key=lambda record: record["recorded_at"], default=None)

    @property
    def layout_cost(self) -> LayoutCost | None:
        """To the workload of the latest profile."""
        profiled = self.latest_profiled
        if profiled and (skew := analyse_record(profiled)) and skew.entries:
            return layout_cost(profiled["profile"], skew)
        return None

    @cached_property
    def cure(self) -> Cure | None:
        return find_cure(self.records, self.boots)

    @cached_property
    def steps(self) -> list[Step]:
        return steps_for(self.records, self.boots, self.latest_profiled)

    @cached_property
    def fleet(self) -> Fleet:
        return rank_hosts(self.boots)

    @cached_property
    def names(self) -> dict[str, str]:
        """Each record's path, less the folders that all of them share."""
        paths = {path: os.path.abspath(path) for path in self.records}
        shared = os.path.commonpath([os.path.dirname(full) for full in paths.values()])
        return {
            p: full[len(shared) :].lstrip("/").removesuffix(".json") for p, full in paths.items()
        }

    @property
    def overflowing(self) -> int:
        """The number of records in which a cache set overflows."""
        return int((self.boots["overflow_lines"] > 0).sum())

    @property
    def crowded(self) -> int:
        """The number of records in which some syscall lacks room, or a set overflows."""
        return int(lacks_room(self.boots).sum())

    @property
    def telling_pairs(self) -> list[Pair]:
        """Those that say something, but for the placed layouts', which hardly vary."""
        return [
            pair
            for pair in self.pairs
            if pair.verdict != "undefined" and not self.is_cured(pair.group)
        ]

    def is_cured(self, group: Group) -> bool:
        """Is this a group of the layouts that `rules load` made?"""
        return bool(self.cure) and (group.get("label") or "").endswith(PLACED_LABEL)

    @property
    def without_layout(self) -> int:
        return int(self.boots["overflow_lines"].isna().sum())

    def as_json(self) -> dict[str, Any]:
        boots = json.loads(self.boots.convert_dtypes().to_json(orient="records"))
        for boot in boots:
            record = self.records[boot["path"]]
            skew = analyse_record(record)
            boot["histogram"] = skew.histogram if skew else None
            boot["room"] = skew.room if skew else None
            boot["profile"] = record.get("profile")
            boot["not_measured"] = record["not_measured"]
        return {
            "boots": boots,
            "pairs": [asdict(pair) for pair in self.pairs],
            "fleet": asdict(self.fleet),
            "steps": [asdict(step) for step in self.steps],
            "layout_cost": self.layout_cost,
            "cure": asdict(self.cure) if self.cure else None,
        }


def summarise(records: Mapping[str, Record], replayed: ReplayedTimes | None = None) -> Summary:
    boots = boots_frame(records, replayed)
    boots = worst_first(boots)
    return Summary(records, boots, correlate(boots))
