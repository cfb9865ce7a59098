"""How many entries `rules load` should put in each cache set."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from auditlens.analysis.room import Competition
from auditlens.analysis.schema import StructOffsets
from auditlens.analysis.skew import even_counts, first_syscall_of_second_line, sets_to_mask_word

# Each slot to spare saves the loader attempts, and so records, and time with the list incomplete.
# It may add this many misses per call if all are taken, and never goes past the ceiling.
_PRICE_OF_SPARES, _CEILING = 1.0, 2.0
_NOTABLE = 0.5
_IN_A_FULL_SET = 1.0  # what one more entry costs in a set that misses already
# The entries of one set are all on different pages. On a real CPU, many more than this then miss
# the TLB and the L2 as well, and lose what the other sets gain. `make bench ONLY=replay` shows it.
MOST_IN_A_SET = 56


@dataclass(frozen=True)
class Plan:
    entries: int
    quotas: Counter[int]  # the most for each set; together they allow `entries`, or a few more
    tight_sets: frozenset[int]  # in which one more line, such as a rule's fields, would cost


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
            self._second_step = sets_to_mask_word(geometry, struct, syscall)

    def of_set(self, index: int, entries: int) -> float:
        misses = self._others.misses_in(index, entries)
        if self._second_step is not None:
            second = (index + self._second_step) % self._others.geometry.sets
            misses += self._others.misses_in(second, entries) / 2
        return misses

    def of_layout(self, counts: Counter[int]) -> float:
        return sum(self.of_set(index, entries) for index, entries in counts.items())

    def tight_sets(self, quotas: Counter[int]) -> frozenset[int]:
        others, tight = self._others, set()
        for index, quota in quotas.items():
            for place in {index, (index + (self._second_step or 0)) % others.geometry.sets}:
                if others.misses_in(place, quota + 1) - others.misses_in(place, quota) > _NOTABLE:
                    tight.add(place)
        return frozenset(tight)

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


def _quotas(entries: int, reachable_sets: list[int], costs: _Costs) -> Counter[int]:
    slots = sorted(slot for index in reachable_sets for slot in costs.slots(index))
    crowding = _crowding(entries, reachable_sets, slots)
    if entries > len(slots):
        return crowding
    spreading = Counter(slot.set for slot in slots[:entries])
    if costs.of_layout(crowding) < costs.of_layout(spreading):
        return crowding
    budget = min(_PRICE_OF_SPARES, _CEILING - costs.of_layout(spreading))
    for slot in slots[entries:]:
        if (budget := budget - slot.misses) >= 0:
            spreading[slot.set] += 1
    return spreading


def plan_layout(
    entries: int, reachable_sets: list[int], others: Competition, struct: StructOffsets
) -> Plan:
    costs = _Costs(others, struct)
    quotas = _quotas(entries, reachable_sets, costs)
    # Beside a set that overflows, a few more misses are not worth more attempts.
    if max(quotas.values()) > others.geometry.ways:
        return Plan(entries, quotas, frozenset())
    likely_most = entries // len(reachable_sets) + 2  # a short list never fills its quotas
    likely = Counter({index: min(quota, likely_most) for index, quota in quotas.items()})
    return Plan(entries, quotas, costs.tight_sets(likely))
