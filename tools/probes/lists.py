"""Copying the kernel's linked lists, a few nodes at a time, as bpf/entries.bpf.c does."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from ctypes import c_uint32, c_uint64

from auditlens.analysis.rules.model import Rule
from auditlens.analysis.schema import PROCESSES_SEARCHED, BusyTasks, StructOffsets
from auditlens.probes.backends import Backend
from auditlens.probes.checked import KernelEntry, all_hold
from auditlens.probes.loaded import BpfError, on_tracepoint

CHUNK = 16
MAX_PROCESSES = 1 << 22
BUSY_TASKS = 32
_OFFSETS = ("list", "rule", "mask", "field_count", "fields", "rule_list", "prio")


# These mirror the structs of bpf/entries.bpf.c.
class KernelProcess(ctypes.Structure):
    _fields_ = (
        ("task", c_uint64),
        ("context", c_uint64),
        ("system_ns", c_uint64),
        ("id_lines", c_uint64 * 3),
        ("pid", c_uint32),
        ("is_user", c_uint32),
    )


class Exchange(ctypes.Structure):
    _fields_ = (
        ("caller", c_uint64),
        ("head", c_uint64),
        ("cursor", c_uint64),
        ("link_offset", c_uint32),
        ("count", c_uint32),
        ("entries", KernelEntry * CHUNK),
        ("processes", KernelProcess * CHUNK),
    )


class KernelOffsets(ctypes.Structure):
    _fields_ = (
        ("context", c_uint64),
        ("task_node", c_uint64),
        *((name, c_uint32) for name in ("context_size", "context_major", "entry_size", *_OFFSETS)),
        ("busy_in_task", c_uint32 * 7),
        ("busy_in_context", c_uint32 * 6),
    )


class KernelLists:
    def __init__(self, backend: Backend) -> None:
        self._bpf = backend.load("entries", ["read_offsets", "read_entries", "read_processes"])
        self.on_demand = True  # or else through a tracepoint
        try:
            try:
                self._chunks("read_offsets")
            except BpfError:
                self.on_demand = False
                self._chunks("read_offsets")
            self._offsets = self._bpf.map("offsets").get(0, KernelOffsets())
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._bpf.close()

    @property
    def context_address(self) -> int:
        """This thread's audit_context, or 0 if it has none."""
        return int(self._offsets.context)

    @property
    def struct_offsets(self) -> StructOffsets:
        found = self._offsets
        return {
            "entry_size": found.entry_size,
            "offsets": {name: getattr(found, name) for name in _OFFSETS},
            "context_size": found.context_size or None,
            "context_major": found.context_major or None,
        }

    def offset(self, member: str) -> int:
        return int(getattr(self._offsets, member))

    def _trigger(self, program: str) -> AbstractContextManager[Callable[[], None]]:
        if self.on_demand:
            return nullcontext(lambda: self._bpf.run(program))
        return on_tracepoint(self._bpf, program)

    def _chunks(self, program: str, head: int = 0, limit: int = 0, link: int = 0) -> list[Exchange]:
        exchange, cursor, chunks = self._bpf.map("exchange"), head, []
        with self._trigger(program) as fire:
            while True:
                exchange.set(0, Exchange(threading.get_native_id(), head, cursor, link))
                fire()
                chunks.append(chunk := exchange.get(0, Exchange()))
                if chunk.count < CHUNK or CHUNK * len(chunks) >= limit:
                    return chunks
                cursor = chunk.cursor

    def entries(self, start: int, limit: int, link: str = "list") -> list[KernelEntry]:
        """The nodes after `start` on its ring, each read as the `link` member of an entry."""
        chunks = self._chunks("read_entries", start, limit, self.offset(link))
        return [entry for chunk in chunks for entry in chunk.entries[: chunk.count]][:limit]

    def is_head(self, address: int, rules: Sequence[Rule], link: str = "list") -> bool:
        """Does the ring hold exactly these rules, and then come back?"""
        chunks = self._chunks("read_entries", address, len(rules) + 1, self.offset(link))
        entries = [entry for chunk in chunks for entry in chunk.entries[: chunk.count]]
        return bool(address) and chunks[-1].cursor == address and all_hold(entries, rules)

    def _other_processes(self, limit: int) -> list[KernelProcess]:
        """The user processes among the next so many after this one, which is never among them."""
        chunks = self._chunks("read_processes", self._offsets.task_node, limit)
        return [p for chunk in chunks for p in chunk.processes[: chunk.count] if p.is_user]

    def processes_without_context(self) -> tuple[list[int], int]:
        """The ids of user processes that audit cannot see, and how many there are in all."""
        others = self._other_processes(MAX_PROCESSES)
        return [process.pid for process in others if not process.context], len(others) + 1

    def busy_tasks(self, pids: Collection[int] = ()) -> BusyTasks | None:
        """Those processes, or else the audited ones that have spent longest in the kernel."""
        audited = [
            process
            for process in self._other_processes(PROCESSES_SEARCHED)
            if process.context and (not pids or process.pid in pids)
        ]
        audited.sort(key=lambda process: process.system_ns, reverse=True)
        if not audited:
            return None
        in_context = sorted({0, *self._offsets.busy_in_context})
        return {
            "addresses": [
                [hex(address) for address in (p.task, p.context, *p.id_lines) if address]
                for p in audited[:BUSY_TASKS]
            ],
            "task_offsets": sorted({0, *self._offsets.busy_in_task}),
            "context_offsets": in_context if self._offsets.context_size else None,
        }
