from __future__ import annotations

import argparse
import json
import math
import re
from pathlib import Path
from typing import TYPE_CHECKING

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.ruleset import RuleSet, read_rules
from auditlens.cli.common import add_btf, add_wish, bounded, count, say, seconds, warn
from auditlens.cli.rule_options import FILE_HELP, read_setting
from auditlens.cli.window import DEFAULT_SECONDS, Window

if TYPE_CHECKING:  # the other `rules` commands do without these modules
    from auditlens.analysis.impact.sample import Sample
    from auditlens.analysis.impact.verdict import Limit

_BYTES = {"KB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12}


def _limit(text: str) -> Limit:
    from auditlens.analysis.impact.verdict import Limit

    found = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?(%?|/S|[KMGT]B)(/DAY)?", text.strip().upper())
    if not found or (found[3] and found[2] not in _BYTES):
        raise argparse.ArgumentTypeError("must be such as 5%, 2GB or 100/s")
    if found[2] in _BYTES:
        return Limit(float(found[1]) * _BYTES[found[2]], "bytes a day")
    if found[2] == "/S":
        return Limit(float(found[1]), "events a second")
    if float(found[1]) >= 100:
        raise argparse.ArgumentTypeError("is a percentage unless it ends in GB or /s, so under 100")
    return Limit(float(found[1]), "percent")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s NEW [options] [-- COMMAND ...]"
    add = parser.add_argument
    add("file", metavar="NEW", help=FILE_HELP)
    add(
        "--replace",
        action="store_true",
        help="NEW takes the place of the loaded rules (default: if it has -D, or is a folder)",
    )
    add(
        "--duration",
        type=seconds,
        metavar="S",
        help="seconds to sample (default: 10, or until COMMAND ends)",
    )
    add(
        "--budget",
        type=bounded(float, 0.1, 50),
        default=1.0,
        metavar="PERCENT",
        help="how much of a CPU sampling may take (default: %(default)g)",
    )
    add("--continuous", action="store_true", help="count every call, at no limit on cost")
    add(
        "-o",
        "--output",
        metavar="FILE",
        help="save the sample, which holds the paths that were used",
    )
    add("--sample", metavar="FILE", help="judge on a saved sample, with no root and no kernel")
    add(
        "--fail-over",
        type=_limit,
        action="append",
        default=[],
        metavar="LIMIT",
        help=(
            "exit 1 if NEW may cost more than this: 5%% of throughput, 2GB a day or 100/s events;"
            " may repeat"
        ),
    )
    add("--limit", type=count, default=8, metavar="N", help="rules to show (default: %(default)s)")
    # With nargs="*", argparse would take it to be empty as soon as it had read NEW.
    help_text = "run it, and sample the whole host meanwhile"
    add("command", nargs="+", default=[], metavar="-- COMMAND", help=help_text).required = False
    add_btf(parser)
    add_wish(parser)


def _read(path: str, host: RuleHost) -> RuleSet:
    """Which lines fail depends on the loaded rules too, so that is left to the result."""
    rules = read_rules(path, host)
    rules.require_a_rule()
    for sentence in rules.source.warnings:
        warn(sentence)
    return rules


def _from_a_file(args: argparse.Namespace) -> tuple[RuleSet, Sample]:
    from auditlens.analysis.impact.proposal import host_of
    from auditlens.analysis.impact.reading import read_sample

    if args.output or args.command or args.duration:
        raise AuditlensError(
            "--sample takes no new sample, so -o, --duration and COMMAND do not apply"
        )
    sample = read_sample(args.sample)
    args.paths = args.paths or "guess"
    return _read(
        args.file, host_of(sample, read_setting(args, args.file).host, args.auditctl)
    ), sample


def _from_this_host(args: argparse.Namespace, window: Window) -> tuple[RuleSet, Sample]:
    from auditlens.files import write_atomically
    from auditlens.impact.sampling import SamplingOptions, take_sample

    new = _read(args.file, read_setting(args, args.file).host)
    duration = args.duration or (math.inf if args.command else DEFAULT_SECONDS)
    options = SamplingOptions(
        duration, None if args.continuous else args.budget, args.btf, args.wish
    )
    proposed = [line.rule for line in new.lines if line.command.rule]
    sample = take_sample(proposed, options, window.ended, window.open)
    if args.output:
        text = json.dumps(sample, separators=(",", ":"))
        write_atomically(Path(args.output), f"{text}\n".encode(), inputs=new.files)
        say(f"wrote {args.output}")
    return new, sample


def run(args: argparse.Namespace) -> int:
    from auditlens.analysis.impact.proposal import propose
    from auditlens.analysis.impact.verdict import judge
    from auditlens.report.impact import impact_lines

    with Window(args.command) as window:
        new, sample = _from_a_file(args) if args.sample else _from_this_host(args, window)
        impact = judge(propose(new, sample, args.replace), sample, args.fail_over)
        window.deliver(args, impact, impact_lines(impact, args.limit))
    return 1 if impact["over_limits"] else 0
