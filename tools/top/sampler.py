"""Timer sampling on every CPU. It needs no hardware counters."""

from __future__ import annotations

import ctypes
import errno
import os
import random
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.profile.parts import BITS, part_of
from auditlens.host import symbols
from auditlens.probes.libbpf import BpfObject
from auditlens.probes.perf_events import open_timer, set_rate

TEXT_BYTES = 1 << 18  # as in bpf/top/sampler.h
VARY_SECONDS, VARY_BY = 0.2, 0.02


def fill_parts(bpf: BpfObject) -> int:
    """Write the table of audit's functions, and return the address where it starts."""
    base = symbols.audit_symbols()["__audit_syscall_entry"] - TEXT_BYTES // 2
    table = bytearray(TEXT_BYTES // 4)
    for name, extent in symbols.audit_extents().items():
        first, end = (extent.start - base) // 4, (extent.stop - base + 3) // 4
        if 0 < first < end <= len(table) and (part := part_of(name)):
            table[first:end] = bytes([BITS[part]]) * (end - first)
    bpf.map("parts").set(0, (ctypes.c_char * len(table)).from_buffer(table))
    return base


def _open_timer(cpu: int, hz: float) -> int | None:
    """None for a CPU that is offline."""
    try:
        return open_timer(cpu, hz)
    except OSError as error:
        if error.errno == errno.ENODEV:
            return None
        raise AuditlensError(
            f"cannot sample CPU {cpu}: {error.strerror}",
            "run as root; where kernel.perf_event_paranoid is above 2, this needs CAP_SYS_ADMIN",
        ) from error


class Timers:
    """A fixed period can fall into step with a steady loop, and keep hitting the same code."""

    def __init__(self, hz: float) -> None:
        self.fds: list[int] = []
        self._hz, self._last = hz, time.monotonic()

    def vary(self) -> None:
        if (now := time.monotonic()) - self._last >= VARY_SECONDS:
            self._last, hz = now, self._hz * random.uniform(1 - VARY_BY, 1 + VARY_BY)
            for fd in self.fds:
                with suppress(OSError):  # its CPU has gone offline
                    set_rate(fd, hz)


@contextmanager
def sampling(bpf: BpfObject, hz: float) -> Iterator[Timers]:
    timers = Timers(hz)
    with ExitStack() as stack:
        for cpu in range(os.sysconf("SC_NPROCESSORS_CONF")):
            if (fd := _open_timer(cpu, hz)) is not None:
                stack.enter_context(bpf.attached("sample", perf_event=fd))
                timers.fds.append(fd)
        yield timers
