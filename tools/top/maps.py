"""The maps of bpf/top.bpf.c."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from ctypes import c_char, c_uint16, c_uint32, c_uint64
from enum import IntEnum
from typing import Any, Literal, NamedTuple, get_args

from auditlens.analysis.profile.processes import Process, Usage
from auditlens.analysis.profile.rates import Sightings
from auditlens.analysis.rules.calls import Call
from auditlens.probes.libbpf import BpfObject, possible_cpus
from auditlens.top.observer import EVENTS, RECORDS, WALKS

COMPAT_FLAG = 0x8000
Meter = Literal[
    "walk_runs",
    "record_runs",
    "event_runs",
    "own_events",
    "sibling_samples",
    "samples",
    "sampler_ns",
    "rule_changes",
    "tallies_dropped",
    "processes_dropped",
    "symbols_dropped",
]
_RUNS: dict[str, Meter] = {WALKS: "walk_runs", EVENTS: "event_runs", RECORDS: "record_runs"}
_SWITCHES = {WALKS: "count_walks", EVENTS: "count_events", RECORDS: "count_records"}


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


# These mirror the structs of bpf/top/tally.h.
class Settings(ctypes.Structure):
    __slots__ = ()  # so that setting a member that does not exist is an error
    _fields_ = (
        ("exit_list", c_uint64),
        ("text_base", c_uint64),
        *((name, c_uint32) for name in ("epoch", "scope", "hide_own", "auditd_pid")),
        *((name, c_uint32) for name in ("count_walks", "count_records", "count_events")),
        *((name, c_uint32) for name in ("count_samples", "own_pid")),
    )


class TallyKey(ctypes.Structure):
    _fields_ = (
        ("epoch", c_uint32),
        ("kind", c_uint16),
        ("syscall", c_uint16),
        ("detail", c_uint64),
    )


class ProcessKey(ctypes.Structure):
    _fields_ = (("epoch", c_uint32), ("pid", c_uint32), ("cgroup", c_uint64), ("comm", c_char * 16))


class TallyValue(ctypes.Structure):
    _fields_ = (("count", c_uint64), ("timed", c_uint64), ("sum_ns", c_uint64))


class ProcessValue(ctypes.Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("samples", "records", "asleep_ns", "events")),
        ("events_with_records", c_uint64),
        ("watched_logging", c_uint64),
        ("unwatched_logging", c_uint64),
    )


class Meters(ctypes.Structure):
    _fields_ = tuple((name, c_uint64) for name in get_args(Meter))


def _on_each_cpu(values: ctypes.Array[Any], kind: Any, member: str) -> memoryview:
    """One 64-bit member of every CPU's struct. With hundreds of CPUs, a loop would be too slow."""
    words = memoryview(bytes(values)).cast("Q")
    return words[getattr(kind, member).offset // 8 :: ctypes.sizeof(kind) // 8]


class TopMaps:
    def __init__(self, bpf: BpfObject) -> None:
        self._settings = Settings()
        self._maps = {
            name: bpf.map(name)
            for name in ("settings", "meters", "tallies", "processes", "symbols", "parts")
        }

    def configure(self, **changes: int) -> None:
        for name, value in changes.items():
            setattr(self._settings, name, value)
        self._maps["settings"].set(0, self._settings)

    def clear(self) -> None:
        """Forget what an earlier profile counted, even one that was killed halfway."""
        self._settings = Settings()
        self.configure()
        self._maps["meters"].set(0, (Meters * possible_cpus())())
        for name, kind in (("tallies", TallyKey), ("processes", ProcessKey), ("symbols", c_uint64)):
            for key in self._maps[name].all_keys(kind):
                self._maps[name].delete(key)

    def meter(self, name: Meter) -> list[int]:
        """A value for each CPU."""
        return _on_each_cpu(self._maps["meters"].per_cpu(0, Meters), Meters, name).tolist()

    def count(self, group: str, on: bool) -> None:
        self.configure(**{_SWITCHES[group]: on})

    def runs(self, group: str) -> list[int]:
        """Of the group's probes, for each CPU."""
        return self.meter(_RUNS[group])

    def fill_parts(self, table: bytearray) -> None:
        self._maps["parts"].set(0, (c_char * len(table)).from_buffer(table))

    def next_epoch(self, **changes: int) -> None:
        """What was counted so far can now be taken."""
        self.configure(epoch=self._settings.epoch + 1, **changes)

    def take_tallies(self) -> Iterator[Tally]:
        tallies = self._maps["tallies"]
        for key in tallies.all_keys(TallyKey):
            if key.epoch != self._settings.epoch:
                values = tallies.per_cpu(key, TallyValue)
                tallies.delete(key)
                yield Tally(
                    key.kind,
                    Call(key.syscall % COMPAT_FLAG, compat=key.syscall >= COMPAT_FLAG),
                    key.detail,
                    hits=sum(_on_each_cpu(values, TallyValue, "count")),
                    timed=sum(_on_each_cpu(values, TallyValue, "timed")),
                    sum_ns=sum(_on_each_cpu(values, TallyValue, "sum_ns")),
                )

    def take_processes(self) -> Iterator[tuple[Process, Usage]]:
        processes = self._maps["processes"]
        for key in processes.all_keys(ProcessKey):
            if key.epoch != self._settings.epoch:
                value = processes.get(key, ProcessValue())
                processes.delete(key)
                logged = Sightings(value.events, value.watched_logging, value.unwatched_logging)
                yield (
                    Process(key.pid, key.comm.decode(errors="backslashreplace"), key.cgroup),
                    Usage(
                        value.samples,
                        value.records,
                        value.asleep_ns,
                        value.events_with_records,
                        logged,
                    ),
                )

    def other_addresses(self) -> dict[int, int]:
        """Samples of the kernel outside audit, by the last address of their 16 bytes."""
        symbols = self._maps["symbols"]
        return {
            key.value + 15: symbols.get(key, c_uint64()).value for key in symbols.all_keys(c_uint64)
        }
