"""For commands that read many boots."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.inputs import input_name, read_input
from auditlens.analysis.records import Paths, RecordSet, copies_in, read_records
from auditlens.cli.common import warn
from auditlens.cli.replay import replay_records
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


def open_records(paths: Paths) -> RecordSet:
    found = read_records(paths)
    for error in found.skipped:
        warn(f"skipped: {error}" + (f"; {error.fix}" if error.fix else ""))
    found.copies.extend(copies_in(found.records))
    for path in found.copies:
        del found.records[path]
    if found.copies:
        warn(f"left out {plural(len(found.copies), 'copied record')}, first {found.copies[0]}")
    return found


def open_boots(paths: Sequence[str], decimal: str | None, replay: bool = False) -> pd.DataFrame:
    """A row for each boot. Folders and .json files are records; other files are CSV."""
    import pandas as pd

    from auditlens.analysis.frames import boots_frame
    from auditlens.analysis.table import parse_boot_table

    tables = [
        p
        for p in paths
        if p == "-" or (Path(p).exists() and not Path(p).is_dir() and Path(p).suffix != ".json")
    ]
    if tables and replay:
        raise AuditlensError("--replay needs records: a CSV has no addresses")
    frames = []
    for path in tables:
        text = read_input(path)
        try:
            frames.append(parse_boot_table(text, decimal))
        except AuditlensError as error:
            raise AuditlensError(f"{input_name(path)}: {error}", error.fix) from error
    if stored := [path for path in paths if path not in tables]:
        records = open_records(stored).records
        frames.append(boots_frame(records, replay_records(records) if replay else None))
    return pd.concat(frames, ignore_index=True)
