"""The kernel symbols that the probes need, from /proc/kallsyms."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Iterable
from functools import cache

# The probes calibrate themselves on this syscall, whose body is a few instructions.
CALIBRATION_SYSCALL = "sched_get_priority_min"
LIST_HEAD_BYTES = 16
EXIT_LIST = 4


_WANTED = re.compile(
    rb"^(\w+) . (\S*(?:audit|%s)\S*).*\n(?=(\w*))" % CALIBRATION_SYSCALL.encode(), re.MULTILINE
)


@cache
def audit_extents() -> dict[str, range]:
    """By name, from a symbol's address to that of the next."""
    extents = {}
    with open("/proc/kallsyms", "rb") as stream:
        carried = b""
        while block := stream.read(1 << 15) + stream.readline():
            # Whole blocks are skipped at once: the file has over 100,000 lines.
            block, carried = carried + block, block[block.rfind(b"\n", 0, -1) + 1 :]
            if b"audit" in block or CALIBRATION_SYSCALL.encode() in block:
                for start, name, end in _WANTED.findall(block):
                    extents[name.decode()] = range(int(start, 16), int(end or start, 16))
    return extents


@cache
def audit_symbols() -> dict[str, int]:
    """Addresses by name; all 0 where the kernel hides them."""
    return {name: extent.start for name, extent in audit_extents().items()}


def names_at(addresses: Iterable[int]) -> dict[int, str]:
    """The symbol that each address lies in."""
    with open("/proc/kallsyms", "rb") as stream:
        lines = sorted(line for line in stream if b" __pfx_" not in line)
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
