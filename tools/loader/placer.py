"""Moving the loaded exit rules into cache sets that have room.

Nothing tells the kernel where to allocate an entry. But we can add a rule, look where it went, and
if that set is full, delete it and try again. A rule's priority is its place in the order of adding,
so moving one rule means adding all the later ones again, file watches included.

They are deleted from the last backwards, and added from the first on. So at every moment the
kernel holds the start of the list, as it does during any load: no rule is ever in force without
the `never` rules that come before it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.geometry import Geometry
from auditlens.analysis.loading import spare_changes
from auditlens.analysis.rules.model import Rule, decode_rule
from auditlens.host import netlink
from auditlens.loader.changes import RuleChanger, is_placeholder, placeholder
from auditlens.probes.checked import CheckedLists

_LONG_STREAK = 24


def exit_rules(listing: Sequence[bytes]) -> list[bytes]:
    return [data for data in listing if decode_rule(data).list == "exit"]


def remove_placeholders(changer: RuleChanger) -> None:
    """Those of this load, or of one that was killed."""
    for data in filter(is_placeholder, netlink.read_rule_data()):
        changer.delete(data)


def restore(changer: RuleChanger, wanted: Sequence[bytes]) -> None:
    """Make the exit rules these, wherever they land. One that the kernel refuses is left out."""
    held, same = exit_rules(netlink.read_rule_data()), 0
    while same < min(len(held), len(wanted)) and held[same] == wanted[same]:
        same += 1
    for data in reversed(held[same:]):
        if data in wanted:  # any other was added by someone else meanwhile
            with suppress(OSError):
                changer.delete(data)
    for data in wanted[same:]:
        with suppress(OSError):
            changer.add(data)


class Placer:
    def __init__(
        self,
        changer: RuleChanger,
        reader: CheckedLists,
        geometry: Geometry,
        quotas: Counter[int],
        entries: int,
    ) -> None:
        self._changer, self._reader, self._geometry = changer, reader, geometry
        self._link = reader.struct_offsets["offsets"]["list"]
        self._left = Counter(quotas)  # the room that each set still has
        self._last_node = reader.heads.walked
        self._spare_changes = spare_changes(entries)
        self._streak = 0  # of rejected slots
        self._rejected: set[int] = set()
        self._placeholders = 0

    def _has_room(self, address: int) -> bool:
        return self._left[self._geometry.set_of(address + self._link)] > 0

    def _accept(self, address: int) -> None:
        self._last_node, self._streak = address + self._link, 0
        self._left[self._geometry.set_of(self._last_node)] -= 1

    def keep_start(self, rules: Sequence[bytes], addresses: Sequence[int], at_least: int) -> int:
        """Accept the rules up to the first that is badly placed. Returns how many those are."""
        remaining = iter(addresses)
        for index, data in enumerate(rules):
            if decode_rule(data).on_exit_list:
                address = next(remaining)
                if index >= at_least and not self._has_room(address):
                    return index
                self._accept(address)
        return len(rules)

    def _add(self, data: bytes, rule: Rule) -> int:
        """Returns the new entry's address."""
        self._changer.add(data)
        found = self._reader.entries(self._last_node, 1)
        if not found or not found[0].holds(rule):
            raise AuditlensError("something else changed the rules meanwhile")
        return int(found[0].address)

    def _reject(self, data: bytes, address: int) -> None:
        if self._changer.stalled:
            raise AuditlensError("the audit daemon stopped taking records")
        # The allocator prefers slots that were freed lately. If it has come round to one that we
        # have rejected before, a placeholder takes one of them out of the circle. A long streak
        # means that its free slots are all in full sets, and placeholders use those up sooner.
        self._streak += 1
        placeholders = int(address in self._rejected) + self._streak // _LONG_STREAK
        self._spare_changes -= 2 * (1 + placeholders)
        if self._spare_changes < 0:
            raise AuditlensError("the allocator kept offering slots in sets that are full")
        self._changer.delete(data)
        self._rejected.add(address)
        for _ in range(placeholders):
            self._placeholders += 1
            self._changer.add(placeholder(self._placeholders))

    def move(self, rules: Sequence[bytes]) -> None:
        """These are the last exit rules. If it raises, the caller must `restore` them."""
        for data in reversed(rules):
            self._changer.delete(data)
        for data in rules:
            if not (rule := decode_rule(data)).on_exit_list:
                self._changer.add(data)
                continue
            while not self._has_room(address := self._add(data, rule)):
                self._reject(data, address)
            self._accept(address)
