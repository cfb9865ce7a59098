"""The options by which the `rules` commands learn which host a file is meant for."""

from __future__ import annotations

import argparse
import re

from auditlens.analysis import syscalls
from auditlens.analysis.rules.auditctl import Version
from auditlens.rule_host import HostOptions, Setting, resolve


def _version(text: str) -> Version:
    if not re.fullmatch(r"\d{1,3}(\.\d{1,3}){0,3}", text):
        raise argparse.ArgumentTypeError("must be a version, such as 3.0.9")
    return tuple(map(int, text.split(".")))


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
    add("--root", metavar="DIR", help="look up paths under this folder, such as a mounted image")
    add(
        "--directory",
        action="append",
        default=[],
        metavar="PATH",
        help="this path is a directory there; may repeat",
    )
    add("--keep-going", action="store_true", help="the rules load as with `auditctl -i`")
    add("--no-32-bit", action="store_true", help="the kernel cannot run 32-bit programs")


def read_setting(args: argparse.Namespace) -> Setting:
    options = HostOptions(
        record=args.record,
        arch=args.arch,
        auditctl=args.auditctl,
        paths=args.paths,
        root=args.root,
        directories=args.directory,
        keep_going=args.keep_going,
        no_32_bit=args.no_32_bit,
    )
    return resolve(options)
