"""The maps of bpf/top.bpf.c."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from ctypes import c_char, c_uint16, c_uint32, c_uint64
from enum import IntEnum
from typing import NamedTuple

from auditlens.analysis.profile.processes import Process, Usage
from auditlens.analysis.profile.rates import Sightings
from auditlens.analysis.rules.calls import Call
from auditlens.probes.libbpf import BpfObject
from auditlens.top.observer import EVENTS, RECORDS, WALKS

COMPAT_FLAG = 0x8000
METERS = (
    *("walk_runs", "record_runs", "event_runs", "own_events", "sibling_samples"),
    *("samples", "sampler_ns", "rule_changes"),
    *("tallies_dropped", "processes_dropped", "symbols_dropped"),
)


class _Group(NamedTuple):
    switch: str
    meter: str


_GROUPS = {
    WALKS: _Group("count_walks", "walk_runs"),
    EVENTS: _Group("count_events", "event_runs"),
    RECORDS: _Group("count_records", "record_runs"),
}


class TallyKind(IntEnum):
    SAMPLE = 0
    WALK = 1
    BUCKET = 2
    EVENT = 3
    UNWATCHED_WALK = 4
    WATCHED_LOGGING = 5
    UNWATCHED_LOGGING = 6


class Tally(NamedTuple):
    kind: int
    call: Call
    detail: int
    hits: int
    timed: int
    sum_ns: int


class _Settings(ctypes.Structure):
    _fields_ = (
        ("exit_list", c_uint64),
        ("text_base", c_uint64),
        *((name, c_uint32) for name in ("epoch", "scope", "hide_own", "auditd_pid")),
        *((name, c_uint32) for name in ("count_walks", "count_records", "count_events")),
        *((name, c_uint32) for name in ("count_samples", "own_pid")),
    )


class _TallyKey(ctypes.Structure):
    _fields_ = (
        ("epoch", c_uint32),
        ("kind", c_uint16),
        ("syscall", c_uint16),
        ("detail", c_uint64),
    )


class _ProcessKey(ctypes.Structure):
    _fields_ = (("epoch", c_uint32), ("pid", c_uint32), ("cgroup", c_uint64), ("comm", c_char * 16))


def _flat(array: ctypes.Array[ctypes.Array[c_uint64]]) -> memoryview:
    return memoryview(bytes(array)).cast("Q")


class TopMaps:
    def __init__(self, bpf: BpfObject) -> None:
        self._settings = _Settings()
        self._maps = {
            name: bpf.map(name)
            for name in ("settings", "meters", "tallies", "processes", "symbols", "parts")
        }

    def configure(self, **changes: int) -> None:
        for name, value in changes.items():
            setattr(self._settings, name, value)
        self._maps["settings"].set(0, self._settings)

    def meter(self, name: str) -> list[int]:
        """A value for each CPU."""
        values = _flat(self._maps["meters"].per_cpu(0, c_uint64 * len(METERS)))
        return values[METERS.index(name) :: len(METERS)].tolist()

    def count(self, group: str, on: bool) -> None:
        self.configure(**{_GROUPS[group].switch: on})

    def runs(self, group: str) -> list[int]:
        """Of the group's probes, for each CPU."""
        return self.meter(_GROUPS[group].meter)

    def fill_parts(self, table: bytearray) -> None:
        self._maps["parts"].set(0, (c_char * len(table)).from_buffer(table))

    def next_epoch(self, **changes: int) -> None:
        """What was counted so far can now be taken."""
        self.configure(epoch=self._settings.epoch + 1, **changes)

    def take_tallies(self) -> Iterator[Tally]:
        tallies = self._maps["tallies"]
        for key in tallies.all_keys(_TallyKey):
            if key.epoch != self._settings.epoch:
                values = _flat(tallies.per_cpu(key, c_uint64 * 3))
                tallies.delete(key)
                call = Call(key.syscall % COMPAT_FLAG, key.syscall >= COMPAT_FLAG)
                yield Tally(
                    key.kind,
                    call,
                    key.detail,
                    sum(values[::3]),
                    sum(values[1::3]),
                    sum(values[2::3]),
                )

    def take_processes(self) -> Iterator[tuple[Process, Usage]]:
        processes = self._maps["processes"]
        for key in processes.all_keys(_ProcessKey):
            if key.epoch != self._settings.epoch:
                samples, records, asleep_ns, events, paired, watched, unwatched = processes.get(
                    key, (c_uint64 * 7)()
                )
                processes.delete(key)
                yield (
                    Process(key.pid, key.comm.decode(errors="backslashreplace"), key.cgroup),
                    Usage(
                        samples, records, asleep_ns, paired, Sightings(events, watched, unwatched)
                    ),
                )

    def other_addresses(self) -> dict[int, int]:
        """Samples of the kernel outside audit, by the last address of their 16 bytes."""
        symbols = self._maps["symbols"]
        return {
            key.value + 15: symbols.get(key, c_uint64()).value for key in symbols.all_keys(c_uint64)
        }
