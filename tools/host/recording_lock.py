"""A lock that lets one recorder run at a time, since its probes would be in another's timings."""

from __future__ import annotations

import fcntl
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from auditlens.analysis.errors import AuditlensError

LOCK_DIR = "/run/auditlens"
LONGEST_WAIT = 180


def _try_lock(fd: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _wait_for(fd: int) -> None:
    print("another auditlens is recording; waiting for it to finish", file=sys.stderr)
    deadline = time.monotonic() + LONGEST_WAIT
    while not _try_lock(fd):
        if time.monotonic() > deadline:
            raise AuditlensError(
                f"another auditlens was still recording after {LONGEST_WAIT} s", "try again later"
            )
        time.sleep(0.2)


@contextmanager
def recording_lock() -> Iterator[None]:
    """Where /run is read-only, as in some containers, there is nothing to lock."""
    with ExitStack() as stack:
        with suppress(OSError):
            os.makedirs(LOCK_DIR, 0o700, exist_ok=True)
            stack.callback(os.close, fd := os.open(LOCK_DIR, os.O_RDONLY))
            if not _try_lock(fd):
                _wait_for(fd)
        yield


class Recorders:
    """Tells a process that stays on whether a recorder is at work, without opening a file."""

    def __init__(self) -> None:
        self._fd: int | None = None
        with suppress(OSError):
            os.makedirs(LOCK_DIR, 0o700, exist_ok=True)
            self._fd = os.open(LOCK_DIR, os.O_RDONLY)

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)

    def one_is_at_work(self) -> bool:
        if self._fd is None:
            return False
        if not _try_lock(self._fd):
            return True
        fcntl.flock(self._fd, fcntl.LOCK_UN)
        return False
