"""How many audit records a piece of our own work would cause, under a host's rules.

A rule that might match is taken to match, so the answer errs on the high side.
"""

from __future__ import annotations

import errno
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from auditlens.analysis import syscalls
from auditlens.analysis.rules.event import NO_FILE, Event
from auditlens.analysis.rules.match import matches, may_log
from auditlens.analysis.rules.model import PERMISSIONS, UNSET, Rule

AUDIT_BPF = 1334  # the type of the record that each load and unload of a program writes
RECORDS_PER_CALL = 3  # SYSCALL, PROCTITLE and EOE
RECORDS_PER_FILE = 4  # CWD and a PATH, and then a second PATH and EXECVE at most
RECORDS_PER_CHANGE = 6  # of a rule: CONFIG_CHANGE, its call's records, and a watch's CWD and PATH


@dataclass(frozen=True)
class Calls:
    """So many syscalls of one kind."""

    syscall: str
    count: int
    path: str | None = None  # the file that they name, or one like it
    permissions: str = ""  # what they need on that file, in the letters of `auditctl -p`
    fails: bool = False  # because the file does not exist
    program: str | None = None  # that makes them, if it is not this process


@dataclass(frozen=True)
class Work:
    calls: tuple[Calls, ...] = ()
    programs: int = 0  # BPF programs that are loaded, and later unloaded

    def __add__(self, other: Work) -> Work:
        return Work(self.calls + other.calls, self.programs + other.programs)


@dataclass(frozen=True)
class Footprint:
    bpf_records: int = 0  # of loads and unloads; these cannot wait for the backlog
    call_records: int = 0  # of syscalls that rules match
    rule: Rule | None = None  # that logs most of those

    @property
    def records(self) -> int:
        return self.bpf_records + self.call_records


def excludes_bpf_records(rules: Sequence[Rule]) -> bool:
    """For every task, since a kernel thread may be the one that unloads a program.

    On the exclude list the kernel ignores a rule's action: `always` and `never` both exclude.
    """
    return any(
        rule.list == "exclude" and rule.field("msgtype") and matches(rule, Event(msgtype=AUDIT_BPF))
        for rule in rules
    )


def event_of(calls: Calls, caller: Event) -> Event:
    """`caller` holds our credentials and our `exe`."""
    if calls.fails:
        event = caller | Event(success=0, exit=-errno.ENOENT & UNSET)
    else:
        event = caller | Event(success=1, exit=0)
    if calls.program:
        event["exe"] = calls.program
    if not calls.path:
        return event | NO_FILE
    needed = sum(PERMISSIONS[letter] for letter in calls.permissions)
    return event | Event(file=calls.path, perm=needed)


def footprint_of(work: Work, rules: Sequence[Rule], caller: Event, machine: str) -> Footprint:
    numbers, by_rule = syscalls.numbers(machine), Counter[Rule]()
    for calls in work.calls:
        rule = may_log(rules, numbers[calls.syscall], event_of(calls, caller))
        if rule and calls.count:
            each = RECORDS_PER_CALL + (RECORDS_PER_FILE if calls.path else 0)
            by_rule[rule] += calls.count * each
    # A BPF record also makes the kernel log the syscall that it belongs to.
    loads_and_unloads = 0 if excludes_bpf_records(rules) else 2 * work.programs
    return Footprint(
        loads_and_unloads * (1 + RECORDS_PER_CALL),
        sum(by_rule.values()),
        max(by_rule, key=by_rule.__getitem__, default=None),
    )
