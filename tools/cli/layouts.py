"""For commands that take one layout: a record, or bare addresses."""

from __future__ import annotations

import argparse
from dataclasses import dataclass, replace

from auditlens.analysis.addresses import parse_addresses
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.inputs import input_name, read_input
from auditlens.analysis.schema import Record
from auditlens.analysis.skew import Geometry, record_addresses, record_geometries
from auditlens.cli.common import count
from auditlens.host import facts


@dataclass(frozen=True)
class GivenLayout:
    addresses: list[int]
    record: Record | None
    geometry: Geometry | None  # None if neither the record nor this machine has one


def add_layout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE|-", help="a record, or hexadecimal addresses in walk order"
    )
    parser.add_argument(
        "--boot",
        type=count,
        metavar="N",
        help="in a file with one boot's addresses per line, take the Nth",
    )


def read_offsets(args: argparse.Namespace) -> GivenLayout:
    name, text = input_name(args.file), read_input(args.file)
    if not text.lstrip().startswith("{"):
        return GivenLayout(parse_addresses(text, name, args.boot), None, facts.l1d_geometry())
    from auditlens.analysis.records import parse_record  # bare addresses need no library

    record = parse_record(text, name)
    if record["entries"] is None:
        raise AuditlensError(f"{name} has no entries: {record['not_measured'].get('entries')}")
    return GivenLayout(
        record_addresses(record), record, next(iter(record_geometries(record)), None)
    )


def override(geometry: Geometry | None, **chosen: int | None) -> Geometry:
    given = {name: value for name, value in chosen.items() if value}
    if geometry is None and not {"sets", "ways"} <= given.keys():
        raise AuditlensError("the L1d's geometry is unknown", "give --sets and --ways")
    return replace(geometry or Geometry(), **given)
