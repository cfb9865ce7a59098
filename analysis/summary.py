"""Everything that a report shows, computed once for every view of it."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from auditlens.analysis.correlate import Pair, correlate
from auditlens.analysis.fleet import Fleet, rank_hosts
from auditlens.analysis.frames import ReplayedTimes, boots_frame
from auditlens.analysis.schema import Record
from auditlens.analysis.skew import analyse_record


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
    def without_layout(self) -> int:
        return int(self.boots["overflow_lines"].isna().sum())

    def as_json(self) -> dict[str, Any]:
        boots = json.loads(self.boots.convert_dtypes().to_json(orient="records"))
        for boot in boots:
            record = self.records[boot["path"]]
            skew = analyse_record(record)
            boot["histogram"] = skew.histogram if skew else None
            boot["profile"] = record.get("profile")
            boot["not_measured"] = record["not_measured"]
        return {
            "boots": boots,
            "pairs": [asdict(pair) for pair in self.pairs],
            "fleet": asdict(self.fleet),
        }


def summarise(records: Mapping[str, Record], replayed: ReplayedTimes | None = None) -> Summary:
    boots = boots_frame(records, replayed)
    boots = boots.sort_values(["overflow_lines", "spread"], ascending=False, kind="stable")
    return Summary(records, boots, correlate(boots))
