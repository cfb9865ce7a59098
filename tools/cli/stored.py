"""For commands that read many records."""

from __future__ import annotations

import argparse

from auditlens.analysis.records import Paths, RecordSet, read_records
from auditlens.cli.common import warn
from auditlens.store import DEFAULT_DIR


def add_paths(parser: argparse.ArgumentParser, what: str = "records, or folders of them") -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        default=[DEFAULT_DIR],
        metavar="PATH",
        help=f"{what} (default: {DEFAULT_DIR})",
    )


def open_records(paths: Paths) -> RecordSet:
    found = read_records(paths)
    for error in found.skipped:
        warn(f"skipped: {error}" + (f"; {error.fix}" if error.fix else ""))
    return found
