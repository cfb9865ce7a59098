from __future__ import annotations

import argparse
import os
import shlex
from pathlib import Path

from auditlens import service
from auditlens.analysis.gate.decision import PANIC
from auditlens.cli.common import add_json, emit, warn
from auditlens.files import write_atomically

EXAMPLE = "auditlens service\nsudo auditlens service --install --exporter"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--install", action="store_true", help=f"write them to /{service.UNIT_DIR}")
    add("--exporter", action="store_true", help="also the unit that serves live metrics")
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
        help=f"install into this mounted image, which has {service.USUAL_PROGRAM}",
    )
    add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    here = args.root.resolve() == Path("/")
    command = service.own_command() if here else [service.USUAL_PROGRAM]
    status = service.audit_status() if here else {}
    hardened = args.hardened or status.get("failure") == PANIC
    with_auditd = service.uses_auditd(args.root, status)
    units = service.units(args.exporter, command, service.needs_sys_admin(), hardened, with_auditd)
    if not args.install:
        lines = (line for name, text in units.items() for line in f"# {name}\n{text}".split("\n"))
        emit(args, {"units": units}, lines)
        return 0
    if here and os.stat(command[0]).st_uid:
        warn(f"the units run {command[0]} as root, and root does not own it")
    paths = [args.root / service.UNIT_DIR / name for name in units]
    for path in paths:
        write_atomically(path, units[path.name].encode(), private=False)
    start = " ".join(name for name in (service.TIMER, service.EXPORTER) if name in units)
    enable = f"systemctl daemon-reload && systemctl enable --now {start}"
    if not here:
        enable = f"systemctl --root {shlex.quote(str(args.root))} enable {start}"
    written = [str(path) for path in paths]
    emit(args, {"written": written, "next": enable}, [*written, f"To start them: {enable}"])
    return 0
