from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.readings import Reading, stored_reading
from auditlens.bundled import on_disk
from auditlens.cli.common import add_btf, add_wish, say, seconds, warn
from auditlens.cli.listening import add_listen
from auditlens.files import write_atomically
from auditlens.service import SHIPPED
from auditlens.store import DEFAULT_DIR

EXAMPLE = (
    "sudo auditlens export --live --listen\n"
    "auditlens export --textfile /var/lib/prometheus/node-exporter/auditlens.prom\n"
    "auditlens export fleet/ --parquet boots.parquet"
)
TABLES = ("boots", "entries", "latency")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help=f"records, or folders (default: {DEFAULT_DIR})")
    to = parser.add_mutually_exclusive_group().add_argument
    to("--textfile", metavar="FILE", help="metrics for node_exporter (default: print them)")
    add_listen(to, "serve metrics until interrupted")
    to("--csv", metavar="FILE|-", help="a table of the records")
    to("--parquet", metavar="FILE", help="the same, with text exactly as recorded")
    to("--json", action="store_true", help="print the same table as JSON")
    to("--alerts", action="store_true", help="print alert rules for Prometheus")
    to("--dashboard", action="store_true", help="print a dashboard for Grafana")
    add("--table", choices=TABLES, help="what a table's row is (default: boots)")
    add("--live", action="store_true", help="take metrics from this host now, not from records")
    add(
        "--duration",
        type=seconds,
        default=5,
        metavar="S",
        help="with --live, seconds to sample in each reading (default: %(default)s)",
    )
    add(
        "--interval",
        type=seconds,
        default=60,
        metavar="S",
        help="with --listen, seconds between readings (default: %(default)s)",
    )
    add_btf(parser)
    add_wish(parser)
    parser.set_defaults(run=run)


def _deliver(data: bytes, destination: str | None, inputs: Iterable[str] = ()) -> None:
    if destination in (None, "-"):
        sys.stdout.buffer.write(data)
    else:
        write_atomically(Path(str(destination)), data, private=False, inputs=inputs)


def _table(args: argparse.Namespace) -> None:
    from auditlens.analysis import frames
    from auditlens.cli.stored import open_records
    from auditlens.export import tables

    found = open_records(args.paths or DEFAULT_DIR)
    frame = frames.TABLES[args.table or "boots"](found.records)
    if args.csv:
        _deliver(tables.as_csv(frame), args.csv, found.paths)
    elif args.parquet:
        _deliver(tables.as_parquet(frame), args.parquet, found.paths)
    else:
        _deliver(tables.as_json(frame), None)


def _stored_reading(args: argparse.Namespace) -> Reading:
    from auditlens.cli.stored import open_records

    return stored_reading(open_records(args.paths or DEFAULT_DIR).records)


def _metrics(args: argparse.Namespace) -> None:
    from auditlens.exporter import Exporter, LiveHost

    if args.live:
        exporter = Exporter(LiveHost(args.duration, args.btf, args.wish).read)
    else:
        exporter = Exporter(lambda: _stored_reading(args))
    if args.listen:
        address, port = args.listen
        exporter.listen(address, port)
        say(f"serving metrics on {address}:{port}")
        exporter.keep_reading(args.interval, warn)
    text = exporter.text()
    if args.textfile and args.textfile.endswith(".json"):
        raise AuditlensError(f"{args.textfile} is named like a record", "end the name in .prom")
    _deliver(text, args.textfile, args.paths)


def run(args: argparse.Namespace) -> int:
    as_table = args.csv or args.parquet or args.json
    if args.live and (args.paths or as_table):
        raise AuditlensError("--live gives metrics of this host, and reads no records")
    if args.table and not as_table:
        raise AuditlensError("--table needs a format", "add --csv, --parquet or --json")
    if args.alerts or args.dashboard:
        name = "alerts.yml" if args.alerts else "dashboard.json"
        _deliver(on_disk(SHIPPED / name).read_bytes(), None)
    elif as_table:
        _table(args)
    else:
        _metrics(args)
    return 0
