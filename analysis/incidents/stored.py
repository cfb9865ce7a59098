"""The incidents in a set of records, in order of time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.incident_schema import Incident
from auditlens.analysis.schema import Record


class Stored(NamedTuple):
    path: str
    record: Record

    @property
    def incident(self) -> Incident:
        return self.record["incident"]

    def as_json(self) -> dict[str, Any]:
        record = self.record
        about = {"path": self.path, "host": record["host"], "clock": record["machine"]["clock"]}
        return {**self.incident, **about, "profile": record.get("profile")}


def in_order(records: Mapping[str, Record]) -> list[Stored]:
    found = [Stored(path, record) for path, record in records.items()]
    return sorted(found, key=lambda s: (s.incident["started_at"], s.incident["id"], s.path))


def with_id(incidents: Sequence[Stored], wanted: str) -> list[Stored]:
    """Several hosts can have had an incident in the same second. `last` stands for the latest."""
    if wanted.lower() == "last" and incidents:
        return [incidents[-1]]
    if found := [stored for stored in incidents if stored.incident["id"] == wanted.upper()]:
        return found
    raise AuditlensError(
        f"there is no record of the incident {wanted} here",
        "`auditlens report` lists those that there are; `watch` keeps only so many",
    )
