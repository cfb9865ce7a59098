"""A kind of event: all those of a log that are alike in what a breakdown or a rule looks at."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple

from auditlens.analysis import syscalls
from auditlens.analysis.rules.event import Event
from auditlens.analysis.rules.match import holds
from auditlens.analysis.rules.model import KEY_SEPARATOR, UNSET, Field, Rule

OTHERS = "\\*"  # in place of a text, where the scanner merged rare kinds to bound its memory
_ESCAPED_SEPARATOR = "\\x01"  # the scanner writes control characters so


class Relation(str, Enum):
    """Between an event and its kind's path. tools/log/place.h has the same letters."""

    NO_FILE = "-"
    AT = "a"
    CHANGES = "c"  # the call created or deleted this file
    CHANGES_FOLDER = "d"
    MISSES = "m"  # there was no such file
    UNDER = "u"  # the file is somewhere under this folder; under / if the log does not say
    CHANGES_FOLDER_UNDER = "v"
    MISSES_UNDER = "w"

    @property
    def is_exact(self) -> bool:
        return self not in _INEXACT


_INEXACT = (Relation.UNDER, Relation.CHANGES_FOLDER_UNDER, Relation.MISSES_UNDER)
_NOT_FOUND = (Relation.NO_FILE, Relation.MISSES, Relation.MISSES_UNDER)


def is_within(path: str, folder: str) -> bool:
    folder = folder.rstrip("/")
    return path == folder or path.startswith(f"{folder}/")


def prefixes_of(path: str) -> Iterator[str]:
    """For /a/b, those are /a and /a/b."""
    end = 0
    while (end := path.find("/", end + 1)) > 0:
        yield path[:end]
    if path:
        yield path


def keys_in(text: str) -> list[str]:
    return text.split(_ESCAPED_SEPARATOR) if text else []


def call_name(arch: int | None, number: int | None) -> str | None:
    if arch is None or number is None:
        return None
    abi = syscalls.ABI_NAMES.get(arch)
    return syscalls.name_of(number, abi) if abi else str(number)


class Kind(NamedTuple):
    """An empty text, or None, says that the records have no such field."""

    events: int
    bytes: int
    call_bytes: int  # in the records that describe the syscall, which a `never` rule drops
    type: str = "SYSCALL"  # if a rule logged the event, or else the record that raised it
    key: str = ""
    arch: int | None = None
    syscall: int | None = None
    success: int | None = None
    exe: str = ""
    auid: int | None = None
    uid: int | None = None
    euid: int | None = None
    relation: Relation = Relation.NO_FILE
    path: str = ""  # the root is empty
    pid: int | None = None  # of one of the events
    login_name: str = ""  # as an ENRICHED log has them
    user_name: str = ""

    @property
    def keys(self) -> list[str]:
        return keys_in(self.key)

    @property
    def rule_key(self) -> str:
        """As the kernel holds it."""
        return KEY_SEPARATOR.join(self.keys)

    @property
    def call(self) -> str | None:
        return call_name(self.arch, self.syscall)

    @property
    def is_exact(self) -> bool:
        return self.relation.is_exact

    @property
    def found_its_file(self) -> bool:
        """The kernel matches a watch against the files that a call found, not against names."""
        return self.relation not in _NOT_FOUND

    @property
    def event(self) -> Event:
        """What rules can test, other than the file."""
        event = Event()
        if self.exe and self.exe != OTHERS:
            event["exe"] = self.exe
        for name in ("arch", "success", "auid", "uid", "euid"):
            if (value := getattr(self, name)) is not None:
                event[name] = value
        if self.auid is not None:
            event["loginuid_set"] = int(self.auid != UNSET)
        return event

    def is_on(self, field: Field) -> bool | None:
        """Does a `path` or `dir` field hold? None where the file's place is not known that well."""
        wanted = str(field.value).rstrip("/")
        if not self.found_its_file:
            return False
        if field.name == "dir" and is_within(self.path, wanted):
            return True
        if self.is_exact:
            return self.path == wanted
        return None if is_within(wanted, self.path) else False


def total_bytes(kinds: Iterable[Kind]) -> int:
    return sum(kind.bytes for kind in kinds)


def machine_of(kinds: Iterable[Kind]) -> str:
    """The one on which most was logged."""
    machines = {
        abi: machine for machine, compat in syscalls.COMPAT_ABI.items() for abi in (machine, compat)
    }
    logged = Counter[str]()
    for kind in kinds:
        if abi := syscalls.ABI_NAMES.get(kind.arch or 0):
            logged[machines[abi]] += kind.bytes
    return max(logged, key=logged.__getitem__, default="x86_64")


def folders_in(kinds: Iterable[Kind]) -> set[str]:
    """The paths that have something under them."""
    inside = (kind.path if kind.is_exact else f"{kind.path}/" for kind in kinds)
    return {folder for path in inside for folder in prefixes_of(path.rpartition("/")[0])}


def rule_matches(rule: Rule, kind: Kind, msgtype: int | None = None) -> bool | None:
    """As `match.matches`, for a rule of the exit list, or of the exclude list with `msgtype`."""
    if rule.list == "exit" and (kind.syscall is None or not rule.covers(kind.syscall)):
        return False
    event, result = kind.event, True
    if msgtype is not None:
        event["msgtype"] = msgtype
    for field in rule.fields:
        found = kind.is_on(field) if field.name in ("path", "dir") else holds(field, event)
        if found is False:
            return False
        result &= found is True
    return result or None
