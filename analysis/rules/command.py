"""One line of a rule file, as a given auditctl reads it."""

from __future__ import annotations

import getopt
import posixpath
import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from auditlens.analysis import syscalls
from auditlens.analysis.rules import auditctl, values
from auditlens.analysis.rules.host import DIRECTORY, NameKind, RuleHost
from auditlens.analysis.rules.model import (
    ALL_SYSCALLS,
    KEY_SEPARATOR,
    LISTS,
    Field,
    Rule,
)
from auditlens.analysis.rules.values import Rejected
from auditlens.analysis.terms import RuleAction

_SHORT = "icslDvtC:e:f:r:b:a:A:d:S:F:m:w:W:k:p:q:"
_LONG = [
    "loginuid-immutable",
    "backlog_wait_time=",
    "reset-lost",
    "reset_backlog_wait_time_actual",
    "signal=",
]
_SETTINGS = {
    "-e": "[012]",
    "-f": "[012]",
    **dict.fromkeys(("-b", "-r", "--backlog_wait_time"), "[0-9].*"),
}
Verb = Literal["control", "add", "prepend", "delete", "clear", "invalid"]
ErrorCode = Literal[
    "syntax",
    "missing-path",
    "unknown-name",
    "duplicate",
    "locked",
    "nothing-to-delete",
    "line-ends",
]
_VERBS: dict[str, Verb] = {
    "-a": "add",
    "-w": "add",
    "-A": "prepend",
    "-d": "delete",
    "-W": "delete",
}
_MOST_FIELDS = 63
_ONCE = {"path": "file", "dir": "file", "inode": "file", "exe": "exe"}  # one of each to a rule
_OLD_EXCLUDE_FIELDS = re.compile(r"pid|uid|gid|auid|msgtype|subj_\w+|exe|key")


class Problem(NamedTuple):
    """Why a line fails."""

    code: ErrorCode
    sentence: str


@dataclass
class Command:
    verb: Verb = "control"
    rule: Rule | None = None
    keys: list[str] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)  # by option, such as "-e"
    spelling: dict[Field, str] = field(default_factory=dict)  # each field's option, as written
    id_names: dict[Field, str] = field(default_factory=dict)  # users and groups given by name
    watched: str | None = None  # the path after -w or -W
    problem: Problem | None = None
    doubt: str | None = None  # why this reading may be wrong


def escape(text: str) -> str:
    return text.replace("\\", "\\\\").replace(" ", "\\ ")


def _words(text: str) -> list[str]:
    found = re.findall(r"(?:\\[ \\]|[^ ])+", text)
    return [re.sub(r"\\([ \\])", r"\1", word) for word in found] if "\\" in text else found


class _Reader:
    """Options take effect from left to right, and some depend on those before them."""

    def __init__(self, host: RuleHost, version: auditctl.Version) -> None:
        self.host, self.version = host, version
        self.command = Command()
        self.list = ""
        self.action: RuleAction = "always"
        self.mask = 0
        self.fields: list[Field] = []
        self.abi: str | None = None

    def _missing(self, code: ErrorCode, sentence: str) -> None:
        """The line is sound, but this host lacks something, so the reading goes on."""
        self.command.problem = self.command.problem or Problem(code, sentence)

    def _lookup(self, kind: NameKind, name: str) -> int:
        if (number := self.host.number(kind, name)) is not None:
            return number
        if self.host.names_exist:
            self.command.doubt = f"the number of the {kind} {name} is not known here"
        else:
            self._missing("unknown-name", f"there is no {kind} {name!r}")
        return values.stand_in(name)

    def _start(self, option: str, list_name: str, action: RuleAction) -> None:
        if self.list:
            raise Rejected("a line takes only one of -a, -A, -d, -w and -W")
        self.list, self.action, self.command.verb = list_name, action, _VERBS[option]
        if option == "-A" and auditctl.prepend_deletes(self.version):
            self.command.verb = "delete"

    def _rule(self, option: str, text: str) -> None:
        first, _, second = text.partition(",")
        action, name = (first, second) if first in ("always", "never") else (second, first)
        name = name.lower() if self.version >= (3, 1) else name
        if action not in ("always", "never") or name not in LISTS.values():
            raise Rejected(
                f"{option} takes an action and a list, such as always,exit, not {text!r}"
            )
        if name == "io_uring" and self.version < (3, 1):
            raise Rejected("the io_uring list needs auditctl 3.1")
        self._start(option, name, "always" if action == "always" else "never")

    def _watch(self, option: str, text: str) -> None:
        self._start(option, "exit", "always")
        path = (text.rstrip("/") or "/") if len(text) > 2 else text
        kind = "dir" if self.host.kind(path, text.endswith("/")) == DIRECTORY else "path"
        if not path.startswith("/") or (kind == "path" and path.endswith("/")):
            raise Rejected(f"{text!r} is not an absolute path")
        self.command.watched = path
        self.mask = ALL_SYSCALLS
        self.fields = [Field(kind, "=", path), Field("perm", "=", values.permissions("rwxa"))]

    def _syscalls(self, text: str) -> None:
        if self.list not in ("", "exit"):
            raise Rejected(f"the {self.list} list does not take -S")
        self.abi = self.abi or self.host.machine
        table = auditctl.syscall_numbers(self.abi, self.version)
        for name in filter(None, text.split(",")):
            if name == "all":
                self.mask |= ALL_SYSCALLS
                continue
            number = table.get(name.lower(), values.integer(name))
            if number is None or number >= 2048:
                raise Rejected(
                    f"auditctl {auditctl.version_text(self.version)} knows no {self.abi} "
                    f"syscall {name!r}"
                )
            self.mask |= (1 << number) & ALL_SYSCALLS

    def _field(self, option: str, text: str) -> None:
        if not self.list:
            raise Rejected(f"{option} must come after -a or -w")
        if option == "-C":
            new = values.parse_comparison(text, self.list)
        else:
            new = values.parse_field(text, self.list, self.host.machine, self._lookup)
        if (
            self.list == "exclude"
            and self.version < (3, 1)
            and not _OLD_EXCLUDE_FIELDS.fullmatch(new.name)
        ):
            raise Rejected(f"the exclude list does not take {new.name}")
        if new.name in _ONCE and _ONCE[new.name] in (_ONCE.get(f.name) for f in self.fields):
            raise Rejected("a rule takes one exe, and one of path, dir and inode")
        if len(self.fields) >= _MOST_FIELDS:
            raise Rejected(f"a rule takes {_MOST_FIELDS} fields at most")
        if new.name == "arch":
            if self.mask:
                raise Rejected("-F arch must come before -S, and cannot go with -w")
            self.abi = syscalls.ABI_NAMES[int(new.value)]
        elif new.name == "perm" and self.abi:
            self._widen(self.abi, values.written_value(text).lower())
        elif new.name in values.USERS | values.GROUPS and values.written_value(text)[0].isalpha():
            self.command.id_names[new] = values.written_value(text)
        self.fields.append(new)
        self.command.spelling[new] = f"{option} {escape(text)}"

    def _widen(self, abi: str, letters: str) -> None:
        names = [name for c in letters for name in auditctl.perm_syscalls(c, self.version)]
        if self.version >= (4, 0, 4):
            names = [name for name in names if name in auditctl.syscall_numbers(abi, self.version)]
        self._syscalls(",".join(names))

    def _permissions(self, text: str) -> None:
        if not self.fields or self.list != "exit":
            raise Rejected("-p must come after -w or a field of an exit rule")
        perm = Field("perm", "=", values.permissions(text))
        self.fields = [perm if old.name == "perm" else old for old in self.fields]
        if perm not in self.fields:
            self.fields.append(perm)

    def _require_keyable(self) -> None:
        names = {old.name for old in self.fields}
        if not self.list or not (self.mask or names & {"perm", "path", "dir", "exe", "fstype"}):
            raise Rejected("a key needs -S, a path, perm or exe before it")

    def take(self, option: str, text: str) -> None:
        if option in ("-a", "-A", "-d"):
            self._rule(option, text)
        elif option in ("-w", "-W"):
            self._watch(option, text)
        elif self.list == "io_uring":
            self.command.doubt = "io_uring rules are not modelled"
        elif option == "-S":
            self._syscalls(text)
        elif option == "-F" and self.list and text.startswith("key="):
            self.command.keys.append(text[4:])
        elif option in ("-F", "-C"):
            self._field(option, text)
        elif option == "-p":
            self._permissions(text)
        elif option == "-k":
            if self.command.verb != "clear":
                self._require_keyable()
            self.command.keys.append(text)
        elif option == "-D":
            self.command.verb = "clear"
        elif re.fullmatch(_SETTINGS.get(option, ".*"), text):
            self.command.settings[option] = text
        else:
            raise Rejected(f"{text!r} is not a value for {option}")

    def _check_paths(self) -> None:
        for name, _, path in self.fields:
            if name not in ("dir", "path", "exe"):
                continue
            needed = str(path) if name == "dir" else posixpath.dirname(str(path))
            found = self.host.kind(needed.rstrip("/") or "/", True)
            # The kernel lets `dir` name a file, unless a slash at the end rules that out.
            file_will_do = name == "dir" and not needed.endswith("/")
            if not found or (found != DIRECTORY and not file_will_do):
                self._missing("missing-path", f"there is no directory {needed}")

    def finish(self) -> Command:
        if self.mask and self.list != "exit":
            raise Rejected("-S needs -a with the exit list")
        if self.list:
            if key := KEY_SEPARATOR.join(filter(None, self.command.keys)):
                self._require_keyable()
                self._field("-F", f"key={key}")
            mask = 0 if self.list == "task" else self.mask or ALL_SYSCALLS
            self.command.rule = Rule(self.list, self.action, mask, tuple(self.fields))
            self._check_paths()
        return self.command


def _read(text: str, host: RuleHost, version: auditctl.Version) -> Command:
    reader = _Reader(host, version)
    try:
        if len(text) > auditctl.LONGEST_LINE:
            raise Rejected(f"auditctl reads at most {auditctl.LONGEST_LINE:,} bytes of a line")
        if text.startswith("\ufeff"):
            raise Rejected("auditctl cannot read a byte order mark; save the file without one")
        options, stray = getopt.gnu_getopt(_words(text), _SHORT, _LONG)
        for option, argument in options:
            reader.take(option, argument)
        if stray or not options:
            hint = " (a comment needs its own line)" if "#" in text else ""
            raise Rejected(f"{''.join(stray[:1])[:60]!r} belongs to no option{hint}")
        return reader.finish()
    except (Rejected, getopt.GetoptError) as error:
        hint = "; only spaces separate words, not tabs" if "\t" in text else ""
        return Command("invalid", problem=Problem("syntax", f"{error}{hint}"))


def read_command(text: str, host: RuleHost) -> Command:
    command = _read(text, host, host.auditctl or auditctl.NEWEST)
    if not host.auditctl and command.rule != _read(text, host, auditctl.OLDEST).rule:
        command.doubt = "its meaning depends on the version of auditctl"
    return command
