"""Where to put entries in a buffer so that they load the cache as a recorded list did."""

from __future__ import annotations

from collections.abc import Sequence

from auditlens.analysis.geometry import Geometry
from auditlens.analysis.skew import Skew, analyse_layout


class _Buffer:
    """Pages of memory, and which of their bytes are taken, in blocks of 8."""

    def __init__(self, page_size: int, entry_size: int) -> None:
        self.page_size, self.entry_size = page_size, entry_size
        self.pages = 0
        self._taken: set[int] = set()

    def _blocks(self, position: int) -> range:
        return range(position // 8, (position + self.entry_size + 7) // 8)

    def take(self, page: int | None, offset: int) -> int:
        """Place an entry on `page` if there is room, and otherwise on a new one."""
        position = (page or 0) * self.page_size + offset
        if page is None or not self._taken.isdisjoint(self._blocks(position)):
            position = self.pages * self.page_size + offset
        self._taken.update(self._blocks(position))
        self.pages = max(self.pages, (position + self.entry_size - 1) // self.page_size + 1)
        return position

    def is_free(self, page: int, offset: int) -> bool:
        return self._taken.isdisjoint(self._blocks(page * self.page_size + offset))


def _span(geometry: Geometry) -> int:
    return max(geometry.page_size, geometry.sets * geometry.line)


def recorded_positions(addresses: Sequence[int], geometry: Geometry, entry_size: int) -> list[int]:
    """The same page offsets, in the same order, with entries that shared a page still sharing."""
    buffer = _Buffer(_span(geometry), entry_size)
    pages: dict[int, int] = {}
    positions = []
    for address in addresses:
        page, offset = divmod(address, buffer.page_size)
        positions.append(buffer.take(pages.get(page), offset))
        pages.setdefault(page, positions[-1] // buffer.page_size)
    return positions


def _level(skew: Skew, competing: Sequence[int]) -> dict[int, int]:
    """Entries for each set, so that with their competing lines all are about equally full."""
    counts = dict.fromkeys(sorted(skew.reachable_sets, key=lambda i: -skew.histogram[i]), 0)
    for _ in range(skew.entries):
        counts[min(counts, key=lambda index: counts[index] + competing[index])] += 1
    return counts


def competing_positions(competing: Sequence[int], geometry: Geometry, after: int) -> list[int]:
    """So many lines in each set, on pages of their own past the position `after`."""
    span = _span(geometry)
    return [
        (after // span + 1 + page) * span + index * geometry.line
        for index, lines in enumerate(competing)
        for page in range(lines)
    ]


def even_positions(
    positions: Sequence[int], geometry: Geometry, entry_size: int, competing: Sequence[int] = ()
) -> list[int]:
    """Level the sets by moving as few entries as possible, so that little else differs."""
    room = _level(analyse_layout(positions, geometry), competing or [0] * geometry.sets)
    buffer = _Buffer(_span(geometry), entry_size)
    even, surplus = list(positions), []
    for index, position in enumerate(positions):
        if room[geometry.set_of(position)]:
            room[geometry.set_of(position)] -= 1
            buffer.take(*divmod(position, buffer.page_size))
        else:
            surplus.append(index)
    for index in surplus:
        page, inside_line = positions[index] // buffer.page_size, positions[index] % geometry.line
        offsets = [number * geometry.line + inside_line for number in room if room[number]]
        offset = next((offset for offset in offsets if buffer.is_free(page, offset)), offsets[0])
        room[geometry.set_of(offset)] -= 1
        even[index] = buffer.take(page, offset)
    return even
