from __future__ import annotations

import argparse
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime, timedelta
from importlib.util import find_spec
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.logs.figures import figures
from auditlens.analysis.logs.origins import host_of
from auditlens.analysis.logs.schema import LogReport
from auditlens.analysis.logs.verdict import judge
from auditlens.analysis.rules.ruleset import RuleSet, read_rules
from auditlens.cli.common import add_json, count, emit, say, warn, write_exclusions
from auditlens.files import replacing, write_atomically
from auditlens.log.reading import LogOptions, Scanned, scan, stored_size
from auditlens.log.scanner import FOREVER_MS
from auditlens.log.sources import STDIN, find_files
from auditlens.report.log import log_lines
from auditlens.report.text import plural

EXAMPLE = (
    "sudo auditlens log /var/log/audit\n"
    "auditlens log audit.log --since 2h -o 00-auditlens-exclusions.rules\n"
    "journalctl -k | auditlens log -"
)
SYSTEM_LOGS = "/var/log/audit"
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_TIME_FORMS = "2024-01-31, '2024-01-31 14:00', 14:00, 2h (ago), today, yesterday or @SECONDS"


def _moment(text: str) -> int:
    """In milliseconds. A time with no zone is this machine's."""
    text, midnight = text.strip().upper(), datetime.combine(datetime.now(), datetime.min.time())
    if ago := re.fullmatch(r"(\d{1,9}) ?([SMHD])( AGO)?", text):
        return round(1000 * (time.time() - int(ago[1]) * _UNITS[ago[2].lower()]))
    if since_1970 := re.fullmatch(r"@(\d{1,11}(\.\d+)?)|(\d{9,11}(\.\d+)?)", text):
        return round(1000 * float(since_1970[1] or since_1970[3]))
    days = {"TODAY": midnight, "YESTERDAY": midnight - timedelta(days=1)}
    if re.match(r"\d\d?:", text):
        text = f"{midnight.date()} {text}"
    text = re.sub(r"(?<=[ T])(?=\d:)", "0", text)
    try:
        moment = days.get(text) or datetime.fromisoformat(text.replace("Z", "+00:00"))
        return round(1000 * moment.timestamp())
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(f"must be a time such as {_TIME_FORMS}") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths",
        nargs="*",
        default=[SYSTEM_LOGS],
        metavar="PATH",
        help=f"a log, which may be compressed, a folder of them, or - (default: {SYSTEM_LOGS})",
    )
    add("--since", type=_moment, default=0, metavar="TIME", help=f"such as {_TIME_FORMS}")
    add(
        "--until",
        type=_moment,
        default=FOREVER_MS,
        metavar="TIME",
        help="up to, and not with, this time",
    )
    add(
        "--rules",
        metavar="FILE",
        help="the rules that were loaded, to name each one's file and line",
    )
    add("--limit", type=count, default=8, metavar="N", help="rows per table (default: %(default)s)")
    add(
        "-o",
        "--output",
        metavar="FILE",
        help="write the suggested exclusions, as a file for rules.d",
    )
    add("--html", metavar="FILE", help="also write the report as one page")
    add("--parquet", metavar="FILE", help="also write the events, one to a row")
    add_json(parser)
    parser.set_defaults(run=run)


@contextmanager
def _progress_bar(files: Sequence[str]) -> Iterator[Callable[[int], None]]:
    if not (sys.stderr.isatty() and find_spec("rich")):
        yield lambda stored_bytes: None
        return
    from auditlens.report.progress import byte_progress

    with byte_progress(stored_size(files)) as advance:
        yield advance


def _scan(args: argparse.Namespace, files: Sequence[str], inputs: Sequence[str]) -> Scanned:
    with ExitStack() as stack:
        on_events = None
        if args.parquet:
            from auditlens.log.parquet import EventWriter

            stream = stack.enter_context(replacing(Path(args.parquet), inputs=inputs))
            on_events = stack.enter_context(closing(EventWriter(stream))).add
        advance = stack.enter_context(_progress_bar(files))
        return scan(files, LogOptions(args.since, args.until, advance, on_events))


def _rules(path: str, scanned: Scanned) -> RuleSet:
    rules = read_rules(path, host_of(scanned.tally.kinds))
    rules.require_a_rule()
    return rules


def _write(args: argparse.Namespace, report: LogReport, inputs: Sequence[str]) -> None:
    if args.html:
        from auditlens.report.log_page import render_log_page

        write_atomically(Path(args.html), render_log_page(report).encode(), inputs=inputs)
        say(f"wrote {args.html}")
    if args.output:
        write_exclusions(report["drop_in"], args.output, inputs)


def run(args: argparse.Namespace) -> int:
    if args.since >= args.until:
        raise AuditlensError("--since is not before --until")
    files = find_files(args.paths)
    inputs = ["/dev/stdin" if file == STDIN else file for file in files]
    scanned = _scan(args, files, inputs)
    for file in scanned.files:
        if file["problem"]:
            warn(f"{file['name']} {file['problem']}")
    if lines := scanned.tally.unreadable.number:
        first = scanned.notes.first_unreadable or "(it is too long)"
        warn(f"{plural(lines, 'damaged record')} left out; the first begins: {first[:120]}")
    rules = _rules(args.rules, scanned) if args.rules else None
    report = judge(figures(scanned.tally, scanned.notes, scanned.files, rules))
    emit(args, report, log_lines(report, args.limit))
    _write(args, report, inputs + (rules.files if rules else []))
    return 0
