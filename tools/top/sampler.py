"""Timer sampling on every CPU. It needs no hardware counters."""

from __future__ import annotations

import errno
import os
import random
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.profile.parts import BITS, part_of
from auditlens.host import facts, limits, symbols
from auditlens.probes.perf_events import set_rate

TEXT_BYTES = 1 << 18  # as in bpf/top/sampler.h
HZ_PER_PERCENT, FASTEST_HZ = 297.0, 997.0  # odd rates do not beat with the kernel's tick
VARY_SECONDS, VARY_BY = 0.2, 0.02
VARIED_AT_ONCE = 8  # each takes a syscall, and interrupts its CPU


def hz_for(budget: float | None) -> float:
    return min(HZ_PER_PERCENT * (budget or 1), FASTEST_HZ)


class PartsTable(NamedTuple):
    """An address, and for every 4 bytes of code from there the bit of the part that they are in."""

    base: int
    bits: bytearray

    def on(self, chain: memoryview) -> int:
        """The bits of all the parts in a call chain."""
        found, base = 0, self.base
        for depth, address in enumerate(chain):
            # A return address is the first byte after the call, which may be in the next function.
            offset = address - base - (1 if depth else 0)
            if 0 <= offset < TEXT_BYTES:
                found |= self.bits[offset // 4]
        return found


@cache
def parts_table() -> PartsTable:
    base = symbols.audit_symbols()["__audit_syscall_entry"] - TEXT_BYTES // 2
    table = bytearray(TEXT_BYTES // 4)
    for name, extent in symbols.audit_extents().items():
        first, end = (extent.start - base) // 4, (extent.stop - base + 3) // 4
        if 0 < first < end <= len(table) and (part := part_of(name)):
            table[first:end] = bytes([BITS[part]]) * (end - first)
    return PartsTable(base, table)


def on_every_cpu(open_timer: Callable[[int], int], keep: Callable[[int], object]) -> list[int]:
    """Open a timer for each CPU, and hand it to `keep`, which must close it. Returns the timers."""
    cpus, timers = facts.online_cpu_numbers(), []
    limits.allow_descriptors(2 * len(cpus))  # a link or a mapping takes a second one
    for cpu in cpus:
        try:
            timer = open_timer(cpu)
        except OSError as error:
            if error.errno == errno.ENODEV:  # it has just gone offline
                continue
            if error.errno == errno.EMFILE:
                raise
            raise AuditlensError(
                f"cannot sample CPU {cpu}: {os.strerror(error.errno or 0)}",
                "run as root; with kernel.perf_event_paranoid above 2, this needs CAP_SYS_ADMIN",
            ) from error
        keep(timer)
        timers.append(timer)
    return timers


class Timers:
    """A fixed period can fall into step with a steady loop, and keep hitting the same code."""

    def __init__(self, fds: list[int], hz: float) -> None:
        self._fds, self._hz, self._last = deque(fds), hz, time.monotonic()

    def vary(self) -> None:
        if (now := time.monotonic()) - self._last >= VARY_SECONDS:
            self._last, hz = now, self._hz * random.uniform(1 - VARY_BY, 1 + VARY_BY)
            for _ in range(min(len(self._fds), VARIED_AT_ONCE)):
                self._fds.rotate()
                with suppress(OSError):  # its CPU has gone offline
                    set_rate(self._fds[0], hz)
