from __future__ import annotations

import argparse
import math
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from importlib.util import find_spec

from auditlens.analysis.profile.schema import Profile
from auditlens.cli.common import add_btf, add_json, add_probe, bounded, count, emit, say
from auditlens.cli.watch import DEFAULT_SECONDS, add_window, check_command, interruptible, launched
from auditlens.report.profile import profile_lines
from auditlens.top.scope import Scope
from auditlens.top.session import READ_SECONDS, Options, Session
from auditlens.top.summary import Summariser

EXAMPLE = (
    "sudo auditlens top\nsudo auditlens top --json --duration 30\nsudo auditlens top -- make -j8"
)
LIVE_ROWS = 20
DRAWING_SHARE = 0.005  # of one CPU


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--pid",
        type=count,
        action="append",
        default=[],
        help="only this process and what it starts; may repeat",
    )
    add("--cgroup", metavar="PATH", help="only this cgroup and those under it")
    add(
        "--budget",
        type=bounded(float, 0.1, 50),
        default=Options.budget,
        metavar="PERCENT",
        help="how much of a CPU the tool may take (default: %(default)g)",
    )
    add(
        "--continuous",
        action="store_true",
        help="keep the probes attached: exact counts, at no limit on cost",
    )
    add("--limit", type=count, default=8, metavar="N", help="rows per table (default: %(default)s)")
    add("-o", "--output", metavar="DIR|FILE", help="also save a record that holds the profile")
    add_btf(parser)
    add_probe(parser)
    add_json(parser)
    add_window(parser, "10, or until COMMAND ends; in a terminal, until Ctrl-C")
    parser.set_defaults(run=run)


def _watch_live(
    session: Session, summariser: Summariser, seconds: float, ended: Callable[[], bool]
) -> None:
    from auditlens.report.live import live_view

    end, pause = time.monotonic() + seconds, READ_SECONDS
    with live_view() as draw:
        while not ended() and (left := end - time.monotonic()) > 0:
            session.run(min(left, pause + 0.1), ended)
            start = time.process_time()
            draw(summariser.profile(LIVE_ROWS))
            pause = min(max((time.process_time() - start) / DRAWING_SHARE, READ_SECONDS), 5)


def _save(profile: Profile, args: argparse.Namespace) -> None:
    from auditlens import recorder, store

    record = recorder.collect(
        recorder.Options(duration=0.2, probe=args.probe, partial=True, btf=args.btf)
    )
    record["profile"] = profile
    say(f"wrote {store.save(record, args.output)}")


def run(args: argparse.Namespace) -> int:
    check_command(args.command)
    scope = Scope(tuple(args.pid), args.cgroup, bool(args.command))
    # A command's own output would tear the screen.
    live = sys.stdout.isatty() and not (args.json or args.command) and bool(find_spec("rich"))
    seconds = args.duration or (math.inf if live or args.command else DEFAULT_SECONDS)
    with Session(
        Options(None if args.continuous else args.budget, args.probe, scope, args.btf)
    ) as session:
        summariser = Summariser(session)
        session.start()
        with ExitStack() as stack:
            interrupted = stack.enter_context(interruptible())
            process = stack.enter_context(launched(args.command)) if args.command else None

            def ended() -> bool:
                return interrupted() or (process is not None and process.poll() is not None)

            if live:
                _watch_live(session, summariser, seconds, ended)
            else:
                session.run(seconds, ended)
            session.stop()
        profile = summariser.profile()
    emit(args, profile, profile_lines(profile, args.limit))
    if args.output:
        _save(profile, args)
    return 0
