from __future__ import annotations

import argparse
import sys
from dataclasses import asdict
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.room import usual_room
from auditlens.analysis.rules import lint as linter
from auditlens.analysis.rules.cost import ListCost
from auditlens.analysis.rules.guard import FAST_GIVES_UP
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.optimize import optimize
from auditlens.analysis.rules.ruleset import RuleSet, read_rules
from auditlens.analysis.rules.verify import verify
from auditlens.cli import rules_load
from auditlens.cli.common import add_command, add_json, emit, say, show_json, warn
from auditlens.cli.lab import add_kernel, add_timeout
from auditlens.cli.rule_options import add_host_options, read_setting
from auditlens.files import write_atomically
from auditlens.lab.guest import Guest
from auditlens.lab.image import USERLANDS
from auditlens.lab.trial.run import machine_for, try_both
from auditlens.report import rules as views
from auditlens.report.verification import verification_json, verification_lines
from auditlens.rule_host import Setting

SYSTEM_RULES = "/etc/audit/rules.d"
_ACTIONS = {
    "lint": (
        "find lines that fail, do nothing, or are slow",
        "auditlens rules lint /etc/audit/rules.d",
    ),
    "cost": (
        "what the rules cost each syscall",
        "auditlens rules cost audit.rules --record busy.json",
    ),
    "optimize": (
        "write a cheaper file that logs the same events",
        "auditlens rules optimize audit.rules -o faster.rules",
    ),
    "verify": (
        "do two sets log the same events with the same keys?",
        "auditlens rules verify audit.rules faster.rules --lab",
    ),
    "load": (
        "load the rules as augenrules would, into cache sets that have room",
        "sudo auditlens rules load --dry-run\nsudo auditlens rules load",
    ),
}
EXAMPLE = "\n".join(example for _, example in _ACTIONS.values())
_FILE_HELP = "a rule file, a rules.d folder, `auditctl -l` output, or - for stdin"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="ACTION", required=True)
    actions = {name: add_command(commands, name, *texts) for name, texts in _ACTIONS.items()}
    for name in ("lint", "cost", "optimize"):
        actions[name].add_argument(
            "file",
            nargs="?",
            default=SYSTEM_RULES,
            metavar="FILE",
            help=f"{_FILE_HELP} (default: %(default)s)",
        )

    add = actions["lint"].add_argument
    add(
        "--loaded",
        nargs="?",
        const="",
        metavar="LISTING",
        help=(
            "compare with the loaded rules: saved `auditctl -l` output, or else the record's or "
            "this kernel's (default for files in /etc/audit)"
        ),
    )
    add(
        "--ignore",
        action="append",
        default=[],
        choices=(*linter.ERRORS, *linter.WARNINGS),
        metavar="CODE",
        help="leave out these findings; may repeat",
    )
    add("--errors-only", action="store_true", help="exit with 0 if there are only warnings")

    actions["cost"].add_argument("--all", action="store_true", help="a row for every syscall")

    add = actions["optimize"].add_argument
    add("-o", "--output", default="-", metavar="OUT", help="where to write (default: stdout)")
    add(
        "--fast",
        action="store_true",
        help="also add a leading `never` rule for busy syscalls that no rule can match",
    )

    add = actions["verify"].add_argument
    add("old", metavar="OLD", help=_FILE_HELP)
    add("new", metavar="NEW", help="the same")
    add("--lab", action="store_true", help="also try both on a real kernel, under QEMU")
    add_kernel(actions["verify"])
    add(
        "--userland",
        choices=USERLANDS,
        help="default: the one whose auditctl is most like the host's",
    )
    add_timeout(actions["verify"])

    for action, run in zip(actions.values(), (run_lint, run_cost, run_optimize, run_verify)):
        add_json(action)
        add_host_options(action)
        action.set_defaults(run=run)
    rules_load.add_arguments(actions["load"], SYSTEM_RULES)


def _read(path: str, host: RuleHost) -> RuleSet:
    rules = read_rules(path, host)
    rules.require_a_rule()
    for warning in views.reading_warnings(rules):
        warn(warning)
    return rules


def _loaded(args: argparse.Namespace, setting: Setting) -> list[str] | None:
    """The rules that `lint` is to compare the files with, if any."""
    asked = args.loaded is not None
    if args.loaded:
        return setting.listed_in(args.loaded)
    if not asked and not Path(args.file).absolute().is_relative_to("/etc/audit"):
        return None
    try:
        return setting.loaded_rules()
    except OSError as error:
        if asked:
            raise AuditlensError(
                f"cannot list the loaded rules: {error.strerror}", "use sudo, on the host"
            ) from error
        warn(f"the loaded rules were not compared: {error.strerror}")
        return None


def run_lint(args: argparse.Namespace) -> int:
    setting = read_setting(args)
    rules = read_rules(args.file, setting.host)
    found = [
        f
        for f in linter.lint(
            rules, setting.capacity, _loaded(args, setting), usual_room(setting.geometry)
        )
        if f.code not in args.ignore
    ]
    result = {
        "findings": [asdict(f) for f in found],
        "rules": len(rules.rules),
        "assumptions": setting.host.assumptions,
    }
    emit(args, result, views.lint_lines(found, rules))
    failing = [f for f in found if f.severity == "error"] if args.errors_only else found
    return 1 if failing else 0


def run_cost(args: argparse.Namespace) -> int:
    setting = read_setting(args)
    if setting.record and not setting.rates:
        warn(f"{args.record} holds no syscall rates; `top -o` records them")
    cost = ListCost(_read(args.file, setting.host).rules, setting.host.machine, setting.rates)
    result = {
        **cost.as_json(),
        "capacity": setting.capacity,
        "room": usual_room(setting.geometry),
        "assumptions": setting.host.assumptions,
    }
    emit(args, result, views.cost_lines(cost, setting.geometry, setting.host, args.all))
    return 0


def run_optimize(args: argparse.Namespace) -> int:
    setting = read_setting(args)
    rules = _read(args.file, setting.host)
    output = Path(args.output)
    if rules.would_load(output):
        raise AuditlensError(
            f"in {args.file}, {output.name} would load as well as the rules that it replaces",
            "write it elsewhere, and move the old files out before you put it there",
        )
    result = optimize(rules, args.fast, setting.rates)
    for doubt in result.check.doubts:
        warn(f"{doubt}; check with `rules verify --lab`")
    if args.fast:
        warn(
            FAST_GIVES_UP
            if result.guard
            else "--fast adds nothing: rules can match every busy syscall"
        )
    data = result.text.encode(errors="surrogateescape")
    summary, lines = (
        views.optimized_json(result),
        views.optimized_lines(result, setting.geometry, setting.host),
    )
    if args.output != "-":
        write_atomically(
            output, data, private=False, inputs=[*rules.files, args.record or "", "/dev/stdin"]
        )
        emit(args, {"path": args.output, **summary}, [f"Wrote {output}.", *lines])
    elif args.json:
        show_json({**summary, "text": result.text})
    else:
        sys.stdout.buffer.write(data)
        for line in lines:
            say(line)
    return 0


def run_verify(args: argparse.Namespace) -> int:
    setting = read_setting(args)
    old = _read(args.old, setting.host)
    new = _read(args.new, old.host)  # it has learnt from OLD which paths are directories
    check = verify(old, new)
    if args.lab:
        machine = machine_for(old, args.kernel, args.userland)
        say(f"trying both on Linux {args.kernel}; this takes a few minutes")
        with Guest(machine, args.timeout) as guest:
            check.lab = try_both(guest, old, new, check)
    emit(args, verification_json(check, setting.host), verification_lines(check, setting.host))
    return 0 if check.verdict == "equivalent" else 1
