"""Syscall names and numbers. The build takes the tables from the system-calls package."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.bundled import on_disk

# The kernel's AUDIT_ARCH_* value for each ABI.
ABI_CODES = {
    "x86_64": 0xC000003E, "i386": 0x40000003, "aarch64": 0xC00000B7, "arm": 0x40000028,
    "ppc64le": 0xC0000015, "ppc": 0x14, "s390x": 0x80000016, "s390": 0x16,
}  # fmt: skip
ABI_NAMES = {code: name for name, code in ABI_CODES.items()}
COMPAT_ABI = {"x86_64": "i386", "aarch64": "arm", "ppc64le": "ppc", "s390x": "s390"}
PROBED_MACHINES = ("x86_64", "aarch64")  # for the others, only rule files are read


@cache
def numbers(abi: str) -> dict[str, int]:
    tables = json.loads(on_disk(Path(__file__).with_name("syscalls.json")).read_bytes())
    if abi not in tables:
        raise AuditlensError(f"the {abi} architecture is not supported", "use x86_64 or aarch64")
    return dict(tables[abi])


@cache
def names(abi: str) -> dict[int, str]:
    return {number: name for name, number in numbers(abi).items()}


def name_of(number: int, abi: str) -> str:
    return names(abi).get(number, str(number))
