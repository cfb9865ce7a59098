"""Noticing another run's probes, which would add their own cost to our timings."""

from __future__ import annotations

import fcntl
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from auditlens.host.facts import read_text
from auditlens.host.recording_lock import LOCK_DIR

MARK = f"{LOCK_DIR}/probing"
TRACED = "/sys/kernel/tracing/enabled_functions"  # kprobes and fentry both show here
LONGEST_WAIT = 20


@contextmanager
def announced() -> Iterator[None]:
    """Tell other runs that this one attaches probes. Any number may, and none waits."""
    with ExitStack() as stack:
        with suppress(OSError):  # /run is read-only in some containers
            os.makedirs(LOCK_DIR, 0o700, exist_ok=True)
            stack.callback(os.close, fd := os.open(MARK, os.O_WRONLY | os.O_CREAT, 0o600))
            fcntl.flock(fd, fcntl.LOCK_SH)
            os.utime(fd)
        yield


def _last_announcement() -> int | None:
    with suppress(OSError):
        return os.stat(MARK).st_mtime_ns
    return None


def _probes_of_others() -> str | None:
    with suppress(FileNotFoundError, PermissionError), open(MARK, "rb") as mark:
        try:
            fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return "another auditlens has probes on audit"
    hooks = r"^(?:__audit_syscall_\w+|_*audit_filter_(?:op|syscall|rules))\b"
    found = re.search(hooks, read_text(TRACED) or "", re.MULTILINE)
    return f"another tracer has a probe on {found[0]}" if found else None


class Undisturbed:
    """Make one before timing anything, while none of our own probes is attached."""

    def __init__(self, wait: bool = True) -> None:
        if (others := _probes_of_others()) and wait:
            print(f"{others}; waiting up to {LONGEST_WAIT} s for it to finish", file=sys.stderr)
        deadline = time.monotonic() + LONGEST_WAIT
        while wait and others and time.monotonic() < deadline:
            time.sleep(0.5)
            others = _probes_of_others()
        self.at_start, self._announcement = others, _last_announcement()

    def disturbance(self) -> str | None:
        """What was in the timings since then, if anything."""
        if _last_announcement() != self._announcement:
            return "another auditlens attached probes to audit meanwhile"
        return self.at_start or _probes_of_others()
