"""Whose events a slice of audit.log holds. Without BPF, this is how `top` finds the rule."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from auditlens.analysis.rules.calls import Call, reach
from auditlens.analysis.rules.event import Event
from auditlens.analysis.rules.match import holds
from auditlens.analysis.rules.model import KEY_SEPARATOR, Rule

# Whatever a process chose is quoted or in hexadecimal, and cannot hold a space or a line end.
_SYSCALL = re.compile(
    rb"^(?:node=\S+ )?type=SYSCALL msg=(audit\(\S+\):) arch=(?P<arch>[0-9a-f]+)"
    rb" syscall=(?P<number>\d+) (?:per=\S+ )?(?:success=(?P<success>\w+) )?.*? pid=(?P<pid>\d+)"
    rb" auid=(?P<auid>\d+) uid=(?P<uid>\d+) gid=\d+ euid=(?P<euid>\d+) .*? comm=(?P<comm>\S+)"
    rb" exe=(?P<exe>\S+) [^\x1d\n]*?\bkey=(?P<key>[^\s\x1d]+)[\x1d\n]",
    re.MULTILINE,
)
_RECORDS_OF_AN_EVENT = 4096  # bytes after its SYSCALL record, in which its names are looked for
_ANSWERS_KEPT = 4096
_PLACES = ("path", "dir")


def _text(value: bytes) -> str:
    if value.startswith(b'"'):
        return value[1:-1].decode(errors="backslashreplace")
    if re.fullmatch(rb"(?:[0-9A-F]{2})+", value):
        return bytes.fromhex(value.decode()).decode(errors="backslashreplace")
    return ""  # "(null)"


class LoggedEvent(NamedTuple):
    pid: int
    comm: str
    rule: Rule | None  # None if no one rule can be told from the record


class RuleFinder:
    """A record names a key, which several rules may share, and which many rules lack."""

    def __init__(self, rules: Sequence[Rule], machine: str) -> None:
        self._machine = machine
        self._rules = [r for r in rules if r.action == "always" and r.list in ("exit", "task")]
        self._candidates: dict[tuple[bytes | None, ...], list[Rule]] = {}

    def candidates(self, key: str, number: int, event: Event) -> list[Rule]:
        """The rules that could have logged a call, up to the first that is certain to have."""
        call = Call(number, compat=not event["arch"] >> 31)
        possible = []
        for rule in self._rules:
            if KEY_SEPARATOR.join(rule.keys) != key or call.number > 2047:
                continue
            results = {holds(field, event) for field in rule.fields}
            if False in results or (
                rule.list == "exit" and not reach(rule, self._machine) & call.bit
            ):
                continue
            possible.append(rule)
            if None not in results:
                break
        return possible

    def _possible(self, record: re.Match[bytes]) -> list[Rule]:
        event = Event(
            arch=int(record["arch"], 16),
            auid=int(record["auid"]),
            uid=int(record["uid"]),
            euid=int(record["euid"]),
            exe=_text(record["exe"]),
        )
        if record["success"]:
            event["success"] = 1 if record["success"] == b"yes" else 0
        return self.candidates(_text(record["key"]), int(record["number"]), event)

    def rule_of(self, record: re.Match[bytes]) -> Rule | None:
        kind = record.group("key", "arch", "number", "success", "auid", "uid", "euid", "exe")
        if kind not in self._candidates:
            if len(self._candidates) > _ANSWERS_KEPT:
                self._candidates.clear()
            self._candidates[kind] = self._possible(record)
        rules = self._candidates[kind]
        # With no key, the event may be the kernel's own, such as an SELinux denial.
        if len(rules) > 1 or (rules and not rules[0].keys):
            names = _names(record)
            rules = [rule for rule in rules if _may_watch(rule, names)]
        return sole_rule(rules)


def sole_rule(candidates: Sequence[Rule]) -> Rule | None:
    """Of several watches on what an event names, the first is the one that logs it."""
    if len(candidates) == 1 or (candidates and all(map(_is_watch, candidates))):
        return candidates[0]
    return None


def _names(record: re.Match[bytes]) -> list[str]:
    """The files that the event names, as far as its working folder resolves them."""
    following = record.string[record.end() : record.end() + _RECORDS_OF_AN_EVENT]
    folder, names = "/", []
    for line in following.split(b"\n"):
        if record[1] in line and (found := re.search(rb" (cwd|name)=([^\s\x1d]+)", line)):
            if found[1] == b"cwd":
                folder = _text(found[2])
            else:
                names.append(posixpath.normpath(posixpath.join(folder, _text(found[2]))))
    return names


def _is_watch(rule: Rule) -> bool:
    return all(field.name in (*_PLACES, "perm", "arch", "key") for field in rule.fields)


def _may_watch(rule: Rule, names: Sequence[str]) -> bool:
    return all(
        any(holds(field, Event(file=name)) for name in names)
        for field in rule.fields
        if field.name in _PLACES
    )


def events_in(text: bytes, start: int, end: int, finder: RuleFinder) -> Iterator[LoggedEvent]:
    """Those whose SYSCALL record begins from `start` up to `end`."""
    position = start
    while (position := text.find(b"type=SYSCALL ", position, end + len(b"type=SYSCALL"))) >= 0:
        record = _SYSCALL.match(text, text.rfind(b"\n", 0, position) + 1)
        # A program's own message may quote those words in the middle of a line.
        if record and record.start(1) == position + len(b"type=SYSCALL msg="):
            yield LoggedEvent(int(record["pid"]), _text(record["comm"]), finder.rule_of(record))
        position += 1
