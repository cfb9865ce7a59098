from __future__ import annotations

import argparse
import sys
from pathlib import Path

from auditlens import recorder, store
from auditlens.analysis.errors import AuditlensError
from auditlens.cli.common import (
    add_backend,
    add_json,
    add_probe,
    add_wish,
    count,
    emit,
    seconds,
    warn,
)
from auditlens.cli.perf_stat import add_selectors, read_saved

EXAMPLE = "sudo auditlens record --label before-upgrade"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-o",
        "--output",
        default=store.DEFAULT_DIR,
        metavar="DIR|FILE|-",
        help="a folder, a .json file, or - for stdout (default: %(default)s)",
    )
    add(
        "--duration",
        type=seconds,
        default=recorder.RecordOptions.duration,
        metavar="S",
        help="seconds to time the walk (default: %(default)s)",
    )
    add("--label", help="a name for this set-up; reports never pool different labels")
    add_backend(parser)
    add_probe(parser)
    add_wish(parser)
    add("--redact", action="store_true", help="leave out kernel addresses and the boot arguments")
    add(
        "--partial",
        action="store_true",
        help="record null for what cannot be measured, as with audit off, rather than stop",
    )
    add(
        "--perf-stat",
        metavar="FILE",
        help="take the cost per call from this boot's saved run, with --calls",
    )
    add_selectors(parser)
    add(
        "--if-changed",
        action="store_true",
        help="do nothing if this boot's latest record has the same layout",
    )
    add("--keep", type=count, metavar="N", help="then delete all but this host's newest N records")
    add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    if bool(args.perf_stat) != bool(args.calls):
        raise AuditlensError("--perf-stat and --calls go together")
    if (args.if_changed or args.keep) and not store.is_folder(args.output):
        raise AuditlensError("--if-changed and --keep need a folder", "give -o DIR")
    options = recorder.RecordOptions(
        duration=args.duration,
        label=args.label,
        probe=args.probe,
        saved_run=(read_saved(args.perf_stat, args).stat, args.calls) if args.perf_stat else None,
        partial=args.partial,
        backend=args.backend,
        btf=args.btf,
        wish=args.wish,
        redact=args.redact,
    )
    if args.if_changed and (earlier := recorder.unchanged_since(options, Path(args.output))):
        emit(args, {"path": str(earlier), "unchanged": True}, [f"unchanged since {earlier}"])
        return 0
    record = recorder.collect(options)
    for part in ("entries", "latency", "bench"):
        if reason := record["not_measured"].get(part):
            warn(f"{part} not measured: {reason}")
    if args.output == "-":
        sys.stdout.write(store.encode(record).decode())
    else:
        path = store.save(record, args.output, args.keep)
        emit(args, {"path": str(path), **record}, [str(path)])
    return 0
