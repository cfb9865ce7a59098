"""Reading the kernel's lists through /proc/kcore, for hosts where BPF must not be loaded."""

from __future__ import annotations

import struct

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.schema import Collector, StructOffsets
from auditlens.host import symbols
from auditlens.host.kcore import KernelMemory
from auditlens.probes.checked import CheckedLists, Heads, KernelEntry

# struct audit_entry on 64-bit kernels from 5.10 to 7.x. These are assumed, so that no BTF is
# needed, and then trusted only if every entry read through them equals its rule in netlink's list.
ENTRY_SIZE = 408
OFFSETS = {
    "list": 0,
    "rule": 32,
    "mask": 48,
    "field_count": 308,
    "fields": 320,
    "rule_list": 384,
    "prio": 400,
}
_ACTION, _KEY = 44, 312
_MASK_BYTES, _LONGEST_KEY = 256, 256


def _number(kind: str, data: bytes, offset: int) -> int:
    return int(struct.unpack_from(kind, data, offset)[0])


class MemoryLists(CheckedLists):
    def __init__(self) -> None:
        if not (walked := symbols.exit_list_head()):
            raise AuditlensError(
                "audit_filter_list is not in /proc/kallsyms, and only a probe could find it",
                "this needs BPF, or a kernel built with CONFIG_KALLSYMS_ALL",
            )
        self._heads = Heads("kallsyms", walked, symbols.exit_list_head("audit_rules_list"))
        self._memory = KernelMemory()

    def close(self) -> None:
        self._memory.close()

    @property
    def heads(self) -> Heads:
        return self._heads

    @property
    def struct_offsets(self) -> StructOffsets:
        return {
            "entry_size": ENTRY_SIZE,
            "offsets": dict(OFFSETS),
            "context_size": None,
            "context_major": None,
        }

    @property
    def collector(self) -> Collector:
        return {"backend": "kcore", "types": "assumed", "head": "kallsyms", "trigger": "on demand"}

    def _entry(self, address: int, data: bytes) -> KernelEntry:
        entry = KernelEntry(
            address,
            _number("Q", data, OFFSETS["prio"]),
            _number("Q", data, OFFSETS["fields"]),
            _number("I", data, _ACTION),
            _number("I", data, OFFSETS["field_count"]),
            tuple(data[OFFSETS["mask"] : OFFSETS["mask"] + _MASK_BYTES]),
        )
        if key := _number("Q", data, _KEY):
            entry.key = self._memory.read(key, _LONGEST_KEY).partition(b"\0")[0]
        return entry

    def entries(self, start: int, limit: int, link: str = "list") -> list[KernelEntry]:
        found: list[KernelEntry] = []
        node = _number("Q", self._memory.read(start, 8), 0)
        while node and node != start and len(found) < limit:
            address = node - OFFSETS[link]
            data = self._memory.read(address, ENTRY_SIZE)
            found.append(self._entry(address, data))
            node = _number("Q", data, OFFSETS[link])
        return found
