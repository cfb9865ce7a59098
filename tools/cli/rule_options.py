"""For the `rules` commands: which host a file is meant for, from options, a record or this host."""

from __future__ import annotations

import argparse
import platform
import re
from dataclasses import dataclass
from functools import partial

from auditlens.analysis import syscalls
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.rules.auditctl import Version, version_text
from auditlens.analysis.rules.cost import Rates, rates_of
from auditlens.analysis.rules.host import (
    DIRECTORY,
    FILE,
    KindOfPath,
    RuleHost,
    guess_kind,
    know_only_root,
)
from auditlens.analysis.rules.ruleset import RuleSet, read_rules
from auditlens.analysis.schema import Record
from auditlens.analysis.skew import Geometry, record_geometries
from auditlens.cli.common import warn
from auditlens.host import facts, userland

_ENTRY_ALIGNMENT = 512


@dataclass(frozen=True)
class Setting:
    host: RuleHost
    record: Record | None

    @property
    def capacity(self) -> int:
        found = record_geometries(self.record) if self.record else [facts.l1d_geometry()]
        cache = next(iter(found), None) or Geometry()
        return max(cache.sets * cache.line // _ENTRY_ALIGNMENT, 1) * cache.ways

    @property
    def rates(self) -> Rates | None:
        profile = self.record and self.record.get("profile")
        return rates_of(profile["syscalls"]) if profile else None

    def read(self, path: str) -> RuleSet:
        """Anything but `lint` needs at least one rule to work on."""
        rules = read_rules(path, self.host)
        if (invalid := [n for n in rules.lines if n.command.verb == "invalid"]) and not any(
            n.command.rule for n in rules.lines
        ):
            raise AuditlensError(
                f"{rules.name} has no rule that auditctl would read; {invalid[0].place}: "
                f"{invalid[0].complaint}"
            )
        if rules.crlf:
            warn(
                f"{rules.name} has CR or CR LF line ends, which `auditctl -R` misreads; they are "
                "taken as LF"
            )
        if not rules.lines:
            warn(f"{rules.name} has no rules")
        if rules.stop:
            warn(
                f"loading stops at {rules.stop.place} ({rules.stop.complaint}), so the "
                f"{len(rules.unread)} lines after it have no effect; see `rules lint`, "
                "--keep-going and --paths"
            )
        return rules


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


def _recorded_kinds(record: Record) -> dict[str, str]:
    """A watch that is on the exit list is on a directory."""
    kinds = {}
    loaded = record["rules"]["loaded"] if record["rules"] and record["entries"] is not None else []
    for kind, texts in (
        (FILE, loaded),
        (DIRECTORY, [entry["rule"] for entry in record["entries"] or []]),
    ):
        kinds.update({text.split()[1]: kind for text in texts if re.match(r"-w \S", text)})
    return kinds


def _kind(args: argparse.Namespace, record: Record | None, root: str | None) -> KindOfPath:
    known = _recorded_kinds(record) if record else {}
    known.update({path.rstrip("/") or "/": DIRECTORY for path in args.directory})

    def kind(path: str, used_as_directory: bool) -> str | None:
        if path in known:
            return known[path]
        if root:
            return userland.kind_under(root, path, used_as_directory)
        return guess_kind(
            path, used_as_directory or userland.kind_under("/", path, False) == DIRECTORY
        )

    return kind


def _number(users_here: bool, kind: str, name: str) -> int | None:
    return (
        userland.number_of(kind, name)
        if users_here or kind == "msgtype"
        else know_only_root(kind, name)
    )


def read_setting(args: argparse.Namespace) -> Setting:
    record = None
    if args.record:
        from auditlens.analysis.records import read_record

        record = read_record(args.record)
    if args.root and not userland.kind_under(args.root, "/", False):
        raise AuditlensError(f"{args.root} is not a folder")
    installed = record.get("auditctl") if record else userland.auditctl_version()
    version = args.auditctl or (
        tuple(map(int, re.findall(r"[0-9]{1,3}", installed))) if installed else None
    )
    here = args.paths == "host" or bool(not args.paths and installed and not record)
    machine = args.arch or (record["kernel"]["arch"] if record else platform.machine())
    if machine not in syscalls.COMPAT_ABI:
        raise AuditlensError(f"the {machine} architecture is not supported", "give --arch")
    root = args.root or ("/" if here else None)
    source = "as given" if args.auditctl else "as in the record" if record else "as on this host"
    assumptions = (
        f"auditctl is {version_text(version)}, {source}."
        if version
        else (
            "The version of auditctl is unknown (--auditctl), so lines that depend on it are "
            "left alone."
        ),
        f"Paths are as {f'under {root}' if args.root else 'on this host'}."
        if root
        else (
            "Every path and user is taken to exist (--paths). A path is a directory if "
            f"{'the record says so, or if ' * bool(record)}it is one on this host, ends in / or "
            ".d, or has others under it (--directory)."
        ),
        *["The kernel runs no 32-bit programs."] * args.no_32_bit,
        *["Loading goes on after a failed line."] * args.keep_going,
    )
    users_here = here and not args.root
    host = RuleHost(
        machine,
        version,
        not args.no_32_bit,
        args.keep_going,
        _kind(args, record, root),
        partial(_number, users_here),
        not users_here,
        assumptions,
    )
    return Setting(host, record)
