from __future__ import annotations

import argparse
import sys

from auditlens import recorder, store
from auditlens.analysis.errors import AuditlensError
from auditlens.cli.common import add_json, add_probe, emit, seconds, warn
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
        default=recorder.Options.duration,
        metavar="S",
        help="seconds to time the walk (default: %(default)s)",
    )
    add("--label", help="a name for this set-up; reports never pool different labels")
    add("--backend", choices=("auto", "libbpf"), default="auto", help="how to load the probes")
    add_probe(parser)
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
    add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    if bool(args.perf_stat) != bool(args.calls):
        raise AuditlensError("--perf-stat and --calls go together")
    saved = (read_saved(args.perf_stat, args), args.calls) if args.perf_stat else None
    record = recorder.collect(
        recorder.Options(args.duration, args.label, args.probe, saved, args.partial)
    )
    for part in ("entries", "latency", "bench"):
        if reason := record["not_measured"].get(part):
            warn(f"{part} not measured: {reason}")
    if args.redact:
        recorder.redact(record)
    if args.output == "-":
        sys.stdout.write(store.encode(record).decode())
    else:
        path = store.save(record, args.output)
        emit(args, {"path": str(path), **record}, [str(path)])
    return 0
