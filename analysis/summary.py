"""Everything that a report shows, computed once for every view of it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from auditlens.analysis.correlate import Pair, correlate
from auditlens.analysis.frames import boots_frame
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

    def as_json(self) -> dict[str, Any]:
        boots = json.loads(self.boots.convert_dtypes().to_json(orient="records"))
        for boot in boots:
            record = self.records[boot["path"]]
            skew = analyse_record(record)
            boot["histogram"] = skew.histogram if skew else None
            boot["not_measured"] = record["not_measured"]
        return {"boots": boots, "pairs": [asdict(pair) for pair in self.pairs]}


def summarise(records: Mapping[str, Record]) -> Summary:
    boots = boots_frame(records)
    boots = boots.sort_values(["overflow_lines", "spread"], ascending=False, kind="stable")
    return Summary(records, boots, correlate(boots))
