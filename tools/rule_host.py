"""Working out which host a rule file is meant for: from options, a record, or this host."""

from __future__ import annotations

import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from auditlens.analysis import syscalls
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.geometry import Geometry
from auditlens.analysis.inputs import read_input
from auditlens.analysis.profile.calls import rates_of
from auditlens.analysis.rules.auditctl import NEWEST, Version, version_text
from auditlens.analysis.rules.command import read_command
from auditlens.analysis.rules.cost import Rates
from auditlens.analysis.rules.host import (
    DIRECTORY,
    FILE,
    KindOfPath,
    NameKind,
    PathKind,
    RuleHost,
    guess_kind,
    know_only_root,
)
from auditlens.analysis.rules.ruleset import parse_rules
from auditlens.analysis.rules.text import format_rule
from auditlens.analysis.schema import Record
from auditlens.analysis.skew import record_geometries
from auditlens.host import facts, netlink, userland


@dataclass(frozen=True)
class HostOptions:
    """What the user said about the host. None leaves it to the record, or else to this host."""

    record: str | None = None  # a file
    arch: str | None = None
    auditctl: Version | None = None
    paths: Literal["host", "guess"] | None = None
    root: str | None = None
    directories: Sequence[str] = ()
    keep_going: bool = False
    no_32_bit: bool = False


@dataclass(frozen=True)
class Setting:
    host: RuleHost
    record: Record | None
    record_name: str | None

    @property
    def geometry(self) -> Geometry:
        """Of the host's L1d, or of the usual one where that is unknown."""
        found = record_geometries(self.record) if self.record else [facts.l1d_geometry()]
        return next(iter(found), None) or Geometry()

    @property
    def capacity(self) -> int:
        return self.geometry.capacity()

    @property
    def rates(self) -> Rates | None:
        if self.record and "profile" in self.record:
            return rates_of(self.record["profile"]["syscalls"])
        return None

    def loaded_rules(self) -> list[str]:
        """The record's, or else this kernel's, as `format_rule` prints them."""
        if not self.record:
            return [format_rule(rule, self.host.machine) for rule in netlink.read_rules()]
        if not self.record["rules"]:
            raise AuditlensError(f"{self.record_name} does not hold the loaded rules")
        return self.record["rules"]["loaded"]

    def listed_in(self, path: str) -> list[str]:
        """The same, from saved output of `auditctl -l`."""
        listing = parse_rules(f"-i\n{read_input(path, verbatim=True)}", self.host)
        return [format_rule(rule, self.host.machine) for rule in listing.rules]


def _watched_paths(texts: Sequence[str]) -> list[str]:
    host = RuleHost(auditctl=NEWEST)
    return [path for text in texts if (path := read_command(text, host).watched)]


def _recorded_kinds(record: Record) -> dict[str, PathKind]:
    """A watch that is on the exit list is on a directory, and any other is on a file."""
    if record["entries"] is None:
        return {}
    loaded = record["rules"]["loaded"] if record["rules"] else []
    on_exit_list = [entry["rule"] for entry in record["entries"]]
    return {
        **dict.fromkeys(_watched_paths(loaded), FILE),
        **dict.fromkeys(_watched_paths(on_exit_list), DIRECTORY),
    }


def _kind_of_path(options: HostOptions, record: Record | None, root: str | None) -> KindOfPath:
    known = _recorded_kinds(record) if record else {}
    for path in options.directories:
        known[path.rstrip("/") or "/"] = DIRECTORY

    def kind(path: str, used_as_directory: bool) -> PathKind | None:
        if path in known:
            return known[path]
        if root:
            return userland.kind_under(root, path, used_as_directory)
        return guess_kind(
            path, used_as_directory or userland.kind_under("/", path, False) == DIRECTORY
        )

    return kind


def _number(users_are_here: bool, kind: NameKind, name: str) -> int | None:
    if users_are_here or kind == "msgtype":
        return userland.number_of(kind, name)
    return know_only_root(kind, name)


def _machine(options: HostOptions, record: Record | None) -> str:
    machine = options.arch or (record["kernel"]["arch"] if record else platform.machine())
    if machine not in syscalls.COMPAT_ABI:
        raise AuditlensError(f"the {machine} architecture is not supported", "give --arch")
    return machine


def _about_auditctl(options: HostOptions, version: Version | None) -> str:
    if not version:
        return (
            "The version of auditctl is unknown (--auditctl), so lines that depend on it are "
            "left alone."
        )
    if options.auditctl:
        source = "as given"
    else:
        source = "as in the record" if options.record else "as on this host"
    return f"auditctl is {version_text(version)}, {source}."


def _about_paths(options: HostOptions, is_this_host: bool) -> str:
    if options.root:
        return f"Paths are as under {options.root}."
    if is_this_host:
        return "Paths are as on this host."
    by_record = "the record says so, or if " if options.record else ""
    return (
        f"Every path and user is taken to exist (--paths). A path is a directory if {by_record}it"
        " is one on this host, ends in / or .d, or has others under it (--directory)."
    )


def resolve(options: HostOptions) -> Setting:
    record = None
    if options.record:
        from auditlens.analysis.records import read_record  # the rest needs no library

        record = read_record(options.record)
    if options.root and not userland.kind_under(options.root, "/", False):
        raise AuditlensError(f"{options.root} is not a folder")

    installed = record.get("auditctl") if record else userland.auditctl_version()
    version = options.auditctl
    if installed and not version:
        version = tuple(map(int, re.findall(r"[0-9]{1,3}", installed)))
    is_this_host = options.paths == "host" if options.paths else bool(installed and not record)
    users_are_here = is_this_host and not options.root

    assumptions = [_about_auditctl(options, version), _about_paths(options, is_this_host)]
    if options.no_32_bit:
        assumptions.append("The kernel runs no 32-bit programs.")
    if options.keep_going:
        assumptions.append("Loading goes on after a failed line.")
    host = RuleHost(
        machine=_machine(options, record),
        auditctl=version,
        compat=not options.no_32_bit,
        keep_going=options.keep_going,
        kind=_kind_of_path(options, record, options.root or ("/" if is_this_host else None)),
        number=partial(_number, users_are_here),
        names_exist=not users_are_here,
        assumptions=tuple(assumptions),
    )
    return Setting(host, record, options.record)
