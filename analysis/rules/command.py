"""One line of a rule file, as a given auditctl reads it."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from auditlens.analysis import syscalls
from auditlens.analysis.rules import auditctl, message_types, values
from auditlens.analysis.rules.auditctl import Version
from auditlens.analysis.rules.call_names import call_table
from auditlens.analysis.rules.host import DIRECTORY, Need, RuleHost
from auditlens.analysis.rules.model import (
    ALL_SYSCALLS,
    KEY_SEPARATOR,
    LISTS,
    Field,
    Rule,
)
from auditlens.analysis.rules.options import options_in
from auditlens.analysis.rules.paths import looks_like_a_directory
from auditlens.analysis.rules.text import escape
from auditlens.analysis.rules.values import Rejected
from auditlens.analysis.terms import RuleAction

_SETTINGS = {
    "-e": "[012]",
    "-f": "[012]",
    **dict.fromkeys(("-b", "-r", "--backlog_wait_time"), "[0-9].*"),
}
_NEW_OPTIONS = ("--signal", "--reset_backlog_wait_time_actual")
Verb = Literal["control", "add", "prepend", "delete", "clear", "invalid"]
ErrorCode = Literal[
    "syntax",
    "missing-path",
    "unknown-name",
    "duplicate",
    "locked",
    "nothing-to-delete",
    "line-ends",
    "joined-lines",
    "skipped-file",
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
    # By option, such as "-e". An invalid line keeps those that came before its fault.
    settings: dict[str, str] = field(default_factory=dict)
    clears: str | None = None  # by -D: the rules whose key has this text in it, so "" for all
    spelling: dict[Field, str] = field(default_factory=dict)  # each field's option, as written
    id_names: dict[Field, str] = field(default_factory=dict)  # users and groups given by name
    watched: str | None = None  # the path after -w or -W
    kind_is_guessed: bool = False  # that path could be a file or a directory
    # What the host is not known to have: False if it lacks that, and None if it was not asked.
    needs: dict[Need, bool | None] = field(default_factory=dict)
    turns: set[Version] = field(default_factory=set)  # releases from which it may read otherwise
    problem: Problem | None = None  # that it has on every host with this auditctl


def _is_a_name(text: str) -> bool:
    return values.integer(text, signed=True) is None and text != "unset"


class _Reader:
    """Options take effect from left to right, and some depend on those before them."""

    def __init__(self, host: RuleHost) -> None:
        self.host = host
        self.version = host.auditctl or auditctl.NEWEST
        self.command = Command()
        self.list = ""
        self.action: RuleAction = "always"
        self.mask = 0
        self.fields: list[Field] = []
        self.abi: str | None = None

    def _since(self, release: Version) -> bool:
        """Every question about the version goes through here, so that `turns` is complete."""
        if release > auditctl.OLDEST:
            self.command.turns.add(release)
        return (*self.version, 0) >= release

    def _message_type(self, name: str) -> int:
        if unnamed := re.match(r"UNKNOWN\[([0-9]{1,7})\]", name):
            return int(unnamed[1])
        if name.upper() not in message_types.MESSAGE_TYPES:
            raise Rejected(f"there is no record type {name[:60]!r}", "unknown-name")
        if not self._since(since := message_types.first_release(name.upper())):
            raise Rejected(f"{name} needs auditctl {auditctl.version_text(since)}", "unknown-name")
        return message_types.MESSAGE_TYPES[name.upper()]

    def _lookup(self, kind: values.NamedThing, name: str) -> int:
        if kind == "msgtype":
            return self._message_type(name)
        if (number := self.host.number(kind, name)) is not None:
            return number
        may_exist = self.host.names_exist and name.isprintable()
        self.command.needs[Need(kind, name)] = None if may_exist else False
        return values.stand_in(kind, name)

    def _start(self, option: str, list_name: str, action: RuleAction) -> None:
        if self.list:
            raise Rejected("a line takes only one of -a, -A, -d, -w and -W")
        self.list, self.action, self.command.verb = list_name, action, _VERBS[option]
        if option == "-A":
            broken, mended = map(self._since, (auditctl.PREPEND_DELETES, auditctl.PREPEND_MENDED))
            if broken and not mended:
                self.command.verb = "delete"

    def _rule(self, option: str, text: str) -> None:
        first, _, second = text.partition(",")
        action, name = (first, second) if first in ("always", "never") else (second, first)
        if name != name.lower() and self._since(auditctl.IO_URING_AND_ANY_CASE):
            name = name.lower()
        if action not in ("always", "never") or name not in LISTS.values():
            raise Rejected(
                f"{option} takes an action and a list, such as always,exit, not {text!r}"
            )
        if name == "io_uring" and not self._since(auditctl.IO_URING_AND_ANY_CASE):
            raise Rejected("the io_uring list needs auditctl 3.1")
        if name == "io_uring":
            self._depends_on("the kernel is older than 5.16, and has no io_uring list")
        self._start(option, name, "always" if action == "always" else "never")

    def _is_directory(self, path: str, has_slash: bool) -> bool:
        facts = self.host.facts(path)
        if facts and facts.kind:
            return facts.kind == DIRECTORY
        if not facts and (has_slash or path in self.host.directories):
            return True
        # What is missing now is watched as a file, but may be anything at the next boot.
        self.command.kind_is_guessed = True
        return not facts and self.host.guesses_by_name and looks_like_a_directory(path)

    def _watch(self, option: str, text: str) -> None:
        self._start(option, "exit", "always")
        path = (text.rstrip("/") or "/") if len(text) > 2 else text
        kind = "dir" if self._is_directory(path, text.endswith("/")) else "path"
        if not path.startswith("/") or (kind == "path" and path.endswith("/")):
            raise Rejected(f"{text!r} is not an absolute path")
        self.command.watched = path
        self.mask = ALL_SYSCALLS
        self.fields = [Field(kind, "=", path), Field("perm", "=", values.permissions("rwxa"))]

    def _syscalls(self, text: str) -> None:
        if self.list not in ("", "exit"):
            raise Rejected(f"the {self.list} list does not take -S")
        self.abi = self.abi or self.host.machine
        for name in filter(None, text.split(",")):
            if name == "all":
                self.mask |= ALL_SYSCALLS
            elif not self._add_call(self.abi, name):
                unknown = f"no {self.abi} syscall {name[:60]!r}"
                if known := call_table(self.abi).get(name.lower()):
                    unknown += f" before {auditctl.version_text(known.since)}; use {known.number}"
                raise Rejected(f"auditctl knows {unknown}")

    def _add_call(self, abi: str, name: str) -> bool:
        known = call_table(abi).get(name.lower())
        number = known.number if known and self._since(known.since) else values.integer(name)
        if number is None or number >= 2048:
            return False
        self.mask |= (1 << number) & ALL_SYSCALLS
        return True

    def _field(self, option: str, text: str) -> None:
        if not self.list:
            raise Rejected(f"{option} must come after -a or -w")
        if option == "-C":
            new = values.parse_comparison(text, self.list)
        else:
            new = values.parse_field(text, self.list, self.host.machine, self._lookup)
        if (
            self.list == "exclude"
            and not _OLD_EXCLUDE_FIELDS.fullmatch(new.name)
            and not self._since(auditctl.IO_URING_AND_ANY_CASE)
        ):
            raise Rejected(f"the exclude list does not take {new.name}")
        is_new_use_of_exe = new.name == "exe" and (new.op == "!=" or self.list == "exclude")
        if (new.name == "saddr_fam" or is_new_use_of_exe) and not self._since(auditctl.MORE_FIELDS):
            raise Rejected(f"this use of {new.name} needs auditctl 3.0")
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
        elif new.name in values.USERS | values.GROUPS and _is_a_name(values.written_value(text)):
            self.command.id_names[new] = values.written_value(text)
        self.fields.append(new)
        self.command.spelling[new] = f"{option} {escape(text)}"

    def _widen(self, abi: str, letters: str) -> None:
        lists = [calls for since, calls in auditctl.PERM_CALLS.items() if self._since(since)]
        names = [name for calls in lists for c in letters for name in calls.get(c, "").split()]
        unknown = [name for name in names if not self._add_call(abi, name)]
        if unknown and not self._since(auditctl.PERM_SKIPS_UNKNOWN_CALLS):
            raise Rejected(
                f"perm={letters} adds the syscall {unknown[0]}, which {abi} lacks, so auditctl"
                " 3.1.3 to 4.0.3 refuses the line; use -w, or put `-F perm=` before `-F arch`"
            )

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
            return  # these rules are not modelled, and their words stand for them
        elif option == "-S":
            self._syscalls(text)
        elif option == "-F" and self.list and text.startswith("key="):
            self.command.keys.append(text[4:])
        elif option in ("-F", "-C"):
            self._field(option, text)
        elif option == "-p":
            self._permissions(text)
        elif option == "-k":
            self._require_keyable()
            self.command.keys.append(text)
        elif option == "-D":
            self.command.verb, self.command.clears = "clear", text
        else:
            self._setting(option, text)

    def _setting(self, option: str, text: str) -> None:
        if not re.fullmatch(_SETTINGS.get(option, ".*"), text):
            raise Rejected(f"{text!r} is not a value for {option}")
        if option in _NEW_OPTIONS and not self._since(auditctl.MORE_FIELDS):
            raise Rejected(f"{option} needs auditctl 3.0")
        if option == "--backlog_wait_time":
            # The kernel takes ten minutes at most, and has from 100 to 1,000 ticks a second.
            ticks = values.integer(text) or 0
            if ticks > 600 * 1000:
                raise Rejected(f"no kernel waits for as many as {ticks:,} ticks")
            if ticks > 600 * 100:
                self._depends_on(f"{ticks:,} ticks are more than ten minutes")
        self.command.settings[option] = text

    def _depends_on(self, circumstance: str) -> None:
        self.command.needs[Need("circumstance", circumstance)] = None

    def _note_directories(self) -> None:
        for name, _, path in self.fields:
            if name not in ("dir", "path", "exe"):
                continue
            # A watch loads whatever its own path is, and whether or not that exists.
            itself = name == "dir" and not self.command.watched
            needed = str(path) if itself else posixpath.dirname(str(path))
            need = Need("directory", needed.rstrip("/") or "/")
            facts = self.host.facts(need.name)
            # The kernel lets `dir` name a file, unless a slash at the end rules that out.
            file_will_do = itself and not needed.endswith("/")
            if not facts:
                self.command.needs[need] = None
            elif not facts.kind or (facts.kind != DIRECTORY and not file_will_do):
                self.command.needs[need] = False

    def finish(self) -> Command:
        if self.mask and self.list != "exit":
            raise Rejected("-S needs -a with the exit list")
        if self.list:
            if key := KEY_SEPARATOR.join(filter(None, self.command.keys)):
                self._require_keyable()
                self._field("-F", f"key={key}")
            mask = 0 if self.list == "task" else self.mask or ALL_SYSCALLS
            self.command.rule = Rule(self.list, self.action, mask, tuple(self.fields))
            self._note_directories()
        return self.command


def read_command(text: str, host: RuleHost) -> Command:
    """An unknown auditctl reads as the newest."""
    reader = _Reader(host)
    try:
        if auditctl.is_too_long(text):
            raise Rejected(f"auditctl reads at most {auditctl.LONGEST_LINE:,} bytes of a line")
        if not text.strip():
            raise Rejected("auditctl skips a line of spaces, but not one of other blanks")
        if text.startswith("\ufeff"):
            raise Rejected("auditctl cannot read a byte order mark; save the file without one")
        for option, argument in options_in(text):
            reader.take(option, argument)
        return reader.finish()
    except Rejected as error:
        hint = "; only spaces separate words, not tabs" if "\t" in text and text.strip() else ""
        begun = reader.command
        return Command(
            "invalid",
            settings=begun.settings,
            clears=begun.clears,
            turns=begun.turns,
            problem=Problem(error.code, f"{error}{hint}"),
        )
