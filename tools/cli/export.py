from __future__ import annotations

import argparse
import re
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.cli.common import add_btf, add_wish, say, seconds, warn
from auditlens.export.readings import LiveHost, Reading, stored_reading
from auditlens.files import write_atomically
from auditlens.host import checks
from auditlens.service import SHIPPED
from auditlens.store import DEFAULT_DIR

EXAMPLE = (
    "sudo auditlens export --live --listen\n"
    "auditlens export --textfile /var/lib/prometheus/node-exporter/auditlens.prom\n"
    "auditlens export fleet/ --parquet boots.parquet"
)
LOOPBACK, PORT = "127.0.0.1", 9877
TABLES = ("boots", "entries", "latency")


def _address(text: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:\[?(.*?)\]?:)?([0-9]{1,5})", text)
    if not found or int(found[2]) > 65535:
        raise argparse.ArgumentTypeError("must be PORT or ADDRESS:PORT")
    return found[1] or LOOPBACK, int(found[2])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help=f"records, or folders (default: {DEFAULT_DIR})")
    to = parser.add_mutually_exclusive_group().add_argument
    to("--textfile", metavar="FILE", help="metrics for node_exporter (default: print them)")
    to(
        "--listen",
        nargs="?",
        const=(LOOPBACK, PORT),
        type=_address,
        metavar="[ADDRESS:]PORT",
        help=f"serve metrics until interrupted (default: {LOOPBACK}:{PORT})",
    )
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
    frame = getattr(frames, f"{args.table or TABLES[0]}_frame")(found.records)
    encode = tables.as_csv if args.csv else tables.as_json if args.json else tables.as_parquet
    _deliver(encode(frame), args.csv or args.parquet, found.paths)


def _source(args: argparse.Namespace) -> Callable[[], Reading]:
    if args.live:
        checks.require(checks.ACCESS)
        return LiveHost(args.duration, args.btf, args.wish).read
    from auditlens.cli.stored import open_records

    return lambda: stored_reading(open_records(args.paths or DEFAULT_DIR).records)


def _metrics(args: argparse.Namespace) -> None:
    import prometheus_client

    from auditlens.export.metrics import Latest

    read, registry = _source(args), prometheus_client.CollectorRegistry()
    registry.register(latest := Latest())
    if not args.listen:
        latest.update(read())
        if args.textfile and args.textfile.endswith(".json"):
            raise AuditlensError(f"{args.textfile} is named like a record", "end the name in .prom")
        _deliver(prometheus_client.generate_latest(registry), args.textfile, args.paths)
        return
    address, port = args.listen
    try:
        prometheus_client.start_http_server(port, address, registry)
    except OSError as error:
        raise AuditlensError(f"cannot listen on {address}:{port}: {error.strerror}") from error
    say(f"serving metrics on {address}:{port}")
    while True:
        try:
            latest.update(read())
        except (AuditlensError, OSError) as error:
            warn(str(error))
            latest.update(None)
        time.sleep(args.interval)


def run(args: argparse.Namespace) -> int:
    as_table = args.csv or args.parquet or args.json
    if args.live and (args.paths or as_table):
        raise AuditlensError("--live gives metrics of this host, and reads no records")
    if args.table and not as_table:
        raise AuditlensError("--table needs a format", "add --csv, --parquet or --json")
    if args.alerts or args.dashboard:
        _deliver((SHIPPED / ("alerts.yml" if args.alerts else "dashboard.json")).read_bytes(), None)
    elif as_table:
        _table(args)
    else:
        _metrics(args)
    return 0
