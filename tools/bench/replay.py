"""Timing recorded layouts on this CPU, against even ones."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from auditlens.analysis import syscalls
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.placement import even_positions, recorded_positions
from auditlens.analysis.schema import Record, StructOffsets
from auditlens.analysis.skew import HIGHEST_SYSCALL, USUAL_STRUCT, Geometry, record_addresses
from auditlens.native import binary, run_json

LEAST_SECONDS = 3.0  # another thread on the same core shares the L1d, and comes and goes


@dataclass(frozen=True)
class Walk:
    """One syscall's walk of one list."""

    addresses: Sequence[int]
    syscall: int
    struct_offsets: StructOffsets
    covers: Sequence[bool]  # for each entry, whether its rule covers the syscall

    @classmethod
    def of_addresses(cls, addresses: Sequence[int], syscall: int) -> Walk:
        return cls(addresses, syscall, USUAL_STRUCT, [False] * len(addresses))

    @classmethod
    def of_record(cls, record: Record, syscall: str) -> Walk:
        number = syscall_number(syscall, record["kernel"]["arch"])
        covers = [bool(int(entry["mask"], 16) >> number & 1) for entry in record["entries"] or []]
        return cls(record_addresses(record), number, record["layout"] or USUAL_STRUCT, covers)

    def program_input(self, geometry: Geometry) -> str:
        size, offsets = self.struct_offsets["entry_size"], self.struct_offsets["offsets"]
        node, word = offsets["list"], offsets["mask"] + self.syscall // 32 * 4
        if abs(word - node) < 8 or word + 4 > size:
            raise AuditlensError("the record's struct layout is impossible")
        recorded = recorded_positions(self.addresses, geometry, size)
        both = [*recorded, *even_positions(recorded, geometry, size)]
        reads = (word, offsets["prio"], offsets["field_count"], offsets["fields"])
        numbers = [len(recorded), max(both) + size + 8, *(offset - node for offset in reads)]
        for position, covers in zip(both, [*self.covers, *self.covers]):
            numbers += (position + node, int(covers))
        return " ".join(map(str, numbers))


def syscall_number(syscall: str, abi: str) -> int:
    if syscall.isdecimal() and len(syscall) < 9 and int(syscall) <= HIGHEST_SYSCALL:
        return int(syscall)
    if syscall not in syscalls.numbers(abi):
        raise AuditlensError(
            f"{abi} has no syscall {syscall!r}", f"give a name, or a number up to {HIGHEST_SYSCALL}"
        )
    return syscalls.numbers(abi)[syscall]


def replay_cpu() -> int:
    return max(os.sched_getaffinity(0))


def replay(walks: Iterable[Walk], geometry: Geometry) -> list[tuple[float, float]]:
    """For each walk, its best ns as recorded and when even. `geometry` is this CPU's."""
    text = "\n".join(walk.program_input(geometry) for walk in walks)
    end, passes = time.monotonic() + LEAST_SECONDS, list[list[list[float]]]()
    while not passes or time.monotonic() < end:
        passes.append(run_json([binary("replay")], replay_cpu(), text.encode())["ns"])
    return [(min(t[0] for t in times), min(t[1] for t in times)) for times in zip(*passes)]
