"""The addresses of the exit list's entries, matched to their rules."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from ctypes import c_char, c_uint8, c_uint32, c_uint64
from dataclasses import dataclass
from itertools import islice

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.rules.model import ACTIONS, KEY_SEPARATOR, Rule
from auditlens.analysis.schema import MAX_ENTRIES, Layout
from auditlens.host import netlink, symbols
from auditlens.probes.libbpf import BpfObject

CHUNK = 16
ATTEMPTS = 3
INODE_BUCKETS = 32
MAX_PROCESSES = 1 << 22
_OFFSETS = ("list", "rule", "mask", "field_count", "fields", "rule_list", "prio")


class _Entry(ctypes.Structure):
    _fields_ = (
        ("address", c_uint64),
        ("prio", c_uint64),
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


class _Process(ctypes.Structure):
    _fields_ = (("context", c_uint64), ("pid", c_uint32), ("is_user", c_uint32))


class _Exchange(ctypes.Structure):
    _fields_ = (
        ("head", c_uint64),
        ("cursor", c_uint64),
        ("link_offset", c_uint32),
        ("count", c_uint32),
        ("entries", _Entry * CHUNK),
        ("processes", _Process * CHUNK),
    )


class _Layout(ctypes.Structure):
    _fields_ = (
        ("context", c_uint64),
        ("task_node", c_uint64),
        *((name, c_uint32) for name in ("context_size", "context_major", "entry_size", *_OFFSETS)),
    )


@dataclass(frozen=True)
class Snapshot:
    rules: list[Rule]  # every loaded rule
    entries: list[tuple[int, Rule]]  # the exit list, in walk order, with addresses


@dataclass(frozen=True)
class Identities:
    """What the probes see of a rule: its priority, which is never reused, and its bucket."""

    rules: list[Rule]  # every loaded rule
    by_priority: dict[int, Rule]  # the exit rules, file watches included
    buckets: dict[int, int]  # by priority, for file watches
    addresses: list[int]  # of the exit list


def _keeps_changing() -> AuditlensError:
    return AuditlensError(
        f"the exit list changed while it was being read, {ATTEMPTS} times in a row",
        "try again when the rules have finished loading",
    )


class ListReader(BpfObject):
    def __init__(self) -> None:
        super().__init__("entries", ["read_layout", "read_entries", "read_processes"])
        self.run("read_layout")
        self._layout = self.map("layout").get(0, _Layout())

    def __enter__(self) -> ListReader:
        return self

    @property
    def context_address(self) -> int:
        """This thread's audit_context, or 0 if it has none."""
        return int(self._layout.context)

    @property
    def layout(self) -> Layout:
        found = self._layout
        return {
            "entry_size": found.entry_size,
            "offsets": {name: getattr(found, name) for name in _OFFSETS},
            "context_size": found.context_size,
            "context_major": found.context_major,
        }

    def _chunks(self, program: str, head: int, link_offset: int = 0) -> Iterator[_Exchange]:
        exchange, cursor = self.map("exchange"), head
        while True:
            exchange.set(0, _Exchange(head, cursor, link_offset))
            self.run(program)
            chunk = exchange.get(0, _Exchange())
            yield chunk
            if chunk.count < CHUNK:
                return
            cursor = chunk.cursor

    def _entries(self, head: int, limit: int, link: str = "list") -> list[_Entry]:
        chunks = self._chunks("read_entries", head, getattr(self._layout, link))
        return list(islice((e for chunk in chunks for e in chunk.entries[: chunk.count]), limit))

    def processes_without_context(self) -> tuple[list[int], int]:
        """The ids of user processes that audit cannot see, and how many there are in all."""
        chunks = islice(
            self._chunks("read_processes", self._layout.task_node), MAX_PROCESSES // CHUNK
        )
        others = [p for chunk in chunks for p in chunk.processes[: chunk.count] if p.is_user]
        return [process.pid for process in others if not process.context], len(others) + 1

    def snapshot(self) -> Snapshot:
        """Read the list between two netlink listings, until all of the readings agree."""
        head = symbols.exit_list_head()
        if not head:
            raise AuditlensError(
                "audit_filter_list is not in /proc/kallsyms",
                "use a kernel with CONFIG_KALLSYMS_ALL",
            )
        for _ in range(ATTEMPTS):
            rules = netlink.read_rules()
            listed = [rule for rule in rules if rule.on_exit_list]
            if len(listed) > MAX_ENTRIES:
                raise AuditlensError(
                    f"the exit list has {len(listed):,} entries, over the limit of {MAX_ENTRIES:,}",
                    "shorten the list: at this length it is the cost, whatever its layout",
                )
            first, second = (self._entries(head, len(listed) + 1) for _ in range(2))
            if (
                [entry.address for entry in first] == [entry.address for entry in second]
                and len(first) == len(listed)
                and all(entry.holds(rule) for entry, rule in zip(first, listed))
                and rules == netlink.read_rules()
            ):
                return Snapshot(rules, [(e.address, rule) for e, rule in zip(first, listed)])
        raise _keeps_changing()

    def _buckets(self, limit: int) -> dict[int, int]:
        table = symbols.audit_symbols().get("audit_inode_hash")
        return {
            entry.prio: bucket
            for bucket in range(INODE_BUCKETS)
            if table
            for entry in self._entries(table + bucket * symbols.LIST_HEAD_BYTES, limit)
        }

    def identities(self) -> Identities:
        """Every exit rule is on a second list, in the order in which netlink lists them."""
        head = symbols.exit_list_head("audit_rules_list") or 0
        for _ in range(ATTEMPTS):
            rules = netlink.read_rules()
            listed = [rule for rule in rules if rule.list == "exit"]
            pairs = list(zip(entries := self._entries(head, len(listed) + 1, "rule_list"), listed))
            if len(entries) == len(listed) and all(entry.holds(rule) for entry, rule in pairs):
                return Identities(
                    rules,
                    {entry.prio: rule for entry, rule in pairs},
                    self._buckets(len(listed)) if any(rule.hashed for rule in listed) else {},
                    [entry.address for entry, rule in pairs if rule.on_exit_list],
                )
        raise _keeps_changing()
