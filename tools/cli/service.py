from __future__ import annotations

import argparse
from pathlib import Path

from auditlens import service
from auditlens.cli.common import add_json, emit, warn

EXAMPLE = "auditlens service\nsudo auditlens service --install --watch --exporter --load"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--install", action="store_true", help=f"write them to /{service.UNIT_DIR}")
    add("--watch", action="store_true", help="also the unit that runs `watch`")
    add(
        "--exporter",
        action="store_true",
        help="also the unit that serves live metrics; with --watch, that unit serves them",
    )
    add(
        "--load",
        action="store_true",
        help="also the unit that runs `rules load` at boot, in place of augenrules",
    )
    add(
        "--hardened",
        action="store_true",
        help="fit them to a host that runs -f 2 (default: if this one does)",
    )
    add(
        "--root",
        default="/",
        type=Path,
        metavar="DIR",
        help=f"install into this mounted image, which has the package or {service.USUAL_PROGRAM}",
    )
    add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    units = service.units_for(args.root, args.exporter, args.hardened, args.load, args.watch)
    if not args.install:
        lines = (line for name, text in units.items() for line in f"# {name}\n{text}".split("\n"))
        emit(args, {"units": units}, lines)
        return 0
    written = service.install(args.root, units, warn)
    enable = service.enabling_command(args.root, units)
    emit(args, {"written": written, "next": enable}, [*written, f"To start them: {enable}"])
    return 0
