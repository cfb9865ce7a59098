"""One boot's layout, from a file that holds a record or bare addresses."""

from __future__ import annotations

from dataclasses import dataclass, replace

from auditlens.analysis.addresses import parse_addresses
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.geometry import Geometry
from auditlens.analysis.inputs import input_name, read_input
from auditlens.analysis.schema import Record
from auditlens.analysis.skew import (
    Skew,
    analyse_layout,
    analyse_record,
    record_addresses,
    record_geometries,
)


@dataclass(frozen=True)
class GivenLayout:
    addresses: list[int]
    record: Record | None

    def geometry(self, local: Geometry | None, **chosen: int | None) -> Geometry:
        """The record's, or for bare addresses the `local` one, with the user's own figures."""
        known = next(iter(record_geometries(self.record)), None) if self.record else local
        given = {name: value for name, value in chosen.items() if value}
        if known is None and not {"sets", "ways"} <= given.keys():
            raise AuditlensError("the L1d's geometry is unknown", "give --sets and --ways")
        return replace(known or Geometry(), **given)

    def skew(self, geometry: Geometry, release: str | None = None) -> Skew:
        """A record knows its own kernel's release."""
        recorded = analyse_record(self.record, geometry) if self.record else None
        return recorded or analyse_layout(self.addresses, geometry, release=release)


def read_layout(path: str, boot: int | None = None) -> GivenLayout:
    """In a file with one boot's addresses on each line, `boot` picks a line, from 1."""
    name, text = input_name(path), read_input(path)
    if not text.lstrip().startswith("{"):
        return GivenLayout(parse_addresses(text, name, boot), None)
    from auditlens.analysis.records import parse_record  # bare addresses need no library

    record = parse_record(text, name)
    if record["entries"] is None:
        raise AuditlensError(f"{name} has no entries: {record['not_measured'].get('entries')}")
    return GivenLayout(record_addresses(record), record)
