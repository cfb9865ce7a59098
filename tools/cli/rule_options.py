"""What the `rules` commands share: the options on which host a file is for, and reading it."""

from __future__ import annotations

import argparse
import re
from typing import get_args

from auditlens.analysis import syscalls
from auditlens.analysis.rules.auditctl import Version
from auditlens.analysis.rules.host import Awk, NameKind, RuleHost
from auditlens.analysis.rules.ruleset import RuleSet, read_rules
from auditlens.cli.common import say, warn
from auditlens.report.rules import reading_warnings
from auditlens.rule_host import HostOptions, Setting, resolve

FILE_HELP = "a rule file, a rules.d folder, a listing, YAML, an unpacked sosreport, or - for stdin"


def _version(text: str) -> Version:
    if not re.fullmatch(r"\d{1,3}(\.\d{1,3}){0,3}", text):
        raise argparse.ArgumentTypeError("must be a version, such as 3.0.9")
    return tuple(map(int, text.split(".")))


def _name_and_id(text: str) -> tuple[str, int]:
    if not (found := re.fullmatch(r"([^=]+)=([0-9]{1,10})", text)) or int(found[2]) >> 32:
        raise argparse.ArgumentTypeError("must be a name and its id, such as chrony=123")
    return found[1], int(found[2])


def add_host_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the host that will load the rules").add_argument
    add(
        "--record",
        "--profile",
        metavar="FILE",
        help="a record of that host; one from `top -o` also weights the syscalls",
    )
    add("--arch", choices=tuple(syscalls.COMPAT_ABI), help="default: the record's, or this host's")
    add(
        "--auditctl", type=_version, metavar="VERSION", help="default: the record's, or this host's"
    )
    add(
        "--paths",
        choices=("host", "guess"),
        help=(
            "look up paths and users here, or take them all to exist (default: host, if auditctl "
            "is installed and there is no record)"
        ),
    )
    add("--root", metavar="DIR", help="look up paths and users under this folder, such as an image")
    for kind in ("directory", "file"):
        add(
            f"--{kind}",
            dest=f"{kind}_paths",
            action="append",
            default=[],
            metavar="PATH",
            help=f"this path is a {kind} there, and not a link to one; may repeat",
        )
    for kind in get_args(NameKind):
        add(
            f"--{kind}",
            action="append",
            default=[],
            type=_name_and_id,
            metavar="NAME=ID",
            help=f"this {kind} has this id there; may repeat",
        )
    add("--awk", choices=get_args(Awk), help="the awk that augenrules runs (default: as for paths)")
    add("--keep-going", action="store_true", help="the rules load as with `auditctl -i`")
    add("--no-32-bit", action="store_true", help="the kernel cannot run 32-bit programs")


def read_setting(args: argparse.Namespace, rules: str) -> Setting:
    options = HostOptions(
        record=args.record,
        arch=args.arch,
        auditctl=args.auditctl,
        paths=args.paths,
        root=args.root,
        directories=args.directory_paths,
        files=args.file_paths,
        ids={(kind, name): n for kind in get_args(NameKind) for name, n in getattr(args, kind)},
        awk=args.awk,
        rules=rules,
        keep_going=args.keep_going,
        no_32_bit=args.no_32_bit,
    )
    return resolve(options)


def read_and_warn(path: str, host: RuleHost) -> RuleSet:
    rules = read_rules(path, host)
    rules.require_a_rule()
    for warning in reading_warnings(rules):
        warn(warning)
    return rules


def show_progress(share: float) -> None:
    say(f"still comparing: {share:.0%} of the limit on work is used")
