from __future__ import annotations

import argparse

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.rules.drop_in import is_drop_in, with_drop_in, without_drop_in
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.ruleset import RuleSet, load
from auditlens.analysis.rules.verify import verify
from auditlens.cli.common import emit, say
from auditlens.cli.lab import add_kernel, add_timeout
from auditlens.cli.rule_options import FILE_HELP, read_and_warn, read_setting, show_progress
from auditlens.host.sosreport import read_sosreport
from auditlens.lab.guest import Guest
from auditlens.lab.image import USERLANDS
from auditlens.lab.trial.run import machine_for, try_both
from auditlens.report.verification import verification_json, verification_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("old", metavar="OLD", help=FILE_HELP)
    add("new", metavar="NEW", help="the same; a file from `optimize --drop-in` is added to OLD")
    add(
        "--strict",
        action="store_true",
        help="exit with 1 also if a set gives up records that accompany the kernel's own events",
    )
    add(
        "--as-loaded",
        action="store_true",
        help="a line that fails here fails on that host too, so do not try it both ways",
    )
    add("--ignore-settings", action="store_true", help="leave out -e, -f, -b, -r and their like")
    add("--lab", action="store_true", help="also try both on a real kernel, under QEMU")
    add_kernel(parser)
    add(
        "--userland",
        choices=USERLANDS,
        help="default: the one whose auditctl is most like the host's",
    )
    add_timeout(parser)


def _sides(old: RuleSet, new: RuleSet) -> tuple[RuleSet, RuleSet]:
    if len(new.source.parts) != 1 or not is_drop_in((added := new.source.parts[0]).text):
        return old, new
    say(f"{new.name} is a drop-in, so {old.name} is compared with itself and that, in one rules.d")
    folder = old.source.in_a_folder()
    both = with_drop_in(without_drop_in(folder), added._replace(name="drop-in"))
    return load(folder, old.host), load(both, old.host)


def _host(args: argparse.Namespace) -> RuleHost:
    """Either side may be a sosreport, which describes its host."""
    sides = args.old, args.new
    reports = [side for side in sides if read_sosreport(side)]
    first, *others = (read_setting(args, side).host for side in reports or [args.old])
    if any((other.machine, other.auditctl) != (first.machine, first.auditctl) for other in others):
        raise AuditlensError(
            "the two sosreports are of hosts that differ in architecture or in auditctl",
            "say with --arch and --auditctl on which host to compare their rules",
        )
    return first


def run(args: argparse.Namespace) -> int:
    host = _host(args)
    old = read_and_warn(args.old, host)
    old, new = _sides(old, read_and_warn(args.new, old.host))  # OLD shows what is a directory
    check = verify(old, new, args.as_loaded, args.ignore_settings, show_progress)
    if args.lab:
        machine = machine_for(old, args.kernel, args.userland)
        say(f"trying both on Linux {args.kernel}; this takes a few minutes")
        with Guest(machine, args.timeout) as guest:
            check.lab = try_both(guest, old, new, check)
    emit(args, verification_json(check, host), verification_lines(check, host))
    return 0 if check.verdict == "equivalent" and not (args.strict and check.given_up) else 1
