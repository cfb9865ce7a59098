"""Watching for a stall from a second thread, while the first loads BPF programs.

The kernel logs a syscall event with each load. If a stall begins after the gate has let BPF in,
each of the remaining loads sleeps on the backlog, and the verdict must not wait for them.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from auditlens.top.backlog import BacklogWatch

POLL_SECONDS = 0.5


@contextmanager
def looking_out(backlog: BacklogWatch, on_stall: Callable[[], None]) -> Iterator[None]:
    """Until the block ends, nobody else may poll `backlog`."""
    backlog.reader.use_memory()  # each netlink request in a stall would add a sleeping task
    done = threading.Event()

    def look() -> None:
        with suppress(OSError):  # the first thread will meet the same error, and report it
            while not done.wait(POLL_SECONDS):
                backlog.poll()
                if backlog.stalled:
                    on_stall()
                    return

    thread = threading.Thread(target=look)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
