"""The tables that the log scanner keeps, read from the rows of text that it hands over."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from auditlens.analysis.logs.kinds import Kind, Relation
from auditlens.analysis.rules.message_types import MESSAGE_TYPES

_TYPE_NAMES = {str(number): name for name, number in MESSAGE_TYPES.items()}


class Amount(NamedTuple):
    number: int = 0  # of events, records or lines
    bytes: int = 0


class Step(NamedTuple):
    """The events of one key in one step of the timeline."""

    start_s: int
    key: str
    events: int
    bytes: int


class Minute(NamedTuple):
    start_s: int = 0
    bytes: int = 0
    host: str = ""


@dataclass
class Tally:
    kinds: list[Kind] = field(default_factory=list)
    types: dict[str, Amount] = field(default_factory=dict)  # of records
    hosts: dict[str, Amount] = field(default_factory=dict)
    host_seconds: dict[str, float] = field(default_factory=dict)  # from its first event to its last
    open_folders: set[str] = field(default_factory=set)  # that anyone may write to
    steps: list[Step] = field(default_factory=list)
    step_s: int = 1
    first_ms: int | None = None
    last_ms: int | None = None
    busiest_minute: Minute = field(default_factory=Minute)  # of any one host
    missing_serials: int = 0
    repeated_events: int = 0
    # Lines that are in no event.
    outside: Amount = field(default_factory=Amount)  # of --since and --until
    unreadable: Amount = field(default_factory=Amount)  # they look like records, and are damaged
    other: Amount = field(default_factory=Amount)
    # Events, and records, of which something more is to be said.
    own: Amount = field(default_factory=Amount)  # auditlens's, where they are left out
    cut_off: Amount = field(default_factory=Amount)  # they lack their SYSCALL record
    unstamped: Amount = field(default_factory=Amount)  # the journal's, which have no serial number
    guessed_times: Amount = field(default_factory=Amount)  # their prefix has no year or zone

    @property
    def events(self) -> int:
        return sum(amount.number for amount in self.hosts.values())

    @property
    def event_bytes(self) -> int:
        return sum(amount.bytes for amount in self.hosts.values())

    @property
    def bytes(self) -> int:
        rest = (self.outside, self.unreadable, self.other, self.own)
        return self.event_bytes + sum(amount.bytes for amount in rest)


def type_name(text: str) -> str:
    """The kernel's log has a number in place of the name, and an old auditd has UNKNOWN[number]."""
    return _TYPE_NAMES.get(text.removeprefix("UNKNOWN[").removesuffix("]"), text)


def number_in(cell: str) -> int | None:
    return int(cell) if cell else None


def rows_in(text: bytes) -> list[list[str]]:
    return [row.split("\t") for row in text.decode(errors="backslashreplace").split("\n")[:-1]]


def _kind(sums: list[str], cells: list[str]) -> Kind:
    type_, key, arch, call, success, exe, auid, uid, euid, relation, path, pid, login, user = cells
    return Kind(
        events=int(sums[0]),
        bytes=int(sums[1]),
        call_bytes=int(sums[2]),
        type=type_name(type_),
        key=key,
        arch=number_in(arch),
        syscall=number_in(call),
        success=number_in(success),
        exe=exe,
        auid=number_in(auid),
        uid=number_in(uid),
        euid=number_in(euid),
        relation=Relation(relation),
        path=path,
        pid=number_in(pid),
        login_name=login,
        user_name=user,
    )


def _amounts(rows: list[list[str]]) -> dict[str, Amount]:
    return {row[5]: Amount(int(row[0]), int(row[1])) for row in rows}


def read_tally(text: bytes) -> Tally:
    """A table's row has its count, bytes, bytes of the call, first and last time, and its key."""
    rows: dict[str, list[list[str]]] = defaultdict(list)
    for table, *cells in rows_in(text):
        rows[table].append(cells)
    tally = Tally(
        kinds=sorted((_kind(row[:3], row[5:]) for row in rows["kind"]), key=lambda k: -k.bytes),
        hosts=_amounts(rows["host"]),
        host_seconds={row[5]: (int(row[4]) - int(row[3])) / 1000 for row in rows["host"]},
        open_folders=set(_amounts(rows["open"])),
        steps=sorted(Step(int(row[5]), row[6], int(row[0]), int(row[1])) for row in rows["step"]),
        first_ms=min((int(row[3]) for row in rows["host"]), default=None),
        last_ms=max((int(row[4]) for row in rows["host"]), default=None),
    )
    for spelled, amount in _amounts(rows["type"]).items():
        before = tally.types.get(name := type_name(spelled), Amount())
        tally.types[name] = Amount(before.number + amount.number, before.bytes + amount.bytes)
    for name, number, size in rows["amount"]:
        setattr(tally, name, Amount(int(number), int(size)))
    *numbers, host = rows["rest"][0]
    tally.step_s, tally.missing_serials, tally.repeated_events, start_s, most = map(int, numbers)
    tally.busiest_minute = Minute(start_s, most, host)
    return tally
