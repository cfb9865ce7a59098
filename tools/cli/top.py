from __future__ import annotations

import argparse
import math
import os
import sys
from contextlib import suppress
from functools import partial

from auditlens.analysis.profile.stall import Judgement
from auditlens.analysis.profile_schema import Profile
from auditlens.cli.common import (
    add_btf,
    add_json,
    add_probe,
    add_rule_files,
    add_wish,
    bounded,
    count,
    say,
    show,
    write_exclusions,
)
from auditlens.cli.window import DEFAULT_SECONDS, Window, add_window
from auditlens.report.profile import profile_lines
from auditlens.report.text import paragraph
from auditlens.top.observer import RULE_BYTES, RULE_LINES
from auditlens.top.options import TopOptions
from auditlens.top.scope import Scope
from auditlens.top.session import Session
from auditlens.top.summary import Summariser

EXAMPLE = (
    "sudo auditlens top\nsudo auditlens top --json --duration 30\nsudo auditlens top -- make -j8"
)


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
        default=TopOptions.budget,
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
    add_rule_files(parser)
    add(
        "--exclusions", metavar="FILE", help="write the suggested exclusions, as a file for rules.d"
    )
    add_btf(parser)
    add_probe(parser)
    add_wish(parser)
    add_json(parser)
    add_window(parser, "10, or until COMMAND ends; in a terminal, until Ctrl-C")
    parser.set_defaults(run=run)


def _explained(profile: Profile, session: Session, rule_files: str) -> Profile:
    """This takes many more modules, so it is done only where the host has room for it."""
    if obstacle := session.obstacle_to_explaining(profile, rule_files):
        profile["not_measured"].update(dict.fromkeys((RULE_LINES, RULE_BYTES), obstacle))
        return profile
    from auditlens.top.explaining import explain

    return explain(profile, session, rule_files)


def _can_be_live(args: argparse.Namespace) -> bool:
    """A command's own output would tear the screen, and the keys that are typed belong to it."""
    if args.json or args.command or not sys.stdout.isatty() or os.environ.get("TERM") == "dumb":
        return False
    from auditlens.cli.terminal import in_foreground

    return in_foreground(sys.stdout.fileno())


def watch_live(session: Session, summariser: Summariser, seconds: float, window: Window) -> None:
    """The imports come before the start, so that the records which they cause are not measured."""
    from auditlens.cli.terminal import Terminal
    from auditlens.report.live import LiveView
    from auditlens.report.live_lists import MOST_RULES

    session.start()
    window.open()
    session.stop_telling()  # the screen shows the verdict
    with Terminal() as terminal:
        view = LiveView(has_keys=terminal.has_keys)

        def draw() -> None:
            terminal.draw(view.screen(*terminal.size))

        def refresh() -> None:
            view.show(summariser.profile(MOST_RULES))
            draw()

        def sleep(longest: float) -> None:
            keys = terminal.wait(longest)
            for key in keys:
                view.press(key)
            if keys or terminal.is_stale:
                draw()

        def ended() -> bool:
            return view.quit or terminal.has_gone or window.ended()

        draw()
        session.run_with_frames(seconds, ended, refresh, sleep)


def _watch_quietly(session: Session, args: argparse.Namespace, window: Window) -> None:
    session.start()
    window.open()
    if args.duration or args.command:
        session.run(args.duration or math.inf, window.ended)
    else:  # nobody asked for a length, and a stall is the answer
        session.run(DEFAULT_SECONDS, lambda: window.ended() or session.has_seen_stall)


def _save(profile: Profile, args: argparse.Namespace, command_runs: bool) -> None:
    from auditlens import recorder, store

    options = recorder.RecordOptions(probe=args.probe, btf=args.btf, wish=args.wish)
    record = recorder.collect_with_profile(profile, options, command_runs)
    path = store.save(record, args.output or store.DEFAULT_DIR)
    with suppress(OSError):  # the terminal may have gone
        say(f"wrote {path}")


def _tell_early(found: Judgement, as_json: bool) -> None:
    lines = [f"{found.verdict}: {found.summary}", f"Next: {found.next_step}", "Measuring on...", ""]
    with suppress(OSError):
        if as_json:
            say(" ".join(lines[:2]))
        else:
            show(line for text in lines for line in paragraph(text) or [""])
            sys.stdout.flush()


def run(args: argparse.Namespace) -> int:
    scope = Scope(tuple(args.pid), args.cgroup, bool(args.command))
    budget = None if args.continuous else args.budget
    options = TopOptions(budget, args.probe, scope, args.btf, args.wish)
    with Window(args.command) as window:
        with Session(options, partial(_tell_early, as_json=args.json)) as session:
            summariser = Summariser(session)
            if _can_be_live(args):
                watch_live(session, summariser, args.duration or math.inf, window)
            else:
                _watch_quietly(session, args, window)
            session.stop(window.command_ended)
            profile = _explained(summariser.profile(), session, args.rules)
            lines = [] if args.json else profile_lines(profile, args.limit)
            delivered = window.deliver(args, profile, lines)
        if args.exclusions:
            inputs = [args.rules, *(row["file"] for row in profile["rules"] if row["file"])]
            write_exclusions(profile["drop_in"], args.exclusions, inputs)
        if args.output or not delivered:
            _save(profile, args, window.command_runs)
    return 0
