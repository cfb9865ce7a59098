"""Working out which host a rule file is meant for: from options, a record, or this host."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Literal

from auditlens.analysis import syscalls
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.geometry import Geometry
from auditlens.analysis.profile.calls import rates_of
from auditlens.analysis.profile_schema import Profile
from auditlens.analysis.rules.auditctl import NEWEST, OLDEST, Version, version_text
from auditlens.analysis.rules.command import read_command
from auditlens.analysis.rules.cost import Rates
from auditlens.analysis.rules.host import (
    DIRECTORY,
    FILE,
    Awk,
    NameKind,
    PathFacts,
    PathKind,
    RuleHost,
    know_only_root,
)
from auditlens.analysis.rules.ruleset import read_rules
from auditlens.analysis.rules.text import format_rule
from auditlens.analysis.schema import Record
from auditlens.analysis.skew import record_geometries
from auditlens.host import facts, netlink, userland
from auditlens.host.sosreport import Sosreport, read_sosreport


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
    files: Sequence[str] = ()
    ids: Mapping[tuple[NameKind, str], int] = field(default_factory=dict)
    awk: Awk | None = None
    rules: str | None = None  # where they are; a sosreport also describes its host


@dataclass(frozen=True)
class Setting:
    host: RuleHost
    record: Record | None
    record_name: str | None
    sosreport: Sosreport | None = None

    @property
    def geometry(self) -> Geometry:
        """Of the host's L1d, or of the usual one where that is unknown."""
        found = record_geometries(self.record) if self.record else [facts.l1d_geometry()]
        return next(iter(found), None) or Geometry()

    @property
    def capacity(self) -> int:
        return self.geometry.capacity()

    @property
    def profile(self) -> Profile | None:
        return self.record.get("profile") if self.record else None

    @property
    def rates(self) -> Rates | None:
        return rates_of(self.profile["syscalls"]) if self.profile else None

    def loaded_rules(self) -> list[str]:
        """The record's, or else this kernel's, as `format_rule` prints them."""
        if not self.record:
            return [format_rule(rule, self.host.machine) for rule in netlink.read_rules()]
        if not self.record["rules"]:
            raise AuditlensError(f"{self.record_name} does not hold the loaded rules")
        return self.record["rules"]["loaded"]

    def listed_in(self, path: str) -> list[str]:
        """The same, from saved output of `auditctl -l`."""
        listing = read_rules(path, replace(self.host, keep_going=True))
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


def _look_up(
    options: HostOptions, record: Record | None, root: str | None
) -> Callable[[str], PathFacts | None]:
    recorded = _recorded_kinds(record) if record else {}
    given = {
        **{path.rstrip("/"): PathFacts(FILE, is_link=False) for path in options.files},
        **{path.rstrip("/"): PathFacts(DIRECTORY, is_link=False) for path in options.directories},
    }

    def look_up(path: str) -> PathFacts | None:
        if path in given:
            return given[path]
        if root:
            return userland.facts_under(root, path)
        if any(other.startswith(f"{path}/") for other in given):
            return PathFacts(DIRECTORY)
        if path in recorded:
            return PathFacts(recorded[path])
        here = userland.facts_under("/", path)
        return PathFacts(here.kind) if here and here.kind else None

    return cache(look_up)


def _number(options: HostOptions, users_are_here: bool, kind: NameKind, name: str) -> int | None:
    if (kind, name) in options.ids:
        return options.ids[kind, name]
    if users_are_here:
        return userland.number_of(kind, name)
    listed = userland.ids_under(options.root, kind) if options.root else {}
    return listed.get(name, know_only_root(kind, name))


def _machine(options: HostOptions, described: str | None) -> str:
    machine = options.arch or described or platform.machine()
    if machine not in syscalls.COMPAT_ABI:
        raise AuditlensError(f"the {machine} architecture is not supported", "give --arch")
    return machine


def _about_auditctl(options: HostOptions, version: Version | None, found_in: str) -> str:
    if not version:
        span = f"{version_text(OLDEST)} to {version_text(NEWEST)}"
        return f"auditctl is any release from {span} (--auditctl)."
    return f"auditctl is {version_text(version)}, as {'given' if options.auditctl else found_in}."


def _about_paths(options: HostOptions, is_this_host: bool) -> str:
    if options.root:
        return f"Paths are as under {options.root}, and a user that is not listed there may exist."
    if is_this_host:
        return "Paths and users are as on this host."
    by_record = "the record says so, or else if " if options.record else ""
    return (
        "Every path and user is taken to exist (--paths). A"
        f" path is a directory if {by_record}it is one on this host, ends in / or .d, or has others"
        " under it (--directory), and a file if it is one on this host (--file)."
    )


def _about_the_rest(options: HostOptions, awk: Awk | None) -> Iterator[str]:
    if options.awk or awk == "mawk":
        yield f"augenrules runs {awk}."
    if options.no_32_bit:
        yield "The kernel runs no 32-bit programs."
    if options.keep_going:
        yield "Loading goes on after a failed line."


def resolve(options: HostOptions) -> Setting:
    if options.root and not os.path.isdir(options.root):
        raise AuditlensError(f"{options.root} is not a folder")
    record, report = None, read_sosreport(options.rules) if options.rules else None
    if options.record:
        from auditlens.analysis.records import read_record  # the rest needs no library

        record = read_record(options.record)
        arch: str | None
        arch, installed, found_in = (
            record["kernel"]["arch"],
            record.get("auditctl"),
            "in the record",
        )
    elif report:
        arch, installed, found_in = report.arch, report.auditctl, "in the sosreport"
    else:
        arch, installed, found_in = None, userland.auditctl_version(), "on this host"

    version = options.auditctl
    if installed and not version:
        version = tuple(map(int, re.findall(r"[0-9]{1,3}", installed)))
    is_this_host = bool(installed and not record and not report)
    if options.paths:
        is_this_host = options.paths == "host"
    root = options.root or ("/" if is_this_host else None)
    users_are_here = is_this_host and not options.root
    awk = options.awk or (userland.awk_under(root) if root else None)
    host = RuleHost(
        machine=_machine(options, arch),
        auditctl=version,
        awk=awk,
        compat=not options.no_32_bit,
        keep_going=options.keep_going,
        root=options.root,
        look_up=_look_up(options, record, root),
        number=partial(_number, options, users_are_here),
        names_exist=not users_are_here,
        assumptions=(
            _about_auditctl(options, version, found_in),
            _about_paths(options, is_this_host),
            *_about_the_rest(options, awk),
        ),
    )
    return Setting(host, record, options.record, report)
