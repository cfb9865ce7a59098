"""The few narrowest rules that would keep most of a log's bytes out of it.

Events are grouped by key, program, user and result. The largest group gets a rule that names all of
those but the key, with its syscalls and the deepest lasting path. Every kind of event is then run
through that rule, to find what it saves and what else it would hide, and the rest is grouped again.
Only if many programs share the flood does a rule leave the program out.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from auditlens.analysis import syscalls
from auditlens.analysis.logs import breakdown
from auditlens.analysis.logs.folders import Folders, Usable, is_plain
from auditlens.analysis.logs.kinds import Kind, machine_of, rule_matches, total_bytes
from auditlens.analysis.rules.calls import LAUNCHES
from auditlens.analysis.rules.message_types import MESSAGE_TYPES
from auditlens.analysis.rules.model import MASK_BITS, UNSET, Field, Rule, mask_of
from auditlens.analysis.rules.spelling import spell
from auditlens.analysis.rules.text import format_field

MOST_EXCLUSIONS = 5
ENOUGH = 0.9  # of the bytes
WORTH_A_LINE = 0.05
NEARLY_AS_MUCH = 0.8  # narrow rules are preferred if they save this much of what wider ones would
FEWEST_EVENTS = 20  # for a group to be a pattern, and not chance
GROUPS_TRIED = 8
_RARE_CALL = 0.01  # of a group's bytes; such a call stays in the log
# These are never offered: the records of a syscall, of a rule change, and of the daemon itself.
_KEPT_TYPES = ("SYSCALL", "CONFIG_CHANGE", "DAEMON_", "PATH", "CWD", "PROCTITLE", "EXECVE", "EOE")


@dataclass
class Exclusion:
    rule: Rule
    text: str
    msgtype: str | None = None  # of a rule on the exclude list
    removed: list[Kind] = field(default_factory=list)  # with the bytes that go of each
    unsure: list[Kind] = field(default_factory=list)  # the log does not say whether they match

    @property
    def bytes(self) -> int:
        return total_bytes(self.removed)

    @property
    def events(self) -> int:
        return sum(kind.events for kind in self.removed)


class _Tried(NamedTuple):
    exclusion: Exclusion  # with what it removes
    left: list[Kind]


def _bytes_that_go(exclusion: Exclusion, kind: Kind) -> int:
    """`never` leaves the kernel's own record, and `exclude` leaves what a rule logs anyway."""
    if not exclusion.msgtype:
        return kind.call_bytes
    return kind.bytes - kind.call_bytes if kind.key else kind.bytes


def evaluated(exclusion: Exclusion, kinds: Sequence[Kind]) -> _Tried:
    result, left = Exclusion(exclusion.rule, exclusion.text, exclusion.msgtype), []
    for kind in kinds:
        found = rule_matches(result.rule, kind, MESSAGE_TYPES.get(kind.type, 0))
        if found is not False:
            gone = kind._replace(bytes=_bytes_that_go(result, kind))
            (result.removed if found else result.unsure).append(gone)
        if not found:
            left.append(kind)
    return _Tried(result, left)


def _caller_fields(kind: Kind) -> list[Field]:
    values = {"auid": kind.auid, "uid": kind.uid}
    return [Field(name, "=", value) for name, value in values.items() if value is not None]


def _main_calls(kinds: Sequence[Kind]) -> list[int]:
    by_call = Counter[int]()
    for kind in kinds:
        if kind.syscall is not None and kind.syscall < MASK_BITS:
            by_call[kind.syscall] += kind.bytes
    least = _RARE_CALL * sum(by_call.values())
    return [number for number, size in by_call.items() if size >= least]


class _Planner:
    def __init__(self, kinds: Sequence[Kind], usable: Usable) -> None:
        self._usable, self._folders = usable, Folders(kinds, usable)
        self._machine, self._whole = machine_of(kinds), total_bytes(kinds)
        abis = (self._machine, syscalls.COMPAT_ABI[self._machine])
        self._arches = {syscalls.ABI_CODES[abi] for abi in abis}

    def _program(self, kind: Kind) -> Field | None:
        program = Field("exe", "=", kind.exe)
        return program if is_plain(kind.exe) and self._usable(program, kind) else None

    def _for_a_type(self, group: Sequence[Kind]) -> Exclusion | None:
        """For events that the kernel or a program raises by itself, which no exit rule stops."""
        first = group[0]
        if first.type not in MESSAGE_TYPES or first.type.startswith(_KEPT_TYPES):
            return None
        # Only these fields are known to be those of the task that the kernel tests.
        is_of_the_task = first.call_bytes or 1100 <= MESSAGE_TYPES[first.type] < 1200
        fields = _caller_fields(first) if is_of_the_task else []
        if first.call_bytes and (program := self._program(first)):
            fields.append(program)
        words = ["-a always,exclude", f"-F msgtype={first.type}", *map(format_field, fields)]
        fields.insert(0, Field("msgtype", "=", MESSAGE_TYPES[first.type]))
        return Exclusion(Rule("exclude", "always", 0, tuple(fields)), " ".join(words), first.type)

    def _for_calls(self, group: Sequence[Kind], any_program: bool) -> Exclusion | None:
        first = group[0]
        if first.arch not in self._arches or first.uid is None:
            return None
        if any_program and breakdown.leader(breakdown.by_program(group), NEARLY_AS_MUCH):
            return None  # one program floods, and if no rule can name it, the others stay logged
        place = None if first.call in LAUNCHES else self._folders.narrowest(group)
        program = None if any_program else self._program(first)
        is_service_account = first.auid == UNSET and first.uid != 0
        if not (program or (any_program and (place or is_service_account))):
            return None
        if not (calls := _main_calls([kind for kind in group if not place or kind.is_on(place)])):
            return None
        fields = [Field("arch", "=", first.arch), *_caller_fields(first)]
        if first.success is not None:
            fields.append(Field("success", "=", first.success))
        fields += filter(None, (place, program))
        rule = Rule("exit", "never", mask_of(calls), tuple(fields))
        return Exclusion(rule, spell(rule, self._machine, {}))

    def _candidates(self, kinds: Sequence[Kind], any_program: bool) -> Iterator[Exclusion]:
        groups: dict[tuple[object, ...], list[Kind]] = defaultdict(list)
        for kind in kinds:
            exe = None if any_program and kind.type == "SYSCALL" else kind.exe
            caller = exe, kind.auid, kind.uid
            call = kind.arch, kind.success, kind.call in LAUNCHES
            groups[kind.type, kind.key, call, caller].append(kind)
        for group in sorted(groups.values(), key=total_bytes, reverse=True)[:GROUPS_TRIED]:
            if total_bytes(group) < WORTH_A_LINE * self._whole:
                return
            if sum(kind.events for kind in group) < FEWEST_EVENTS:
                continue
            is_of_a_rule = group[0].type == "SYSCALL"
            found = self._for_calls(group, any_program) if is_of_a_rule else self._for_a_type(group)
            if found:
                yield found

    def _best(self, kinds: Sequence[Kind], any_program: bool) -> _Tried | None:
        tried = (evaluated(candidate, kinds) for candidate in self._candidates(kinds, any_program))
        return max(tried, key=lambda one: one.exclusion.bytes, default=None)

    def _next(self, kinds: Sequence[Kind], any_program: bool) -> _Tried | None:
        """The one that saves most, with a program's name unless leaving it out saves far more."""
        best, needed = None, WORTH_A_LINE * self._whole
        narrow = self._best(kinds, any_program=False)
        if narrow and narrow.exclusion.bytes >= needed:
            best, needed = narrow, narrow.exclusion.bytes / NEARLY_AS_MUCH
        wide = self._best(kinds, any_program=True) if any_program else None
        return wide if wide and wide.exclusion.bytes >= needed else best

    def plan(self, kinds: Sequence[Kind], any_program: bool) -> list[Exclusion]:
        plan: list[Exclusion] = []
        while len(plan) < MOST_EXCLUSIONS and _saved(plan) < ENOUGH * self._whole:
            if not (found := self._next(kinds, any_program)):
                break
            exclusion, kinds = found
            plan.append(exclusion)
        return plan


def _saved(plan: Sequence[Exclusion]) -> int:
    return sum(exclusion.bytes for exclusion in plan)


def find_exclusions(
    kinds: Sequence[Kind],
    usable: Usable = lambda field, kind: True,
    can_be_excluded: Callable[[Kind], bool] = lambda kind: True,
) -> list[Exclusion]:
    """In the order in which to load them. Each one's saving leaves out what the earlier remove."""
    planner, open_to_it = _Planner(kinds, usable), list(filter(can_be_excluded, kinds))
    narrow = planner.plan(open_to_it, any_program=False)
    if _saved(narrow) >= NEARLY_AS_MUCH * total_bytes(kinds):
        return narrow
    wide = planner.plan(open_to_it, any_program=True)
    return narrow if _saved(narrow) >= NEARLY_AS_MUCH * _saved(wide) else wide
