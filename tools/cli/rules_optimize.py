from __future__ import annotations

import argparse
import sys
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.rules import drop_in
from auditlens.analysis.rules.gain import predict
from auditlens.analysis.rules.guard import left_unguarded
from auditlens.analysis.rules.optimize import Optimized, cost_if_fast, optimize, pays
from auditlens.analysis.rules.ruleset import RuleSet
from auditlens.cli.common import emit, say, show_json, warn
from auditlens.cli.rule_options import read_and_warn, read_setting, show_progress
from auditlens.files import write_atomically
from auditlens.report import rules as views
from auditlens.rule_host import Setting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", default="-", metavar="OUT", help="where to write (default: stdout)")
    add(
        "--drop-in",
        action="store_true",
        help="write only the guard, as a file to add ahead of your own (recommended)",
    )
    add(
        "--fast",
        action="store_true",
        help="guard reads, writes and the like too, which gives up some records",
    )


def _rewritten(args: argparse.Namespace, rules: RuleSet, setting: Setting) -> Optimized:
    if rules.would_load(output := Path(args.output)):
        raise AuditlensError(
            f"in {args.file}, {output.name} would load as well as the rules that it replaces",
            "write it elsewhere, or add to the folder with --drop-in",
        )
    return optimize(rules, args.fast, setting.rates, show_progress)


def _dropped_in(args: argparse.Namespace, rules: RuleSet, setting: Setting) -> Optimized:
    output = Path(args.output)
    name = output.name if rules.would_load(output) else None
    for part in rules.source.parts:
        if name and drop_in.is_drop_in(part.text) and Path(part.name).name != name:
            raise AuditlensError(
                f"{part.name} is a drop-in already, and a second would stop the rules from loading",
                "write over that one",
            )
    return drop_in.drop_in(rules, args.fast, setting.rates, show_progress, name)


def run(args: argparse.Namespace) -> int:
    setting = read_setting(args, args.file)
    rules = read_and_warn(args.file, setting.host)
    result = (_dropped_in if args.drop_in else _rewritten)(args, rules, setting)
    for doubt in result.check.doubts:
        warn(f"not proven equivalent: {doubt}")
    for note in filter(
        None, [result.given_up, *result.check.caveats, *left_unguarded(rules, args.fast)]
    ):
        warn(note)
    if (args.fast or args.drop_in) and not result.guard:
        warn(
            "there is no guard to add: the rules have one, or no walk, or can match every busy call"
        )
    if result.guard and not pays(result.before, result.after):
        warn("the list is so short that the guard costs more than it saves")

    gain = None
    if setting.profile:
        if_fast = None if args.fast else cost_if_fast(rules, result.before)
        gain = predict(setting.profile, result.before, result.after, if_fast)
    summary = views.optimized_json(result, gain)
    if args.drop_in:
        name = drop_in.name_for(rules.source)
        lines = views.drop_in_lines(result, gain, setting.geometry, rules, name)
    else:
        lines = views.optimized_lines(result, gain, setting.geometry, rules)
    data = result.text.encode(errors="surrogateescape")
    if args.output != "-":
        kept = drop_in.without_drop_in(rules.source) if args.drop_in else rules.source
        inputs = [rules.name, *(part.name for part in kept.parts), args.record or "", "/dev/stdin"]
        # A scanner fails a rules.d that has a file which others can read.
        write_atomically(Path(args.output), data, private=args.drop_in, inputs=inputs)
        emit(args, {"path": args.output, **summary}, [f"Wrote {args.output}.", *lines])
    elif args.json:
        show_json({**summary, "text": result.text})
    else:
        sys.stdout.buffer.write(data)
        for line in lines:
            say(line)
    return 0
