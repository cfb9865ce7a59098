"""The host that a rule file is meant for: all that the file's meaning depends on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Optional

from auditlens.analysis.rules.auditctl import Version

PathKind = Literal["directory", "file"]
DIRECTORY: PathKind = "directory"
FILE: PathKind = "file"
NameKind = Literal["user", "group", "msgtype"]
# From a path, and whether the rules use it as a directory. None says that it does not exist.
KindOfPath = Callable[[str, bool], Optional[PathKind]]


def guess_kind(path: str, used_as_directory: bool) -> PathKind | None:
    return DIRECTORY if used_as_directory or path.endswith(".d") else FILE


def know_only_root(kind: NameKind, name: str) -> int | None:
    return 0 if name == "root" and kind != "msgtype" else None


@dataclass(frozen=True)
class RuleHost:
    machine: str = "x86_64"
    auditctl: Version | None = None  # None: unknown
    compat: bool = True  # can it run 32-bit programs?
    keep_going: bool = False  # is the file loaded as with `auditctl -i`?
    kind: KindOfPath = guess_kind
    number: Callable[[NameKind, str], int | None] = know_only_root
    names_exist: bool = True  # is a name that `number` lacks taken to exist there?
    assumptions: tuple[str, ...] = ()  # where all this came from, in sentences
