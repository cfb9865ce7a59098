from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.incidents.moments import Moment
from auditlens.analysis.incidents.triggers import Thresholds
from auditlens.cli.common import add_btf, add_rule_files, add_wish, bounded, count, say
from auditlens.cli.listening import add_listen
from auditlens.cli.window import Window
from auditlens.watch.options import WatchOptions

if TYPE_CHECKING:
    from auditlens.watch.watcher import Watcher

EXAMPLE = "sudo auditlens watch\nsudo auditlens watch -o incidents --listen --top 5"
MOST_HEAVIEST = 20
_DEFAULT = " (default: %(default)g)"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-o",
        "--output",
        default=WatchOptions.folder,
        metavar="DIR",
        help="where the records go (default: %(default)s)",
    )
    add(
        "--keep",
        type=count,
        default=WatchOptions.keep,
        metavar="N",
        help=f"the most records to keep there{_DEFAULT}",
    )
    add(
        "--max-size",
        type=bounded(float, 1, 1e6),
        default=WatchOptions.most_bytes / 1e6,
        metavar="MB",
        help=f"the most that they may take together{_DEFAULT}",
    )
    add(
        "--after",
        type=bounded(float, 1, 240),
        default=WatchOptions.after_s,
        metavar="S",
        help=f"seconds of calm that end an incident{_DEFAULT}",
    )
    add(
        "--events",
        type=bounded(float, 1, 1e9),
        default=Thresholds.events_per_s,
        metavar="N",
        help=f"events a second that a jump in volume must reach{_DEFAULT}",
    )
    add(
        "--factor",
        type=bounded(float, 2, 1e6),
        default=Thresholds.factor,
        metavar="N",
        help=f"how many times the usual volume it must be{_DEFAULT}",
    )
    add(
        "--cpu-points",
        type=bounded(float, 1, 100),
        default=Thresholds.cpu_points,
        metavar="N",
        help=f"percentage points by which audit's CPU share must jump{_DEFAULT}",
    )
    add_listen(add, "also serve metrics")
    add(
        "--top",
        type=bounded(int, 1, MOST_HEAVIEST),
        default=0,
        metavar="N",
        help="with --listen, also metrics for the N keys and programs that log most",
    )
    add_rule_files(parser)
    add(
        "--duration",
        type=bounded(float, 1, 1e9),
        default=math.inf,
        metavar="S",
        help="end after so many seconds (default: at Ctrl-C or SIGTERM)",
    )
    add_btf(parser)
    add_wish(parser)
    parser.set_defaults(run=run)


def _tell(line: str) -> None:
    with suppress(OSError):  # the terminal may have gone, and the records still matter
        say(line)


def _limits(watcher: Watcher) -> Iterator[str]:
    """What the user should know now, and not when an incident has been missed."""
    pulse = watcher.pulse
    if not watcher.resident.loaded:
        yield f"no BPF is loaded, so the log names the rules: {watcher.resident.reason}"
    if pulse.why_not_sampled:
        yield f"a jump in audit's CPU share will be missed: {pulse.why_not_sampled}"
    if not pulse.log:
        yield "no log that auditd writes was found, so no program or path can be named"
    if not pulse.reads_memory:
        yield f"the kernel's memory cannot be read, so it is asked every {pulse.asking_s:.0f} s"
    if obstacle := watcher.obstacle_to_writing():
        yield f"a rule logs the writing of a record, so none is written while {obstacle}"
    if own := pulse.own_footprint_in_words():
        yield f"watching writes audit records here{own}"


def _serve(watcher: Watcher, args: argparse.Namespace) -> Callable[[Moment], None]:
    from auditlens.exporter import serve_watch
    from auditlens.watch.meter import Meter

    meter = Meter(watcher, args.top)
    serve_watch(meter.reading, *args.listen)
    _tell("serving metrics on {}:{}".format(*args.listen))
    if args.top and meter.why_no_heaviest:
        _tell(f"note: --top gives nothing: {meter.why_no_heaviest}")
    return meter.take


def run(args: argparse.Namespace) -> int:
    from auditlens.watch.watcher import Watcher

    if args.top and not args.listen:
        raise AuditlensError("--top chooses metrics, and none are served", "add --listen")
    options = WatchOptions(
        folder=args.output,
        after_s=args.after,
        keep=args.keep,
        most_bytes=round(args.max_size * 1e6),
        thresholds=Thresholds(args.factor, args.events, args.cpu_points),
        rule_files=args.rules,
        btf=args.btf,
        wish=args.wish,
    )
    with Window([]) as window:
        window.open()
        with Watcher(options, window.ended, _tell) as watcher:
            on_tick = _serve(watcher, args) if args.listen else None
            for limit in _limits(watcher):
                _tell(f"note: {limit}")
            _tell(f"watching; incidents go to {options.folder}")
            watcher.run(args.duration, on_tick)
    return 0
