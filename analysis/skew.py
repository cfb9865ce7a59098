"""How a list's entries fall into the sets of the L1d cache."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any, Literal

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.schema import Cache, Record, StructOffsets

# For bare addresses, which come without BTF. It holds from Linux 5.10 to 7.x, on 64-bit CPUs.
USUAL_STRUCT: StructOffsets = {
    "entry_size": 408,
    "offsets": {"list": 0, "mask": 48, "field_count": 308, "fields": 320, "prio": 400},
    "context_size": None,
    "context_major": None,
}
ENTRY_ALIGNMENT = 512  # of the slab objects that hold that struct
HIGHEST_SYSCALL = 511

LayoutVerdict = Literal["empty", "fits", "overflow", "over-capacity"]
OffsetsSource = Literal["btf", "headers", "assumed"]


@dataclass(frozen=True)
class Geometry:
    sets: int = 64
    ways: int = 8
    line: int = 64
    page_size: int = 4096

    def __post_init__(self) -> None:
        if not (
            1 <= self.sets <= 4096 and 1 <= self.ways <= 64 and self.line in (16, 32, 64, 128, 256)
        ):
            raise AuditlensError(
                f"no L1d has {self}",
                "give 1-4096 sets, 1-64 ways and a line of 16, 32, ... 256 bytes",
            )
        if not 4096 <= self.page_size <= 65536 or self.page_size & (self.page_size - 1):
            raise AuditlensError(f"no page has {self.page_size} bytes")

    def __str__(self) -> str:
        return f"{self.sets} sets x {self.ways} ways, {self.line}-byte lines"

    def set_of(self, address: int) -> int:
        return address // self.line % self.sets

    def reachable_sets(self, alignment: int = ENTRY_ALIGNMENT, first: int = 0) -> list[int]:
        """The sets that objects can start in, if they lie `alignment` apart from `first` on."""
        step = math.gcd(max(alignment // self.line, 1), self.sets)
        return list(range(self.set_of(first) % step, self.sets, step))

    def capacity(self, alignment: int = ENTRY_ALIGNMENT) -> int:
        """How many entries fit if they are spread evenly. A longer list always overflows."""
        return len(self.reachable_sets(alignment)) * self.ways

    def histogram(self, addresses: Iterable[int]) -> list[int]:
        counts = [0] * self.sets
        for address in addresses:
            counts[self.set_of(address)] += 1
        return counts

    def overflow(self, histogram: Iterable[int]) -> int:
        return sum(count - self.ways for count in histogram if count > self.ways)


@dataclass(frozen=True)
class Member:
    position: int  # in walk order, from 1
    page_offset: int
    rule: str | None


@dataclass(frozen=True)
class OverflowingSet:
    set: int
    members: list[Member]


@dataclass(frozen=True)
class SecondLine:
    """Syscalls from `from_syscall` up find their bit of the mask in another line of each entry."""

    from_syscall: int
    histogram: list[int]  # of both lines
    overflow_lines: int


@dataclass(frozen=True)
class Skew:
    entries: int
    geometry: Geometry
    histogram: list[int]  # entries per set, over all sets
    reachable_sets: list[int]
    capacity: int
    spread: float
    spread_best: float
    spread_random: float
    overflow_lines: int
    overflow_chance: float | None  # of any overflow, if the entries were placed at random
    overflowing_sets: list[OverflowingSet]
    second_line: SecondLine | None
    context_set: int | None
    offsets_source: OffsetsSource
    uncertain: bool  # the set index reaches above the page offset
    locked: bool = False  # by -e 2, so that the layout stays until the next boot

    @property
    def verdict(self) -> LayoutVerdict:
        if not self.entries:
            return "empty"
        if self.entries > self.capacity:
            return "over-capacity"
        return "overflow" if self.overflow_lines else "fits"

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self)
        fields["layout_source"] = fields.pop("offsets_source")  # the released name
        return {"verdict": self.verdict, **fields}


def how_to_redraw(locked: bool) -> str:
    if locked:
        return "The rules are locked (-e 2), so only a reboot draws a new layout."
    return "Reloading the rules draws a new layout."


def is_locked(record: Record) -> bool:
    return (record["audit"] or {}).get("enabled") == 2


def spread_of(counts: Sequence[int]) -> float:
    """The population standard deviation."""
    return math.sqrt(len(counts) * sum(n * n for n in counts) - sum(counts) ** 2) / len(counts)


def even_counts(entries: int, sets: int) -> list[int]:
    each, left_over = divmod(entries, sets)
    return [each + 1] * left_over + [each] * (sets - left_over)


def random_spread(entries: int, sets: int) -> float:
    """The mean spread of random placement, whose square follows a chi-squared law closely."""
    if sets == 1:
        return 0.0
    chi_mean = math.sqrt(2) * math.exp(math.lgamma(sets / 2) - math.lgamma((sets - 1) / 2))
    return math.sqrt(entries) / sets * chi_mean


@cache
def overflow_chance(entries: int, sets: int, ways: int) -> float | None:
    """Exact, by counting the placements that leave every set within its ways."""
    if entries > sets * ways:
        return 1.0
    if entries * sets * ways > 300_000:
        return None
    fitting = [1] + [0] * entries
    for _ in range(sets):
        fitting = [
            sum(
                math.comb(total, here) * fitting[total - here]
                for here in range(min(ways, total) + 1)
            )
            for total in range(entries + 1)
        ]
    return float(1 - fitting[entries] / sets**entries)


def _alignment(heads: Sequence[int], entry_size: int) -> int:
    """Slab objects are aligned to their rounded-up size, unless the addresses say otherwise."""
    next_power_of_two = 1 << (entry_size - 1).bit_length()
    return math.gcd(next_power_of_two, *(head - heads[0] for head in heads))


def _second_line(
    addresses: Sequence[int], geometry: Geometry, struct: StructOffsets
) -> SecondLine | None:
    node, mask, line = struct["offsets"]["list"], struct["offsets"]["mask"], geometry.line
    for syscall in range(0, HIGHEST_SYSCALL, 32):
        word = mask + syscall // 8
        if word // line != node // line:
            both = geometry.histogram(a + offset for a in addresses for offset in (node, word))
            return SecondLine(syscall, both, geometry.overflow(both))
    return None


def _source_of(struct: StructOffsets | None) -> OffsetsSource:
    if not struct:
        return "assumed"
    return "btf" if struct["context_size"] else "headers"  # no header has audit_context


def analyse_layout(
    addresses: Sequence[int],
    geometry: Geometry,
    struct_offsets: StructOffsets | None = None,
    rules: Sequence[str] | None = None,
    context: int | None = None,
) -> Skew:
    """The skew of entries at `addresses`, given in walk order."""
    struct = struct_offsets or USUAL_STRUCT
    heads = [address + struct["offsets"]["list"] for address in addresses]
    histogram = geometry.histogram(heads)
    alignment = _alignment(heads, struct["entry_size"])
    reachable = geometry.reachable_sets(alignment, heads[0] if heads else 0)
    crowded = {index: list[Member]() for index in reachable if histogram[index] > geometry.ways}
    for index, head in enumerate(heads):
        if (members := crowded.get(geometry.set_of(head))) is not None:
            offset = addresses[index] % geometry.page_size
            members.append(Member(index + 1, offset, rules[index] if rules else None))
    return Skew(
        entries=len(heads),
        geometry=geometry,
        histogram=histogram,
        reachable_sets=reachable,
        capacity=geometry.capacity(alignment),
        spread=spread_of([histogram[index] for index in reachable]),
        spread_best=spread_of(even_counts(len(heads), len(reachable))),
        spread_random=random_spread(len(heads), len(reachable)),
        overflow_lines=geometry.overflow(histogram),
        overflow_chance=overflow_chance(len(heads), len(reachable), geometry.ways),
        overflowing_sets=[OverflowingSet(*item) for item in crowded.items()],
        second_line=_second_line(addresses, geometry, struct),
        context_set=geometry.set_of(context + (struct["context_major"] or 0)) if context else None,
        offsets_source=_source_of(struct_offsets),
        uncertain=geometry.sets * geometry.line > geometry.page_size,
    )


def record_addresses(record: Record) -> list[int]:
    return [int(entry["address"], 16) for entry in record["entries"] or []]


def record_geometries(record: Record) -> list[Geometry]:
    """One for each type of core, that of the core which ran the benchmark first."""

    def elsewhere(cache: Cache) -> bool:
        return not record["bench"] or record["bench"]["cpu"] not in cache["cpus"]

    return [
        Geometry(cache["sets"], cache["ways"], cache["line"], record["cpu"]["page_size"])
        for cache in sorted(record["l1d"], key=elsewhere)
    ]


def analyse_record(record: Record, geometry: Geometry | None = None) -> Skew | None:
    """None if the record lacks the entries or the cache's geometry."""
    geometry = geometry or next(iter(record_geometries(record)), None)
    if record["entries"] is None or geometry is None:
        return None
    skew = analyse_layout(
        record_addresses(record),
        geometry,
        record["layout"],
        [entry["rule"] for entry in record["entries"]],
        int(record["context"], 16) if record["context"] else None,
    )
    if "collector" in record and record["collector"]["types"] == "assumed":
        skew = replace(skew, offsets_source="assumed")
    return replace(skew, locked=is_locked(record))
