"""How a list's entries fall into the sets of the L1d cache."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from itertools import islice
from typing import Any, Literal

from auditlens.analysis.geometry import Geometry
from auditlens.analysis.room import (
    BAD_MISSES,
    Competition,
    CompetitorsSource,
    KernelTraits,
    competition,
    without_getpids_own,
)
from auditlens.analysis.schema import Cache, Competitors, Record, StructOffsets

# For bare addresses, which come without BTF. It holds from Linux 5.10 to 7.x, on 64-bit CPUs.
USUAL_STRUCT: StructOffsets = {
    "entry_size": 408,
    "offsets": {"list": 0, "mask": 48, "field_count": 308, "fields": 320, "prio": 400},
    "context_size": None,
    "context_major": None,
}
HIGHEST_SYSCALL = 511
CLOSE_CALL_MISSES = 1.0  # `make bench ONLY=verdict` shows how often a `fits` above it is wrong
_SET_BY_ALL = 2031  # a bit of the mask that no syscall has, so that only `-S all` sets it
_NEAR_THE_HEAD = 8  # entries; a walk of so few fits any cache
_GUARD = re.compile(r"-a never,exit(?: -F arch=b64)? -S (\S+)")

LayoutVerdict = Literal["empty", "fits", "crowded", "overflow", "over-capacity"]
OffsetsSource = Literal["btf", "headers", "assumed"]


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
    expected_misses: float  # per call, modelled
    verdict: LayoutVerdict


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
    competing_lines: list[float]  # that the rest of a syscall keeps in each set, on average
    competitors_source: CompetitorsSource
    room: list[int]  # for entries, in each set
    total_room: int  # the most entries that any layout could fit
    crowded_sets: list[OverflowingSet]  # those with more entries than room
    expected_misses: float  # per call below the second line, modelled
    expected_misses_by_set: list[float]
    verdict: LayoutVerdict
    locked: bool = False  # by -e 2, so that the layout stays until the next boot
    guarded_syscalls: list[str] = field(default_factory=list)  # whose walk a guard ends early

    def expected_misses_of(self, syscall: int) -> float:
        if self.second_line and syscall >= self.second_line.from_syscall:
            return self.second_line.expected_misses
        return self.expected_misses

    @property
    def most_expected_misses(self) -> float:
        """Of a call on either side of the second line."""
        return max(self.expected_misses, self.expected_misses_of(HIGHEST_SYSCALL))

    @property
    def crowds_any_call(self) -> bool:
        verdicts = {self.verdict, self.second_line.verdict if self.second_line else "fits"}
        return not verdicts <= {"empty", "fits"}

    @property
    def close_call(self) -> bool:
        """It fits, but so narrowly that the competing lines which were guessed could crowd it."""
        guessed = self.competitors_source != "addresses"
        narrow = self.most_expected_misses >= CLOSE_CALL_MISSES
        return guessed and narrow and not self.crowds_any_call

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self)
        fields["layout_source"] = fields.pop("offsets_source")  # the released name
        fields.update(expected_misses_source="modelled", close_call=self.close_call)
        return {"verdict": self.verdict, **fields}


def guarded_calls(exit_list: Iterable[str]) -> list[str]:
    """The native calls whose walk a guard at the head of the list ends, by name, or "all".

    The rules are as `auditctl -l` prints them.
    It is empty unless futex is among them, since a `never` rule for rare calls saves nothing.
    """
    guards = filter(None, map(_GUARD.fullmatch, islice(exit_list, _NEAR_THE_HEAD)))
    names = [name for guard in guards for name in guard[1].split(",")]
    return names if {"futex", "all"} & set(names) else []


def is_guarded(name: str, guarded: Sequence[str]) -> bool:
    return name in guarded or "all" in guarded


def what_to_do_about_length(skew: Skew) -> str:
    """A policy's length is seldom the user's to choose, so the advice is a guard."""
    if skew.guarded_syscalls:
        return "A guard ends the walk early for the busiest calls, so only the others pay for that."
    return "`auditlens rules optimize --drop-in` ends the walk early for the busiest calls."


def how_to_cure(skew: Skew, locked: bool) -> str:
    if skew.entries > skew.total_room:
        return (
            f"There is room for {skew.total_room} entries at most. {what_to_do_about_length(skew)}"
        )
    if locked:
        return (
            "The rules are locked (-e 2), so only a reboot changes the layout. Before it, run"
            " `auditlens service --install --load`, so that every boot places them well."
        )
    return "`auditlens rules load` loads the same rules into sets that have room."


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


def _verdict(entries: int, capacity: int, overflow_lines: int, misses: float) -> LayoutVerdict:
    if not entries:
        return "empty"
    if entries > capacity:
        return "over-capacity"
    if overflow_lines:
        return "overflow"
    return "crowded" if misses >= BAD_MISSES else "fits"


def first_syscall_of_second_line(geometry: Geometry, struct: StructOffsets) -> int | None:
    node, mask = struct["offsets"]["list"], struct["offsets"]["mask"]
    for syscall in range(0, HIGHEST_SYSCALL, 32):
        if (mask + syscall // 8) // geometry.line != node // geometry.line:
            return syscall
    return None


def covers_every_call(mask: int) -> bool:
    return bool(mask >> _SET_BY_ALL & 1)


def offsets_read(struct: StructOffsets, syscall: int, covered: bool) -> list[int]:
    """What the walk reads of an entry. It reads more of one whose rule covers the call."""
    offsets = struct["offsets"]
    read = [offsets["list"], offsets["mask"] + syscall // 8]
    if covered:
        read += (offsets[name] for name in ("prio", "field_count", "fields") if name in offsets)
    return read


def sets_to_mask_word(geometry: Geometry, struct: StructOffsets, syscall: int) -> int:
    """How many sets past an entry's node the syscall finds its word of the mask."""
    node, word = offsets_read(struct, syscall, covered=False)
    return word // geometry.line - node // geometry.line


def walked_lines(
    addresses: Sequence[int],
    covers: Sequence[bool],
    syscall: int,
    geometry: Geometry,
    struct: StructOffsets,
) -> list[int]:
    """How many of the entries' lines one syscall reads, in each set."""
    passed, evaluated = (offsets_read(struct, syscall, covered) for covered in (False, True))
    lines = {
        (address + offset) // geometry.line
        for address, covered in zip(addresses, covers)
        for offset in (evaluated if covered else passed)
    }
    return geometry.histogram(line * geometry.line for line in lines)


def _second_line(
    addresses: Sequence[int],
    covers: Sequence[bool],
    capacity: int,
    struct: StructOffsets,
    others: Competition,
) -> SecondLine | None:
    geometry = others.geometry
    if (syscall := first_syscall_of_second_line(geometry, struct)) is None:
        return None
    read = offsets_read(struct, syscall, covered=False)
    both = geometry.histogram(address + offset for address in addresses for offset in read)
    overflow = geometry.overflow(both)
    walked = walked_lines(addresses, covers, syscall, geometry, struct)
    misses = round(sum(others.misses_by_set(walked)), 2)
    verdict = _verdict(len(addresses), capacity, overflow, misses)
    return SecondLine(syscall, both, overflow, misses, verdict)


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
    masks: Sequence[int] | None = None,
    competitors: Competitors | None = None,
    release: str | None = None,
) -> Skew:
    """The skew of entries at `addresses`, given in walk order.

    Its misses are those of a call that does next to nothing, and that no rule names. So only the
    rules whose `masks` cover every call are evaluated. The kernel's `release` helps the reserve.
    """
    struct = struct_offsets or USUAL_STRUCT
    heads = [address + struct["offsets"]["list"] for address in addresses]
    histogram = geometry.histogram(heads)
    alignment = _alignment(heads, struct["entry_size"])
    reachable = geometry.reachable_sets(alignment, heads[0] if heads else 0)
    capacity, overflow = geometry.capacity(alignment), geometry.overflow(histogram)
    covers = [covers_every_call(mask) for mask in masks] if masks else [False] * len(heads)
    kernel = KernelTraits.of(release, struct["context_size"])
    others = competition(geometry, competitors, covers, kernel)
    of_another_call = competition(geometry, without_getpids_own(competitors), covers, kernel)
    by_set = others.misses_by_set(walked_lines(addresses, covers, 0, geometry, struct))
    misses = round(sum(by_set), 2)

    crowded = {
        index: list[Member]() for index in reachable if histogram[index] > others.room[index]
    }
    for index, head in enumerate(heads):
        if (members := crowded.get(geometry.set_of(head))) is not None:
            offset = addresses[index] % geometry.page_size
            members.append(Member(index + 1, offset, rules[index] if rules else None))
    crowded_sets = [OverflowingSet(*item) for item in crowded.items()]
    return Skew(
        entries=len(heads),
        geometry=geometry,
        histogram=histogram,
        reachable_sets=reachable,
        capacity=capacity,
        spread=spread_of([histogram[index] for index in reachable]),
        spread_best=spread_of(even_counts(len(heads), len(reachable))),
        spread_random=random_spread(len(heads), len(reachable)),
        overflow_lines=overflow,
        overflow_chance=overflow_chance(len(heads), len(reachable), geometry.ways),
        overflowing_sets=[found for found in crowded_sets if len(found.members) > geometry.ways],
        second_line=_second_line(addresses, covers, capacity, struct, of_another_call),
        context_set=geometry.set_of(context + (struct["context_major"] or 0)) if context else None,
        offsets_source=_source_of(struct_offsets),
        uncertain=geometry.sets * geometry.line > geometry.page_size,
        competing_lines=others.mean_lines,
        competitors_source=others.source,
        room=others.room,
        total_room=others.total_room(reachable),
        crowded_sets=crowded_sets,
        expected_misses=misses,
        expected_misses_by_set=by_set,
        verdict=_verdict(len(heads), capacity, overflow, misses),
        guarded_syscalls=guarded_calls(rules or ()),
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
        [int(entry["mask"], 16) for entry in record["entries"]],
        record.get("competitors"),
        record["kernel"]["release"],
    )
    if "collector" in record and record["collector"]["types"] == "assumed":
        skew = replace(skew, offsets_source="assumed")
    return replace(skew, locked=is_locked(record))
