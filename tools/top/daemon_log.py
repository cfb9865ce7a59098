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
    """Following it takes only `stat`. The file is opened only when it is read."""

    def __init__(self, path: str) -> None:
        self.path, self.grown = path, 0
        now = os.stat(path)
        self._inode, self._size = now.st_ino, now.st_size
        self._starts = {self._inode: self._size}  # where the run's part of each file begins
        self._open: tuple[int, int] | None = None  # an inode, and our descriptor for it

    def restart(self) -> None:
        """What the log holds now is from before the run."""
        self.growth()
        self.grown, self._starts = 0, {self._inode: self._size}

    def close(self) -> None:
        if self._open:
            os.close(self._open[1])
            self._open = None

    def _names(self) -> list[str]:
        """Newest first. auditd rotates to NAME.1, NAME.2 and so on."""
        return [self.path, *(f"{self.path}.{number}" for number in range(1, ROTATIONS_FOLLOWED))]

    def growth(self) -> list[Growth]:
        """Since the last call, oldest first."""
        found: list[Growth] = []
        with suppress(OSError):  # the oldest file has been reached, or the disk has failed
            for path in self._names():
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
        for part in found:
            if not part.start:  # a new file, which may have the inode of one that was deleted
                self._starts.pop(part.inode, None)
                self._starts[part.inode] = 0
        self._starts = dict(list(self._starts.items())[-ROTATIONS_FOLLOWED:])
        return [part for part in found if part.end > part.start]

    def of_the_run(self) -> list[Growth]:
        """All that `growth` has found and rotation has not yet deleted, oldest first."""
        found: list[Growth] = []
        with suppress(FileNotFoundError):
            for path in self._names():
                file = os.stat(path)
                if file.st_ino in self._starts:
                    end = self._size if file.st_ino == self._inode else file.st_size
                    found.insert(0, Growth(path, file.st_ino, self._starts[file.st_ino], end))
        return [part for part in found if part.end > part.start]

    def written(self, start: int, end: int) -> list[Growth]:
        """What came between two earlier values of `grown`, as far as rotation has left it."""
        self.growth()
        found: list[Growth] = []
        after = self.grown  # its value at the end of the file at hand
        with suppress(FileNotFoundError):
            for path in self._names():
                file = os.stat(path)
                size = self._size if file.st_ino == self._inode else file.st_size
                before = after - size
                span = max(start - before, 0), min(end - before, size)
                found.insert(0, Growth(path, file.st_ino, *span))
                if (after := before) <= start:
                    break
        return [part for part in found if part.end > part.start]

    def read(self, part: Growth, start: int, size: int) -> bytes:
        return os.pread(self._descriptor(part), size, start)

    def _descriptor(self, part: Growth) -> int:
        """It is kept, since many rule sets log each opening of the log."""
        if not self._open or self._open[0] != part.inode:
            self.close()
            self._open = part.inode, os.open(part.path, os.O_RDONLY)
        return self._open[1]

    def slices(self, part: Growth, most: int) -> Iterator[Slice]:
        """All of it if it is short, or else a random slice of each of `most` stretches."""
        length = part.end - part.start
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
            text = self.read(part, start - before, before + size + AFTER)
            yield Slice(text, before, before + size, length / (len(starts) * size))
