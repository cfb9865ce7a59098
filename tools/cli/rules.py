from __future__ import annotations

import argparse
from dataclasses import asdict
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.room import usual_room
from auditlens.analysis.rules.cost import ListCost
from auditlens.analysis.rules.diagnostic import ERRORS, WARNINGS
from auditlens.analysis.rules.lint import lint
from auditlens.analysis.rules.ruleset import RuleSet, read_rules
from auditlens.analysis.rules.text import format_rule
from auditlens.cli import rules_impact, rules_load, rules_optimize, rules_verify
from auditlens.cli.common import SYSTEM_RULES, add_command, add_json, emit, warn
from auditlens.cli.rule_options import FILE_HELP, add_host_options, read_and_warn, read_setting
from auditlens.report import rules as views
from auditlens.rule_host import Setting

_ACTIONS = {
    "lint": (
        "find lines that fail, log nothing, flood, or are slow",
        "auditlens rules lint /etc/audit/rules.d",
    ),
    "cost": (
        "what the rules cost each syscall",
        "auditlens rules cost audit.rules --record busy.json",
    ),
    "impact": (
        "what new rules would log and cost on this host, without loading them",
        "sudo auditlens rules impact new.rules -o sample.json\n"
        "auditlens rules impact other.rules --sample sample.json --fail-over 2GB",
    ),
    "optimize": (
        "write a small file to add, or a cheaper one, that logs the same events",
        "sudo auditlens rules optimize --drop-in -o 00-auditlens.rules\n"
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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="ACTION", required=True)
    actions = {name: add_command(commands, name, *texts) for name, texts in _ACTIONS.items()}
    for name in ("lint", "cost", "optimize"):
        actions[name].add_argument(
            "file",
            nargs="?",
            default=SYSTEM_RULES,
            metavar="FILE",
            help=f"{FILE_HELP} (default: %(default)s)",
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
        choices=(*ERRORS, *WARNINGS),
        metavar="CODE",
        help="leave out these findings; may repeat",
    )
    add("--errors-only", action="store_true", help="exit with 0 if there are only warnings")
    add("--all", action="store_true", help="a line for every finding, with no repeats grouped")

    actions["cost"].add_argument("--all", action="store_true", help="a row for every syscall")

    rules_impact.add_arguments(actions["impact"])
    rules_optimize.add_arguments(actions["optimize"])
    rules_verify.add_arguments(actions["verify"])

    runs = run_lint, run_cost, rules_impact.run, rules_optimize.run, rules_verify.run
    for action, run in zip(actions.values(), runs):
        add_json(action)
        add_host_options(action)
        action.set_defaults(run=run)
    rules_load.add_arguments(actions["load"], SYSTEM_RULES)


def _loaded(args: argparse.Namespace, setting: Setting) -> list[str] | None:
    """The rules that `lint` is to compare the files with, if any."""
    asked = args.loaded is not None
    if args.loaded:
        return setting.listed_in(args.loaded)
    if setting.sosreport and setting.sosreport.listing:
        return setting.listed_in(setting.sosreport.listing)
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
    setting = read_setting(args, args.file)
    rules = read_rules(args.file, setting.host)
    for sentence in rules.source.warnings:
        warn(sentence)
    findings = lint(rules, setting.capacity, _loaded(args, setting), usual_room(setting.geometry))
    found = [f for f in findings if f.code not in args.ignore]
    result = {
        "findings": [asdict(f) for f in found],
        "rules": len(rules.rules),
        **views.assumed_json(rules),
    }
    emit(args, result, views.lint_lines(found, rules, grouped=not args.all))
    failing = [f for f in found if f.severity == "error"] if args.errors_only else found
    return 1 if failing else 0


def _compare_with_the_record(rules: RuleSet, setting: Setting) -> bool | None:
    """Whether the rules differ from the record's, with a warning if so. None if it has none."""
    if not (setting.record and setting.record["rules"]):
        return None
    loaded = setting.loaded_rules()
    given = [format_rule(rule, rules.host.machine) for rule in rules.rules]
    if given == loaded:
        return False
    new, gone = len(set(given) - set(loaded)), len(set(loaded) - set(given))
    how = "their order differs"
    if new or gone:
        how = f"{new:,} are new here, and {gone:,} are missing"
    warn(
        f"{setting.record_name} was taken under other rules ({how}), so its rates may not hold."
        " `rules impact` judges new rules on a host"
    )
    return True


def run_cost(args: argparse.Namespace) -> int:
    setting = read_setting(args, args.file)
    if setting.record and not setting.rates:
        warn(f"{args.record} holds no syscall rates; `top -o` records them")
    rules = read_and_warn(args.file, setting.host)
    cost = ListCost(rules.rules, setting.host.machine, setting.rates)
    result = {
        **cost.as_json(),
        "differs_from_record": _compare_with_the_record(rules, setting),
        "capacity": setting.capacity,
        "room": usual_room(setting.geometry),
        **views.assumed_json(rules),
    }
    emit(args, result, views.cost_lines(cost, setting.geometry, rules, args.all))
    return 0
