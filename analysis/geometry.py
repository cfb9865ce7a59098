"""The shape of an L1d cache."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from auditlens.analysis.errors import AuditlensError

ENTRY_ALIGNMENT = 512  # of the slab objects that hold an audit_entry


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
