"""The host that a rule file is meant for: all that the file's meaning depends on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Optional

from auditlens.analysis.rules.auditctl import Version

DIRECTORY, FILE = "directory", "file"
# DIRECTORY, FILE or None, from a path and whether the rules use it as a directory.
KindOfPath = Callable[[str, bool], Optional[str]]


def guess_kind(path: str, used_as_directory: bool) -> str | None:
    return DIRECTORY if used_as_directory or path.endswith(".d") else FILE


def know_only_root(kind: str, name: str) -> int | None:
    return 0 if name == "root" and kind != "msgtype" else None


@dataclass(frozen=True)
class RuleHost:
    machine: str = "x86_64"
    auditctl: Version | None = None  # None: unknown
    compat: bool = True  # can it run 32-bit programs?
    keep_going: bool = False  # is the file loaded as with `auditctl -i`?
    kind: KindOfPath = guess_kind
    # The number of a "user", a "group" or a "msgtype".
    number: Callable[[str, str], int | None] = know_only_root
    names_exist: bool = True  # is a name that `number` lacks taken to exist there?
    assumptions: tuple[str, ...] = ()  # where all this came from, in sentences
