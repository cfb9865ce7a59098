"""Where the lists of exit rules start, on kernels that do and do not name their data."""

from __future__ import annotations

import ctypes
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from ctypes import c_uint64

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.rules.model import Rule
from auditlens.analysis.terms import ProbeKind
from auditlens.host import netlink, symbols
from auditlens.native import binary, run_program
from auditlens.probes.backends import Backend
from auditlens.probes.checked import Heads
from auditlens.probes.lists import KernelLists
from auditlens.probes.loaded import BpfError
from auditlens.probes.sites import EXIT_WALKER, SHARED_WALKER, ProbeSite, sites_for

WAIT_SECONDS, POLLS = 3.0, 60
_PROGRAMS: dict[ProbeKind, str] = {"fentry": "catch_fentry", "kprobe": "catch_kprobe"}


class Caught(ctypes.Structure):
    """It mirrors `struct caught` in bpf/heads.bpf.c."""

    _fields_ = (("caller", c_uint64), ("arguments", c_uint64 * 3))


def _provoke() -> None:
    """Harmless calls of the kinds that rules most often cover."""
    os.getpid()
    run_program([binary("loop"), "read", "1"])


def _arguments(backend: Backend, function: str, anyone: bool) -> Iterator[int]:
    """Pointers among the first arguments of a function: a clone may have them in any place."""
    seen: set[int] = set()
    for site in sites_for([(name,) for name in symbols.variants(function)]):
        with suppress(BpfError):
            for value in _caught(backend, site, anyone):
                if value >> 63 and value not in seen:
                    seen.add(value)
                    yield value


def _caught(backend: Backend, site: ProbeSite, anyone: bool) -> Iterator[int]:
    program, (function,) = _PROGRAMS[site.probe], site.functions
    typed = site.probe == "fentry"
    with closing(backend.load("heads", [program], {program: function} if typed else {})) as bpf:
        caught = Caught(caller=0 if anyone else threading.get_native_id())
        bpf.map("caught").set(0, caught)
        with bpf.attached(program, "" if typed else function):
            if anyone:
                _provoke()
            for _ in range(POLLS if anyone else 1):
                time.sleep(WAIT_SECONDS / POLLS)
                yield from bpf.map("caught").get(0, caught).arguments


def _listing_head(lists: KernelLists, entry: int, rules: Sequence[Rule]) -> int | None:
    """From any rule, its ring leads to the head: the node before the first rule."""
    link = lists.offset("rule_list")
    ring = lists.entries(entry + link, len(rules) + 1, "rule_list")
    for node, after in zip(ring, [*ring[1:], None]):
        fits = after is None or after.holds(rules[0])
        if fits and lists.is_head(node.address + link, rules, "rule_list"):
            return int(node.address) + link
    return None


def _from_argument(lists: KernelLists, backend: Backend, rules: Sequence[Rule]) -> Heads | None:
    walked = [rule for rule in rules if rule.on_exit_list]
    for function in (SHARED_WALKER, EXIT_WALKER):
        for head in list(_arguments(backend, function, anyone=False)):
            if lists.is_head(head, walked):
                first = lists.entries(head, 1)
                listed = _listing_head(lists, first[0].address, rules) if first else None
                return Heads("probe argument", head, listed)
    return None


def _from_rule(lists: KernelLists, backend: Backend, rules: Sequence[Rule]) -> Heads | None:
    if not any(rule.on_exit_list for rule in rules):
        return None
    link = lists.offset("list")
    for pointer in _arguments(backend, "audit_filter_rules", anyone=True):
        if listed := _listing_head(lists, pointer - lists.offset("rule"), rules):
            pairs = zip(lists.entries(listed, len(rules), "rule_list"), rules)
            last = [entry for entry, rule in pairs if rule.on_exit_list][-1]
            (head,) = lists.entries(last.address + link, 1)
            return Heads("rule pointer", head.address + link, listed)
    return None


def find_heads(lists: KernelLists, backend: Backend) -> Heads:
    if head := symbols.exit_list_head():
        return Heads("kallsyms", head, symbols.exit_list_head("audit_rules_list"))
    rules = [rule for rule in netlink.read_rules() if rule.list == "exit"]
    if found := _from_argument(lists, backend, rules) or _from_rule(lists, backend, rules):
        return found
    raise AuditlensError(
        "audit_filter_list is not in /proc/kallsyms, and no probe saw a syscall reach a rule",
        "try again while some process makes a syscall that a rule covers",
    )
