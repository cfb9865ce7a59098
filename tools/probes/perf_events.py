"""Perf events: timers and tracepoints to sample with, and kprobes for BPF programs to attach to."""

from __future__ import annotations

import ctypes
import fcntl
import os
import platform
import struct

from auditlens.analysis import syscalls
from auditlens.host import symbols
from auditlens.host.facts import read_text

_SOFTWARE, _TRACEPOINT, _CPU_CLOCK, _FD_CLOEXEC = 1, 2, 0, 8
# struct perf_event_attr: type, size, config, period, sample_type, flags, config2, sample_max_stack
_ATTRIBUTES = struct.Struct("IIQQQ8xQ16xQ36xH2x")
_IOC_ENABLE, _IOC_DISABLE, _IOC_PERIOD, _IOC_SET_FILTER = 0x2400, 0x2401, 0x40082404, 0x40082406
_KPROBE_TYPE = "/sys/bus/event_source/devices/kprobe/type"
_SAMPLE_TID, _SAMPLE_TIME, _SAMPLE_CALLCHAIN, _SAMPLE_RAW = 1 << 1, 1 << 2, 1 << 5, 1 << 10
_DISABLED, _EXCLUDE_IDLE, _REPORT_NAMES, _REPORT_FORKS = 1 << 0, 1 << 7, 1 << 9, 1 << 13
_TIME_IN_REPORTS, _NO_USER_CHAIN = 1 << 18, 1 << 22
_FRAMES = 40  # as in bpf/top/sampler.h


def _open(
    kind: int,
    config: int,
    cpu: int,
    *,
    period: int = 0,
    address: int = 0,
    sample: int = 0,
    flags: int = 0,
) -> int:
    frames = _FRAMES if sample & _SAMPLE_CALLCHAIN else 0
    attributes = _ATTRIBUTES.pack(
        kind, _ATTRIBUTES.size, config, period, sample, flags, address, frames
    )
    number = syscalls.numbers(platform.machine())["perf_event_open"]
    rest = map(ctypes.c_long, (-1, cpu, -1, _FD_CLOEXEC))
    if (fd := int(ctypes.CDLL(None, use_errno=True).syscall(number, attributes, *rest))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd


def open_timer(cpu: int, hz: float) -> int:
    """For a BPF program to run on."""
    return _open(_SOFTWARE, _CPU_CLOCK, cpu, period=round(1e9 / hz))


def open_chain_timer(cpu: int, hz: float, with_lineage: bool = True) -> int:
    """One that writes each kernel call chain to its buffer, once it is enabled.

    `with_lineage` adds every fork and every new name of a process.
    """
    reports = _TIME_IN_REPORTS | (_REPORT_NAMES | _REPORT_FORKS if with_lineage else 0)
    return _open(
        _SOFTWARE,
        _CPU_CLOCK,
        cpu,
        period=round(1e9 / hz),
        sample=_SAMPLE_TID | _SAMPLE_TIME | _SAMPLE_CALLCHAIN,
        flags=_DISABLED | _EXCLUDE_IDLE | _NO_USER_CHAIN | reports,
    )


def open_tracepoint(tracepoint: int, cpu: int, period: int, condition: str) -> int:
    """Once enabled, it counts the hits that meet the condition, and samples one in `period`."""
    sample, flags = _SAMPLE_TID | _SAMPLE_TIME | _SAMPLE_RAW, _DISABLED | _TIME_IN_REPORTS
    fd = _open(_TRACEPOINT, tracepoint, cpu, period=period, sample=sample, flags=flags)
    try:
        fcntl.ioctl(fd, _IOC_SET_FILTER, condition.encode() + b"\0")
    except OSError:
        os.close(fd)
        raise
    return fd


def count_of(event: int) -> int:
    return int(struct.unpack("Q", os.read(event, 8))[0])


def enable(timer: int, on: bool) -> None:
    fcntl.ioctl(timer, _IOC_ENABLE if on else _IOC_DISABLE)


def set_rate(timer: int, hz: float) -> None:
    fcntl.ioctl(timer, _IOC_PERIOD, struct.pack("Q", round(1e9 / hz)))


def open_kprobe(function: str, returns: bool) -> int | None:
    """By address: given a name, kernels before 6.2 search all their symbols, several times."""
    kind, address = read_text(_KPROBE_TYPE), symbols.audit_symbols().get(function)
    try:
        return _open(int(kind), returns, 0, address=address) if kind and address else None
    except OSError:
        return None
