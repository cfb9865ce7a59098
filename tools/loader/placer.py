"""Moving the loaded exit rules into cache sets that have room.

Nothing tells the kernel where to allocate an entry. But we can add a rule, look where it went, and
if that set is full, delete it and try again. A rule's priority is its place in the order of adding,
so moving one rule means adding all the later ones again, file watches included.

They are deleted from the last backwards, and added from the first on. So at every moment the
kernel holds the start of the list, as it does during any load: no rule is ever in force without
the `never` rules that come before it.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.geometry import Geometry
from auditlens.analysis.loading import spare_changes
from auditlens.analysis.quotas import Plan
from auditlens.analysis.room import fields_read
from auditlens.analysis.rules.model import Rule, decode_rule
from auditlens.analysis.skew import covers_every_call
from auditlens.host import netlink
from auditlens.loader.changes import RuleChanger, is_placeholder, placeholder
from auditlens.probes.checked import CheckedLists, KernelEntry

MOST_SECONDS = 60  # some kernels wait out an RCU grace period for each rule that is deleted
_LONG_STREAK = 24
_RETRIES_FOR_FIELDS = 3  # those of a long rule share the entries' slab, and can never avoid them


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
        self, changer: RuleChanger, reader: CheckedLists, geometry: Geometry, plan: Plan
    ) -> None:
        self._changer, self._reader, self._geometry, self._plan = changer, reader, geometry, plan
        self._link = reader.struct_offsets["offsets"]["list"]
        self._left = Counter(plan.quotas)  # the room that each set still has
        self._last_node = reader.heads.walked
        self._spare_changes = spare_changes(plan.entries)
        self._deadline = time.monotonic() + MOST_SECONDS
        self._streak = 0  # of rejected slots
        self._rejected: set[int] = set()
        self._placeholders = 0

    def _has_room(self, entry: KernelEntry) -> bool:
        return self._left[self._geometry.set_of(entry.address + self._link)] > 0

    def _fields_crowd(self, entry: KernelEntry, rule: Rule) -> bool:
        """A rule's fields are an object of their own, and every call may have to read them."""
        sets = {self._geometry.set_of(address) for address in fields_read(entry.fields)}
        return covers_every_call(rule.mask) and not sets.isdisjoint(self._plan.tight_sets)

    def _accept(self, entry: KernelEntry) -> None:
        self._last_node, self._streak = entry.address + self._link, 0
        self._left[self._geometry.set_of(self._last_node)] -= 1

    def keep_start(self, rules: Sequence[bytes], at_least: int) -> int:
        """Accept the rules up to the first that is badly placed. Returns how many those are."""
        for index, rule in enumerate(map(decode_rule, rules)):
            if rule.on_exit_list:
                entry = self._next_entry(rule)
                is_good = self._has_room(entry) and not self._fields_crowd(entry, rule)
                if index >= at_least and not is_good:
                    return index
                self._accept(entry)
        return len(rules)

    def _next_entry(self, rule: Rule) -> KernelEntry:
        found = self._reader.entries(self._last_node, 1)
        if not found or not found[0].holds(rule):
            raise AuditlensError("something else changed the rules meanwhile")
        return found[0]

    def _reject(self, data: bytes, address: int) -> None:
        if self._changer.stalled:
            raise AuditlensError("the audit daemon stopped taking records")
        if time.monotonic() > self._deadline:
            raise AuditlensError(f"placing was not done after {MOST_SECONDS} s")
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

    def _add_with_room(self, data: bytes, rule: Rule) -> KernelEntry:
        while True:
            self._changer.add(data)
            if self._has_room(entry := self._next_entry(rule)):
                return entry
            self._reject(data, entry.address)

    def move(self, rules: Sequence[bytes]) -> None:
        """These are the last exit rules. If it raises, the caller must `restore` them."""
        for data in reversed(rules):
            self._changer.delete(data)
        for data in rules:
            if not (rule := decode_rule(data)).on_exit_list:
                self._changer.add(data)
                continue
            entry = self._add_with_room(data, rule)
            for _ in range(_RETRIES_FOR_FIELDS):
                if self._fields_crowd(entry, rule):
                    self._reject(data, entry.address)
                    entry = self._add_with_room(data, rule)
            self._accept(entry)
