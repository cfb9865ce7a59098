"""How many entries `rules load` should put in each cache set."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from auditlens.analysis.room import Competition
from auditlens.analysis.schema import StructOffsets
from auditlens.analysis.skew import even_counts, first_syscall_of_second_line, offsets_read

_AS_GOOD = 0.02  # misses per call; a slot that costs no more than this over another will do as well
_IN_A_FULL_SET = 1.0  # what one more entry costs in a set that misses already
# The entries of one set are all on different pages. On a real CPU, many more than this then miss
# the TLB and the L2 as well, and lose what the other sets gain. `make bench ONLY=replay` shows it.
MOST_IN_A_SET = 56


class _Slot(NamedTuple):
    """Room for one more entry. A set's slots never get cheaper."""

    misses: float  # that it adds
    place: int  # in its set, from 1
    set: int


class _Costs:
    """Expected misses per call, as the mean of a syscall on each side of the second line."""

    def __init__(self, others: Competition, struct: StructOffsets) -> None:
        self._others, geometry = others, others.geometry
        self._second_step = None
        if (syscall := first_syscall_of_second_line(geometry, struct)) is not None:
            node, word = offsets_read(struct, syscall, covered=False)
            self._second_step = word // geometry.line - node // geometry.line

    def of_set(self, index: int, entries: int) -> float:
        misses = self._others.misses_in(index, entries)
        if self._second_step is not None:
            second = (index + self._second_step) % self._others.geometry.sets
            misses += self._others.misses_in(second, entries) / 2
        return misses

    def of_layout(self, counts: Counter[int]) -> float:
        return sum(self.of_set(index, entries) for index, entries in counts.items())

    def slots(self, index: int) -> list[_Slot]:
        slots, dearest = [], 0.0
        for place in range(1, self._others.geometry.ways + 1):
            dearest = max(dearest, self.of_set(index, place) - self.of_set(index, place - 1))
            slots.append(_Slot(dearest, place, index))
        return slots


def _crowding(entries: int, sets: list[int], slots: list[_Slot]) -> Counter[int]:
    """Every line of a set that overflows misses, so give up as few sets as will hold the excess."""
    cheap = [slot for slot in slots if slot.misses < _IN_A_FULL_SET]
    worth = dict.fromkeys(sets, 0.0)
    for slot in cheap:
        worth[slot.set] += _IN_A_FULL_SET - slot.misses
    least_worth_first = sorted(sets, key=worth.__getitem__)
    for how_many in range(1, len(sets) + 1):
        given_up = least_worth_first[:how_many]
        kept = [slot.set for slot in cheap if slot.set not in given_up][:entries]
        if entries - len(kept) <= how_many * MOST_IN_A_SET:
            break
    excess = even_counts(entries - len(kept), len(given_up))
    return Counter(kept) + Counter(dict(zip(given_up, excess)))


def plan_quotas(
    entries: int, reachable_sets: list[int], others: Competition, struct: StructOffsets
) -> Counter[int]:
    """The most entries for each set. Together they allow `entries`, and often a few more."""
    costs = _Costs(others, struct)
    slots = sorted(slot for index in reachable_sets for slot in costs.slots(index))
    crowding = _crowding(entries, reachable_sets, slots)
    if entries > len(slots):
        return crowding
    spreading = Counter(slot.set for slot in slots[:entries])
    if costs.of_layout(crowding) < costs.of_layout(spreading):
        return crowding
    # Each slot to spare saves the loader some attempts.
    dearest = slots[entries - 1].misses
    spare = [slot for slot in slots[entries:] if slot.misses <= dearest + _AS_GOOD]
    return spreading + Counter(slot.set for slot in spare)
