"""Following audit's status over time, from kernel memory where possible.

A netlink request is a poor way to poll. Over the backlog's limit its sender joins the queue of
sleeping tasks, and the kernel wakes only one of them at a time, so it delays the real ones.
"""

from __future__ import annotations

import re
import struct
from contextlib import suppress

from auditlens.analysis.errors import AuditlensError
from auditlens.host import requests, symbols
from auditlens.host.kcore import KernelMemory

EVENTS = "events"  # a key beside those of `auditctl -s`: the serial number of the latest event
MOST_SENDERS_ASLEEP = 3
_DAEMON = "daemon"  # the address of the kernel's note of its daemon, which changes with the daemon
_QUEUE_LENGTH = 16  # in struct sk_buff_head, after two pointers
# Key: the kernel's variable that holds it, and where in that variable.
_VARIABLES = {
    "enabled": ("audit_enabled", 0),
    "failure": ("audit_failure", 0),
    "rate_limit": ("audit_rate_limit", 0),
    "backlog_limit": ("audit_backlog_limit", 0),
    "backlog_wait_time": ("audit_backlog_wait_time", 0),
    "backlog_wait_time_actual": ("audit_backlog_wait_time_actual", 0),
    "lost": ("audit_lost", 0),
    "backlog": ("audit_queue", _QUEUE_LENGTH),
    _DAEMON: ("auditd_conn", 0),
}
_SETTINGS = ("failure", "rate_limit", "backlog_limit", "backlog_wait_time")
_NEARBY = 1024  # variables this close together come from one file, and are read in one call


def grown(before: dict[str, int], now: dict[str, int], name: str) -> int:
    """The counters can be reset, and then they count from zero."""
    return now[name] - before[name] if now[name] >= before[name] else now[name]


def events_between(before: dict[str, int], now: dict[str, int]) -> int | None:
    """Of the whole host, if the kernel's own count can be read."""
    return (now[EVENTS] - before[EVENTS]) % (1 << 32) if EVENTS in before else None


def _serial_address(neighbour: int) -> int | None:
    """The counter is local to audit_serial(). GCC names it serial.N, as it does other locals."""
    found = [
        address
        for name, address in symbols.audit_symbols().items()
        if re.fullmatch(r"serial\.\d+|audit_serial\.serial", name)
        and abs(address - neighbour) < _NEARBY
    ]
    return found[0] if len(found) == 1 else None


def _addresses(status: dict[str, int]) -> dict[str, int]:
    known, addresses = symbols.audit_symbols(), {}
    for key, (variable, offset) in _VARIABLES.items():
        if key in status or key == _DAEMON:
            if not known.get(variable):
                raise AuditlensError(f"{variable} is not in /proc/kallsyms")
            addresses[key] = known[variable] + offset
    if serial := _serial_address(addresses["lost"]):
        addresses[EVENTS] = serial
    return addresses


class _Variables:
    def __init__(self, status: dict[str, int]) -> None:
        self._addresses = sorted(_addresses(status).items(), key=lambda item: item[1])
        self.memory = KernelMemory()

    def read(self) -> dict[str, int]:
        values, start, block = {}, 0, b""
        for key, address in self._addresses:
            if address + 4 > start + len(block):
                start, block = address, self.memory.read(address, _NEARBY)
            (values[key],) = struct.unpack_from("I", block, address - start)
        return values


class StatusReader:
    """It starts from a status that netlink gave, and polls netlink until `use_memory` works."""

    def __init__(self, status: dict[str, int]) -> None:
        self._status = status
        self._variables: _Variables | None = None

    def use_memory(self) -> None:
        """Kernel memory is trusted only if it holds the settings that netlink reported."""
        if self._variables:
            return
        with suppress(AuditlensError, OSError):
            variables = _Variables(self._status)
            values = variables.read()
            if all(values.get(name) == self._status.get(name) for name in _SETTINGS):
                self._variables, self._status = variables, {**self._status, **values}
            else:
                variables.memory.close()

    @property
    def reads_memory(self) -> bool:
        return self._variables is not None

    def doubt_the_daemon(self) -> None:
        """The next reading asks for its pid, since a new daemon's note can have the old address."""
        if self._variables:
            self._status = {**self._status, _DAEMON: -1}

    def close(self) -> None:
        if self._variables:
            self._variables.memory.close()
            self._variables = None

    def read(self, *, last: bool = False, from_thread: bool = False) -> dict[str, int]:
        """The previous status stands if the kernel holds too many senders, unless this is last."""
        values = self._variables.read() if self._variables else {}
        new_daemon = values.get(_DAEMON) != self._status.get(_DAEMON)
        if new_daemon or (not values and (last or requests.senders_asleep() < MOST_SENDERS_ASLEEP)):
            values.update(requests.read_status(from_thread))
        self._status = {**self._status, **values}
        return self._status
