"""Timer sampling on every CPU. It needs no hardware counters."""

from __future__ import annotations

import ctypes
import errno
import os
import platform
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from auditlens.analysis import syscalls
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.profile.parts import BITS, part_of
from auditlens.host import symbols
from auditlens.probes.libbpf import BpfObject

TEXT_BYTES = 1 << 18  # as in bpf/top/sampler.h
PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, PERF_FLAG_FD_CLOEXEC = 1, 0, 8
ATTRIBUTES_BYTES = 112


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
    head = struct.pack(
        "IIQQ", PERF_TYPE_SOFTWARE, ATTRIBUTES_BYTES, PERF_COUNT_SW_CPU_CLOCK, round(1e9 / hz)
    )
    number = syscalls.numbers(platform.machine())["perf_event_open"]
    rest = map(ctypes.c_long, (-1, cpu, -1, PERF_FLAG_FD_CLOEXEC))
    fd = int(
        ctypes.CDLL(None, use_errno=True).syscall(
            number, head.ljust(ATTRIBUTES_BYTES, b"\0"), *rest
        )
    )
    if fd >= 0:
        return fd
    if ctypes.get_errno() == errno.ENODEV:
        return None
    raise AuditlensError(
        f"cannot sample CPU {cpu}: {os.strerror(ctypes.get_errno())}",
        "run as root; where kernel.perf_event_paranoid is above 2, this needs CAP_SYS_ADMIN",
    )


@contextmanager
def sampling(bpf: BpfObject, hz: float) -> Iterator[None]:
    with ExitStack() as stack:
        for cpu in range(os.sysconf("SC_NPROCESSORS_CONF")):
            if (fd := _open_timer(cpu, hz)) is not None:
                stack.enter_context(bpf.attached("sample", perf_event=fd))
        yield
