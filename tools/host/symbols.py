"""The kernel symbols that the probes need, from /proc/kallsyms."""

from __future__ import annotations

from functools import cache

# The probes calibrate themselves on this syscall, whose body is a few instructions.
CALIBRATION_SYSCALL = "sched_get_priority_min"
LIST_HEAD_BYTES = 16
EXIT_LIST = 4


@cache
def audit_symbols() -> dict[str, int]:
    """Addresses by name; all 0 where the kernel hides them."""
    symbols = {}
    with open("/proc/kallsyms", "rb") as stream:
        # Whole blocks are skipped at once: the file has over 100,000 lines.
        while block := stream.read(1 << 15) + stream.readline():
            if b"audit" in block or CALIBRATION_SYSCALL.encode() in block:
                for line in block.decode(errors="replace").splitlines():
                    if "audit" in line or CALIBRATION_SYSCALL in line:
                        address, _, name = line.split()[:3]
                        symbols[name] = int(address, 16)
    return symbols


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
