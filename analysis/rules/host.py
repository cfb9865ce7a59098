"""The host that a rule file is meant for: all that the file's meaning depends on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from auditlens.analysis.rules.auditctl import Version

PathKind = Literal["directory", "file"]
DIRECTORY: PathKind = "directory"
FILE: PathKind = "file"
NameKind = Literal["user", "group"]
Awk = Literal["gawk", "mawk"]  # the one that augenrules runs; busybox's acts as gawk

# These are directories, and not links to one, on every host.
ALWAYS_THERE = frozenset(
    ("/", "/dev", "/etc", "/usr", "/usr/bin", "/usr/lib", "/var", "/var/lib", "/var/log")
)


class PathFacts(NamedTuple):
    kind: PathKind | None  # of what a link leads to; None if there is no such thing
    is_link: bool | None = None  # None: unknown


class Need(NamedTuple):
    """Something without which a line fails to load, or a circumstance in which it does."""

    kind: Literal["directory", "user", "group", "circumstance"]
    name: str


def know_no_path(path: str) -> PathFacts | None:
    return None


def know_only_root(kind: NameKind, name: str) -> int | None:
    return 0 if name == "root" else None


@dataclass(frozen=True)
class RuleHost:
    machine: str = "x86_64"
    auditctl: Version | None = None  # None: unknown
    awk: Awk | None = None  # None: unknown
    compat: bool = True  # can it run 32-bit programs?
    keep_going: bool = False  # is the file loaded as with `auditctl -i`?
    root: str | None = None  # a copy of its file system
    look_up: Callable[[str], PathFacts | None] = know_no_path  # None: unknown
    directories: frozenset[str] = frozenset()  # what the rules' own spelling shows to be one
    guesses_by_name: bool = False  # is a watch a directory if its name looks like one?
    number: Callable[[NameKind, str], int | None] = know_only_root
    names_exist: bool = True  # is a name that `number` lacks taken to exist there?
    assumptions: tuple[str, ...] = ()  # where all this came from, in sentences

    def facts(self, path: str) -> PathFacts | None:
        if path in ALWAYS_THERE:
            return PathFacts(DIRECTORY, is_link=False)
        return self.look_up(path)

    def is_link(self, path: str) -> bool | None:
        facts = self.facts(path)
        return facts.is_link if facts else None

    def any_of_the_fleet(self) -> RuleHost:
        """A host with the same kernel, of whose auditctl, paths and users nothing is known."""
        return RuleHost(self.machine, None, self.awk, self.compat, self.keep_going)
