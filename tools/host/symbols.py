"""The kernel symbols that the probes need, from /proc/kallsyms."""

from __future__ import annotations

import os
import re
from bisect import bisect
from collections.abc import Collection, Iterator
from functools import cache

# The probes calibrate themselves on this syscall, whose body is a few instructions.
CALIBRATION_SYSCALL = "sched_get_priority_min"
LIST_HEAD_BYTES = 16
EXIT_LIST = 4

_PARTS = (b"audit", b" serial.", CALIBRATION_SYSCALL.encode())  # of the names that are wanted
_WANTED = re.compile(
    rb"^(\w+) . (\S*(?:audit|%s)\S*|serial\.\d+).*\n(?=(\w*))" % CALIBRATION_SYSCALL.encode(),
    re.MULTILINE,
)
_PIECE, _PIECES = 2048, 256
_BLOCK = 1 << 14


def _blocks() -> Iterator[bytes]:
    """/proc/kallsyms in blocks of whole lines, for a few dozen syscalls rather than thousands.

    A read gives at most a page, and a rule may log each one. But readv goes on to its next buffer
    for as long as the last one was filled, and half a page always is.
    """
    buffer = memoryview(bytearray(_PIECE * _PIECES))
    pieces = [buffer[start : start + _PIECE] for start in range(0, len(buffer), _PIECE)]
    fd, unfinished = os.open("/proc/kallsyms", os.O_RDONLY), b""
    try:
        while size := os.readv(fd, pieces):
            for start in range(0, size, _BLOCK):
                block = unfinished + buffer[start : min(start + _BLOCK, size)]
                lines, newline, unfinished = block.rpartition(b"\n")
                yield lines + newline
    finally:
        os.close(fd)


@cache
def audit_extents() -> dict[str, range]:
    """By name, from a symbol's address to that of the next."""
    extents, carried = {}, b""
    for lines in _blocks():
        block = carried + lines
        carried = block[block.rfind(b"\n", 0, -1) + 1 :]
        # Whole blocks are skipped at once: the file has over 100,000 lines.
        if any(part in block for part in _PARTS):
            for start, name, end in _WANTED.findall(block):
                extents[name.decode()] = range(int(start, 16), int(end or start, 16))
    return extents


@cache
def audit_symbols() -> dict[str, int]:
    """Addresses by name; all 0 where the kernel hides them."""
    return {name: extent.start for name, extent in audit_extents().items()}


def names_at(addresses: Collection[int]) -> dict[int, str]:
    """The symbol that each address lies in."""
    if not addresses:
        return {}
    lines = sorted(
        line for block in _blocks() for line in block.splitlines() if b" __pfx_" not in line
    )
    return {a: lines[bisect(lines, b"%016x~" % a) - 1].split()[2].decode() for a in addresses}


def variants(function: str) -> list[str]:
    """The function and its compiler clones, such as `.isra.0`, without their cold parts."""
    return [
        name for name in audit_symbols() if name.split(".")[0] == function and ".cold" not in name
    ]


def exit_list_head(array: str = "audit_filter_list") -> int | None:
    """The head of the exit list in one of the kernel's arrays of lists."""
    address = audit_symbols().get(array)
    return address + EXIT_LIST * LIST_HEAD_BYTES if address else None


def calibration_function() -> str | None:
    wrappers = (f"{prefix}_sys_{CALIBRATION_SYSCALL}" for prefix in ("__x64", "__arm64"))
    return next((name for name in wrappers if name in audit_symbols()), None)
