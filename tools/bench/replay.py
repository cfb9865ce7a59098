"""Timing recorded layouts on this CPU, against even ones."""

from __future__ import annotations

import os
import platform
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from auditlens.analysis import syscalls
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.geometry import Geometry
from auditlens.analysis.layouts import GivenLayout
from auditlens.analysis.placement import competing_positions, even_positions, recorded_positions
from auditlens.analysis.replayed import Replay
from auditlens.analysis.room import ANY_KERNEL, KernelTraits, competition
from auditlens.analysis.schema import Competitors, Record, StructOffsets
from auditlens.analysis.skew import (
    HIGHEST_SYSCALL,
    USUAL_STRUCT,
    analyse_layout,
    record_addresses,
    record_geometries,
    sets_to_mask_word,
)
from auditlens.host import facts
from auditlens.native import binary, run_json

LEAST_SECONDS = 3.0  # another thread on the same core shares the L1d, and comes and goes


@dataclass(frozen=True)
class Walk:
    """One syscall's walk of one list."""

    addresses: Sequence[int]
    syscall: int
    struct_offsets: StructOffsets
    covers: Sequence[bool]  # for each entry, whether its rule covers the syscall
    competitors: Competitors | None = None
    kernel: KernelTraits = ANY_KERNEL

    @classmethod
    def of_addresses(cls, addresses: Sequence[int], syscall: int) -> Walk:
        return cls(addresses, syscall, USUAL_STRUCT, [False] * len(addresses))

    @classmethod
    def of_record(cls, record: Record, syscall: str) -> Walk:
        number = syscall_number(syscall, record["kernel"]["arch"])
        covers = [bool(int(entry["mask"], 16) >> number & 1) for entry in record["entries"] or []]
        struct = record["layout"] or USUAL_STRUCT
        kernel = KernelTraits.of(record["kernel"]["release"], struct["context_size"])
        competitors = record.get("competitors")
        return cls(record_addresses(record), number, struct, covers, competitors, kernel)

    def competing_lines(self, geometry: Geometry) -> list[int]:
        """For each set that entries can reach, the ways that are not room for them."""
        room = competition(geometry, self.competitors, self.covers, self.kernel).room
        heads = analyse_layout(self.addresses, geometry, self.struct_offsets).reachable_sets
        step = sets_to_mask_word(geometry, self.struct_offsets, self.syscall)
        reached = {*heads, *((index + step) % geometry.sets for index in heads)}
        return [geometry.ways - room[n] if n in reached else 0 for n in range(geometry.sets)]

    def program_input(self, geometry: Geometry) -> str:
        size, offsets = self.struct_offsets["entry_size"], self.struct_offsets["offsets"]
        node, word = offsets["list"], offsets["mask"] + self.syscall // 32 * 4
        if abs(word - node) < 8 or word + 4 > size:
            raise AuditlensError("the record's struct offsets are impossible")
        recorded = recorded_positions(self.addresses, geometry, size)
        lines = self.competing_lines(geometry)
        both = [*recorded, *even_positions(recorded, geometry, size, lines)]
        competing = competing_positions(lines, geometry, after=max(both) + size)
        reads = (word, offsets["prio"], offsets["field_count"], offsets["fields"])
        numbers = [len(recorded), len(competing), max([*both, *competing]) + size + 8]
        numbers += [*(offset - node for offset in reads), *competing]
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


def _same_cache(first: Geometry, second: Geometry) -> bool:
    return (first.sets, first.ways, first.line) == (second.sets, second.ways, second.line)


def _geometry_here(records: Iterable[Record]) -> tuple[Geometry, list[str]]:
    """This CPU's L1d, and what makes a replay on it doubtful."""
    here, warnings = facts.l1d_geometry(replay_cpu()), []
    if here is None:
        here = Geometry()
        warnings.append(f"this CPU's L1d is unknown; the even layout assumes {here}")
    recorded = [geometry for record in records for geometry in record_geometries(record)[:1]]
    for other in sorted({str(shape) for shape in recorded if not _same_cache(shape, here)}):
        warnings.append(
            f"this CPU's L1d ({here}) differs from the record's ({other}); replay on the same model"
        )
    if facts.machine()["emulated"]:
        warnings.append("this machine is emulated and has no caches, so the times mean nothing")
    return here, warnings


def replay_layout(given: GivenLayout, syscall: str) -> Replay:
    if not given.addresses:
        raise AuditlensError("the exit list is empty, so there is no walk to time")
    if given.record:
        walk = Walk.of_record(given.record, syscall)
    else:
        walk = Walk.of_addresses(given.addresses, syscall_number(syscall, platform.machine()))
    geometry, warnings = _geometry_here([given.record] if given.record else [])
    ((recorded_ns, even_ns),) = replay([walk], geometry)
    skew, competing = given.skew(geometry), sum(walk.competing_lines(geometry))
    return Replay(
        recorded_ns, even_ns, walk.syscall, skew, facts.cpu()["model"], warnings, competing
    )


def replay_records(
    records: Mapping[str, Record],
) -> tuple[dict[str, tuple[float, float]], list[str]]:
    """getpid's walk, recorded and even, for each record that has entries; and any warnings."""
    walks = {path: Walk.of_record(r, "getpid") for path, r in records.items() if r["entries"]}
    geometry, warnings = _geometry_here(records.values())
    return dict(zip(walks, replay(walks.values(), geometry))), warnings
