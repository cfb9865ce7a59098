"""For commands that read many boots."""

from __future__ import annotations

import argparse
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.records import Paths, RecordSet, read_records
from auditlens.analysis.schema import Record
from auditlens.bench.replay import replay_records
from auditlens.cli.common import warn
from auditlens.report.text import plural
from auditlens.store import DEFAULT_DIR

if TYPE_CHECKING:
    import pandas as pd


def add_paths(parser: argparse.ArgumentParser, what: str = "records, or folders of them") -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        default=[DEFAULT_DIR],
        metavar="PATH",
        help=f"{what} (default: {DEFAULT_DIR})",
    )


def add_replay(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--replay", action="store_true", help="also time each layout on this CPU, as `replay` does"
    )


def add_decimal(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--decimal",
        choices=(".", ","),
        metavar="MARK",
        help="a CSV's decimal mark, where it is ambiguous",
    )


def open_records(paths: Paths, incidents_suffice: bool = False) -> RecordSet:
    found = read_records(paths).without_copies().with_incidents_apart()
    for error in found.skipped:
        warn(f"skipped: {error}" + (f"; {error.fix}" if error.fix else ""))
    if found.copies:
        warn(f"left out {plural(len(found.copies), 'copied record')}, first {found.copies[0]}")
    if not found.records and not incidents_suffice:
        raise AuditlensError(
            "these are all records of incidents, and this needs records of boots",
            "`auditlens report` shows incidents, and `sudo auditlens record` records a boot",
        )
    return found


def replayed_times(records: Mapping[str, Record]) -> dict[str, tuple[float, float]]:
    times, warnings = replay_records(records)
    for warning in warnings:
        warn(warning)
    return times


def open_boots(paths: Sequence[str], decimal: str | None, replay: bool = False) -> pd.DataFrame:
    """A row for each boot."""
    import pandas as pd

    from auditlens.analysis.frames import boots_frame
    from auditlens.analysis.table import is_table, read_boot_table

    tables = list(filter(is_table, paths))
    if tables and replay:
        raise AuditlensError("--replay needs records: a CSV has no addresses")
    frames = [read_boot_table(path, decimal) for path in tables]
    if stored := [path for path in paths if path not in tables]:
        records = open_records(stored).records
        frames.append(boots_frame(records, replayed_times(records) if replay else None))
    return pd.concat(frames, ignore_index=True)
