"""The log that auditd writes: how fast it grows, and slices of what is new in it."""

from __future__ import annotations

import os
import random
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from auditlens.host.facts import read_text

ROTATIONS_FOLLOWED = 8
SLICE_BYTES = 1024
BEFORE, AFTER = 300, 3000  # a line's start before a slice, and the rest of an event after it


class Growth(NamedTuple):
    """New bytes in one file."""

    path: str
    inode: int
    start: int
    end: int


class Slice(NamedTuple):
    text: bytes
    start: int  # the slice itself, within the text
    end: int
    weight: float  # how many times its own length it stands for


def log_of(daemon: int) -> str | None:
    """The file that auditd has open for appending. With `write_logs = no` there is none."""
    if read_text(f"/proc/{daemon}/comm") != "auditd":
        return None
    with suppress(OSError):
        for fd in os.listdir(f"/proc/{daemon}/fd"):
            target = os.readlink(f"/proc/{daemon}/fd/{fd}")
            if int(fd) > 2 and target.startswith("/") and not target.startswith("/dev/"):
                flags = re.search(r"flags:\s*(\d+)", read_text(f"/proc/{daemon}/fdinfo/{fd}") or "")
                if flags and int(flags[1], 8) & os.O_APPEND:
                    return target
    return None


class DaemonLog:
    """Following it takes only `stat`. The file is opened for `slices` alone."""

    def __init__(self, path: str) -> None:
        self.path, self.grown = path, 0
        now = os.stat(path)
        self._inode, self._size = now.st_ino, now.st_size
        self._open: tuple[int, int] | None = None  # an inode, and our descriptor for it

    def close(self) -> None:
        if self._open:
            os.close(self._open[1])
            self._open = None

    def growth(self) -> list[Growth]:
        """Since the last call, oldest first. auditd rotates to NAME.1, NAME.2 and so on."""
        found: list[Growth] = []
        with suppress(FileNotFoundError):
            for number in range(ROTATIONS_FOLLOWED):
                path = f"{self.path}.{number}" if number else self.path
                file = os.stat(path)
                known = file.st_ino == self._inode
                start = self._size if known and file.st_size >= self._size else 0
                found.insert(0, Growth(path, file.st_ino, start, file.st_size))
                if known:
                    break
        if found and found[0].inode != self._inode:  # ours is gone, so the older ones are not new
            found = found[-1:]
        if found:
            self._inode, self._size = found[-1].inode, found[-1].end
        self.grown += sum(part.end - part.start for part in found)
        return [part for part in found if part.end > part.start]

    def _descriptor(self, part: Growth) -> int:
        """It is kept, since many rule sets log each opening of the log."""
        if not self._open or self._open[0] != part.inode:
            self.close()
            self._open = part.inode, os.open(part.path, os.O_RDONLY)
        return self._open[1]

    def slices(self, part: Growth, most: int) -> Iterator[Slice]:
        """All of it if it is short, or else a random slice of each of `most` stretches."""
        fd, length = self._descriptor(part), part.end - part.start
        if length <= most * SLICE_BYTES:
            starts, size = [part.start], length
        else:
            stretch, size = length / most, SLICE_BYTES
            starts = [
                part.start + int(n * stretch + random.uniform(0, stretch - size))
                for n in range(most)
            ]
        for start in starts:
            before = min(start, BEFORE)
            text = os.pread(fd, before + size + AFTER, start - before)
            yield Slice(text, before, before + size, length / (len(starts) * size))
