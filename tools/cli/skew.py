from __future__ import annotations

import argparse
import re

from auditlens.analysis.layouts import read_layout
from auditlens.cli.common import add_geometry, add_json, add_layout, emit, given_geometry
from auditlens.host import facts
from auditlens.report.skew import skew_lines

EXAMPLE = "auditlens skew boot-001.json\nauditlens skew addresses.txt --sets 64 --ways 12"


def _release(text: str) -> str:
    if not re.match(r"[0-9]+\.", text):
        raise argparse.ArgumentTypeError("must be a release, such as 6.12")
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_layout(parser)
    add_geometry(parser, "the record's, or for addresses, this machine's")
    parser.add_argument(
        "--kernel",
        type=_release,
        metavar="RELEASE",
        help="for bare addresses: their host's `uname -r`, which makes the verdict surer",
    )
    add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    given = read_layout(args.file, args.boot)
    geometry = given.geometry(facts.l1d_geometry(), **given_geometry(args))
    skew = given.skew(geometry, args.kernel)
    emit(args, skew.as_json(), skew_lines(skew))
    return 0
