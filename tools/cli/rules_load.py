from __future__ import annotations

import argparse
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.geometry import Geometry
from auditlens.analysis.rules import ruleset
from auditlens.analysis.rules.forms import read_as_it_loads
from auditlens.cli.common import add_geometry, add_json, emit, given_geometry, say
from auditlens.report.loading import load_lines
from auditlens.rule_host import HostOptions, resolve


def add_arguments(parser: argparse.ArgumentParser, system_rules: str) -> None:
    add = parser.add_argument
    add(
        "source",
        nargs="?",
        default=system_rules,
        type=Path,
        metavar="FILE|DIR",
        help="a rule file, or a rules.d folder (default: %(default)s)",
    )
    add("--dry-run", action="store_true", help="say what it would do, and change nothing")
    add(
        "--stamp",
        type=Path,
        metavar="FILE",
        help="create this file once the load has run to its end, for a unit to test",
    )
    add_geometry(parser, "this machine's")
    add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from auditlens import loader

    if not (args.source.is_file() or args.source.is_dir()):
        raise AuditlensError(f"{args.source} is not a file or a folder")
    if args.source.is_dir() and not any(args.source.glob("*.rules")):
        raise AuditlensError(f"{args.source} has no *.rules files")
    Geometry(**(geometry := given_geometry(args)))  # a mistake must show before anything loads
    if args.dry_run:
        host = resolve(HostOptions(paths="host")).host
        load = loader.rehearse(ruleset.load(read_as_it_loads(args.source), host), geometry)
    else:
        load = loader.load_rules(args.source, geometry, args.stamp)
    if not args.json:
        for message in load.messages:
            say(message)
    emit(args, load.as_json(), load_lines(load))
    return 1 if load.errors else 0
