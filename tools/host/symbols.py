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

RANDOM_STACK_SWITCH = "randomize_kstack_offset"  # a static key, from Linux 5.13
# Variables that the cache model saw every getpid touch, each with the offsets that it touched. No
# kernel has them all.
_BUSY_VARIABLES = {
    "audit_enabled": (0,),
    "audit_n_rules": (0,),
    "auditd_conn": (0,),
    "audit_filter_list": (EXIT_LIST * LIST_HEAD_BYTES,),
    "tk_core": (0, 120),  # the clock, by which audit stamps each call
    "timekeeper_data": (0, 120),
    "init_pid_ns": (72,),
    # The rest are per-CPU data. Each CPU's copy has the same offset in its page as the symbol.
    "fixed_percpu_data": (40,),
    "cpu_tss_rw": (20,),
    "pcpu_hot": (0,),
    "current_task": (0,),
    "cpu_current_top_of_stack": (0,),
    "cpu_number": (0,),
    "fpu_fpregs_owner_ctx": (0,),
    "kstack_rnd_state": (0,),
}
# Some mitigations clear the CPU's buffers after each call, with an instruction that reads these.
_CLEARING_VARIABLES = {"gdt_page": (24,), "mds_verw_sel": (0,), "x86_verw_sel": (0,)}
_TABLE, _SWITCH = "sys_call_table", "x64_sys_call"  # a kernel with the second ignores the first
_GETPID_IN_TABLE = 39 * 8
# getpid reads its namespace's level, which lies further in where a namespace has its own sysctls.
_PID_SYSCTLS, _LEVEL_AFTER_SYSCTLS = "pid_table_root", 176
_SIGNS = (_TABLE, _SWITCH, _PID_SYSCTLS, RANDOM_STACK_SWITCH)
_PRIORITIES = ("prio_low", "prio_high")  # the next ones that a rule would get
_WHOLE_NAMES = [
    name.encode()
    for name in (*_BUSY_VARIABLES, *_CLEARING_VARIABLES, *_SIGNS, *_PRIORITIES)
    if "audit" not in name
]
# Parts of the names that are wanted, among those of code and among all.
_IN_CODE = (b"audit", CALIBRATION_SYSCALL.encode(), b"_verw_sel", _SWITCH.encode())
_ANYWHERE = (*_IN_CODE, b" serial.", *_WHOLE_NAMES)
_WANTED = re.compile(
    rb"^(\w+) . (\S*(?:audit|%s)\S*|serial\.\d+|(?:%s)$).*\n(?=(\w*))"
    % (CALIBRATION_SYSCALL.encode(), b"|".join(_WHOLE_NAMES)),
    re.MULTILINE,
)
_CODE_LINE = re.compile(rb"\w+ [tT] ")  # the file is in order of address, so code lies together
_END_OF_CODE = b" _etext\n"  # some builds of 7.x give the data after it the same letters as code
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
    extents, carried, past_code = {}, b"", False
    for lines in _blocks():
        block = carried + lines
        carried = block[block.rfind(b"\n", 0, -1) + 1 :]
        # Whole blocks are skipped at once: the file has over 100,000 lines.
        past_code = past_code or _END_OF_CODE in block
        is_code = not past_code and _CODE_LINE.match(block) and _CODE_LINE.match(carried)
        if any(part in block for part in (_IN_CODE if is_code else _ANYWHERE)):
            for start, name, end in _WANTED.findall(block):
                extents[name.decode()] = range(int(start, 16), int(end or start, 16))
    return extents


@cache
def audit_symbols() -> dict[str, int]:
    """Addresses by name; all 0 where the kernel hides them."""
    return {name: extent.start for name, extent in audit_extents().items()}


def busy_variables(clears_buffers: bool) -> dict[str, int]:
    """Where in each of them a syscall reads or writes. Empty if the kernel names no data."""
    known = audit_symbols()
    if not known.get("audit_filter_list"):
        return {}
    variables: dict[str, tuple[int, ...]] = dict(_BUSY_VARIABLES)
    if clears_buffers:
        variables.update(_CLEARING_VARIABLES)
    if _SWITCH not in known:
        variables[_TABLE] = (_GETPID_IN_TABLE,)
    if _PID_SYSCTLS in known:
        variables["init_pid_ns"] = (_LEVEL_AFTER_SYSCTLS,)
    return {
        f"{name}+{offset}" if offset else name: known[name] + offset
        for name, offsets in variables.items()
        for offset in offsets
        if name in known
    }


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
