"""The kernel's entries, matched to their rules, however the lists are read."""

from __future__ import annotations

import ctypes
import platform
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from ctypes import c_char, c_uint8, c_uint32, c_uint64
from dataclasses import dataclass

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.rules.model import ACTIONS, KEY_SEPARATOR, Rule
from auditlens.analysis.rules.text import format_rule
from auditlens.analysis.schema import (
    MAX_ENTRIES,
    BusyTasks,
    Collector,
    Competitors,
    Entry,
    StructOffsets,
)
from auditlens.analysis.terms import HeadSource, StackKind
from auditlens.host import facts, netlink, symbols

ATTEMPTS = 3
INODE_BUCKETS = 32


class KernelEntry(ctypes.Structure):
    """It mirrors `struct entry` in bpf/entries.bpf.c."""

    _fields_ = (
        ("address", c_uint64),
        ("prio", c_uint64),
        ("fields", c_uint64),
        ("action", c_uint32),
        ("field_count", c_uint32),
        ("mask", c_uint8 * 256),
        ("key", c_char * 264),
    )

    def holds(self, rule: Rule) -> bool:
        return (
            ACTIONS.get(self.action) == rule.action
            and self.field_count == len(rule.fields)
            and int.from_bytes(self.mask, "little") == rule.mask
            and self.key.decode(errors="backslashreplace") == KEY_SEPARATOR.join(rule.keys)
        )


def all_hold(entries: Sequence[KernelEntry], rules: Sequence[Rule]) -> bool:
    return len(entries) == len(rules) and all(map(KernelEntry.holds, entries, rules))


@dataclass(frozen=True)
class Heads:
    source: HeadSource
    walked: int  # of the exit list
    listed: int | None  # of every exit rule, file watches included, in netlink's order


@dataclass(frozen=True)
class Snapshot:
    rules: list[Rule]  # every loaded rule
    entries: list[tuple[int, Rule]]  # the exit list, in walk order, with addresses

    def for_record(self) -> list[Entry]:
        return [
            {
                "address": hex(address),
                "rule": format_rule(rule, platform.machine()),
                "key": rule.key,
                "mask": hex(rule.mask),
            }
            for address, rule in self.entries
        ]


@dataclass(frozen=True)
class Identities:
    """What the probes see of a rule: its priority, which is never reused, and its bucket."""

    rules: list[Rule]  # every loaded rule
    by_priority: dict[int, Rule]  # the exit rules, file watches included
    buckets: dict[int, int]  # by priority, for file watches
    addresses: list[int]  # of the exit list


def _disagreement(readings: Sequence[object]) -> AuditlensError:
    """If every attempt saw the same rules at the same addresses, nothing was changing."""
    if all(reading == readings[0] for reading in readings):
        return AuditlensError(
            "the kernel's entries do not hold the rules that netlink lists, so the struct "
            "offsets are wrong",
            "use the BTF file or the headers of exactly this kernel",
        )
    return AuditlensError(
        f"the exit list changed while it was being read, {ATTEMPTS} times in a row",
        "try again when the rules have finished loading",
    )


class CheckedLists(ABC):
    """The kernel's lists, trusted only where they agree with the rules that netlink lists."""

    @abstractmethod
    def entries(self, start: int, limit: int, link: str = "list") -> list[KernelEntry]:
        """The nodes after `start` on its ring, each read as the `link` member of an entry."""

    @property
    @abstractmethod
    def heads(self) -> Heads: ...

    @property
    @abstractmethod
    def struct_offsets(self) -> StructOffsets: ...

    @property
    @abstractmethod
    def collector(self) -> Collector: ...

    @abstractmethod
    def close(self) -> None: ...

    def busy_tasks(self, pids: Collection[int] = ()) -> BusyTasks | None:
        """Only BPF can find them, since the offsets within a task take BTF."""
        return None

    def _word_at(self, address: int) -> int:
        """Eight bytes of kernel memory, read as if they were the link to an entry."""
        found = self.entries(address, 1)
        link = self.struct_offsets["offsets"]["list"]
        return int(found[0].address) + link if found else 0

    def _stack_kind(self) -> StackKind:
        if not (switch := symbols.audit_symbols().get(symbols.RANDOM_STACK_SWITCH)):
            return "fixed"
        return "random" if self._word_at(switch) & 0xFFFFFFFF else "not random"

    def competitors(self, entries: int, pids: Collection[int] = ()) -> Competitors:
        """What shares the cache with an exit list of this length. See `busy_tasks` for `pids`."""
        shared = symbols.busy_variables(facts.clears_cpu_buffers())
        if daemon := shared.get("auditd_conn") and self._word_at(shared["auditd_conn"]):
            shared["*auditd_conn"] = daemon
        return {
            "shared": {name: hex(address) for name, address in shared.items()} or None,
            "stack": self._stack_kind() if shared else None,
            "fields": [hex(entry.fields) for entry in self.entries(self.heads.walked, entries)],
            "tasks": self.busy_tasks(pids),
        }

    def snapshot(self) -> Snapshot:
        """Read the list between two netlink listings, until all of the readings agree."""
        readings = []
        for _ in range(ATTEMPTS):
            rules = netlink.read_rules()
            listed = [rule for rule in rules if rule.on_exit_list]
            if len(listed) > MAX_ENTRIES:
                raise AuditlensError(
                    f"the exit list has {len(listed):,} entries, over the limit of {MAX_ENTRIES:,}",
                    "at this length the list is the cost in any layout; see `rules optimize`",
                )
            first, second = (self.entries(self.heads.walked, len(listed) + 1) for _ in range(2))
            before = rules, [entry.address for entry in first]
            after = netlink.read_rules(), [entry.address for entry in second]
            if before == after and all_hold(first, listed):
                return Snapshot(rules, list(zip(before[1], listed)))
            readings += [before, after]
        raise _disagreement(readings)

    def addresses_of(self, rules: Sequence[Rule]) -> list[int]:
        """The exit list, in one reading if it still holds these rules."""
        listed = [rule for rule in rules if rule.on_exit_list]
        entries = self.entries(self.heads.walked, len(listed) + 1)
        if all_hold(entries, listed):
            return [entry.address for entry in entries]
        return [address for address, _ in self.snapshot().entries]

    def _buckets(self, limit: int) -> dict[int, int]:
        table = symbols.audit_symbols().get("audit_inode_hash")
        return {
            entry.prio: bucket
            for bucket in range(INODE_BUCKETS)
            if table
            for entry in self.entries(table + bucket * symbols.LIST_HEAD_BYTES, limit)
        }

    def identities(self) -> Identities:
        """Every exit rule is on a second list, in the order in which netlink lists them."""
        readings = []
        for _ in range(ATTEMPTS):
            rules = netlink.read_rules()
            if not (listed := [rule for rule in rules if rule.list == "exit"]):
                return Identities(rules, {}, {}, [])
            if not (head := self.heads.listed):
                raise AuditlensError("audit_rules_list is not in /proc/kallsyms")
            pairs = list(zip(entries := self.entries(head, len(listed) + 1, "rule_list"), listed))
            if all_hold(entries, listed):
                return Identities(
                    rules,
                    {entry.prio: rule for entry, rule in pairs},
                    self._buckets(len(listed)) if any(rule.hashed for rule in listed) else {},
                    [entry.address for entry, rule in pairs if rule.on_exit_list],
                )
            readings.append((rules, [entry.address for entry in entries]))
        raise _disagreement(readings)
