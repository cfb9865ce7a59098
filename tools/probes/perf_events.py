"""The perf events that BPF programs attach to: timers and kprobes."""

from __future__ import annotations

import ctypes
import fcntl
import os
import platform
import struct

from auditlens.analysis import syscalls
from auditlens.host import symbols
from auditlens.host.facts import read_text

_SOFTWARE, _CPU_CLOCK, _FD_CLOEXEC = 1, 0, 8
_ATTRIBUTES = struct.Struct("IIQQ40xQ40x")  # type, size, config, period, config2
_IOC_PERIOD = 0x40082404
_KPROBE_TYPE = "/sys/bus/event_source/devices/kprobe/type"


def _open(kind: int, config: int, period: int, address: int, cpu: int) -> int:
    attributes = _ATTRIBUTES.pack(kind, _ATTRIBUTES.size, config, period, address)
    number = syscalls.numbers(platform.machine())["perf_event_open"]
    rest = map(ctypes.c_long, (-1, cpu, -1, _FD_CLOEXEC))
    if (fd := int(ctypes.CDLL(None, use_errno=True).syscall(number, attributes, *rest))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd


def open_timer(cpu: int, hz: float) -> int:
    return _open(_SOFTWARE, _CPU_CLOCK, round(1e9 / hz), 0, cpu)


def set_rate(timer: int, hz: float) -> None:
    fcntl.ioctl(timer, _IOC_PERIOD, struct.pack("Q", round(1e9 / hz)))


def open_kprobe(function: str, returns: bool) -> int | None:
    """By address: given a name, kernels before 6.2 search all their symbols, several times."""
    kind, address = read_text(_KPROBE_TYPE), symbols.audit_symbols().get(function)
    try:
        return _open(int(kind), returns, 0, address, 0) if kind and address else None
    except OSError:
        return None
