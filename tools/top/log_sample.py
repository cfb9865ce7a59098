"""What auditd wrote in some stretch of time, through the log scanner."""

from __future__ import annotations

import random
import re
from collections.abc import Sequence
from contextlib import closing

from auditlens.analysis.logs.tally import Tally
from auditlens.log.scanner import FOREVER_MS, Scanner
from auditlens.top.daemon_log import DaemonLog, Growth

SLICES, SLICE_BYTES = 128, 64 << 10  # up to their product, all of it is read
_STAMP = re.compile(rb"audit\([\d.:]+\)")


def whole_events(text: bytes) -> bytes:
    """A slice begins and ends within an event, and those two are left out."""
    lines = text.split(b"\n")[1:-1]
    cut = [found[0] for line in lines[:1] + lines[-1:] if (found := _STAMP.search(line))]
    return b"".join(line + b"\n" for line in lines if not any(stamp in line for stamp in cut))


def _feed(scanner: Scanner, log: DaemonLog, part: Growth, all_bytes: int, most: int) -> None:
    length = part.end - part.start
    if all_bytes <= most * SLICE_BYTES:
        scanner.feed(log.read(part, part.start, length))
    elif slices := round(most * length / all_bytes):
        stretch = length / slices
        for number in range(slices):
            start = part.start + int(number * stretch + random.uniform(0, stretch - SLICE_BYTES))
            scanner.feed(whole_events(log.read(part, max(start, 0), SLICE_BYTES)))
    scanner.end_file()
    scanner.take_notes()


def tally_of(
    log: DaemonLog,
    parts: Sequence[Growth],
    slices: int = SLICES,
    since_ms: int = 0,
    until_ms: int = FOREVER_MS,
) -> Tally:
    """All of them, or slices that are spread evenly. auditlens's own events are left out."""
    with closing(Scanner(since_ms, until_ms, hide_own=True)) as scanner:
        for part in parts:
            _feed(scanner, log, part, sum(each.end - each.start for each in parts), slices)
        scanner.close_events()
        return scanner.tally()


def tally_of_the_run(log: DaemonLog) -> Tally:
    return tally_of(log, log.of_the_run())
