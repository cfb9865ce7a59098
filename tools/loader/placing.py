"""The middle of a load: plan a layout, have the rules moved into it, and check the outcome."""

from __future__ import annotations

import platform
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.gate.decision import LOCKED
from auditlens.analysis.geometry import Geometry
from auditlens.analysis.loading import Load
from auditlens.analysis.quotas import plan_layout
from auditlens.analysis.room import KernelTraits, competition
from auditlens.analysis.rules.lock import SplitFile
from auditlens.analysis.rules.text import format_rule
from auditlens.analysis.skew import Skew, analyse_layout
from auditlens.gate import Gate
from auditlens.host import netlink
from auditlens.loader.changes import RuleChanger
from auditlens.loader.conditions import memory_reader, placing_geometry, require_placeable
from auditlens.loader.placer import Placer, exit_rules, remove_placeholders, restore
from auditlens.probes.backends import choose_backend
from auditlens.probes.checked import CheckedLists
from auditlens.probes.entries import ListReader


class UnfinishedError(AuditlensError):
    """Placing failed, and so did putting the rules back."""


def _open_reader(gate: Gate, stack: ExitStack) -> CheckedLists:
    reader = stack.enter_context(closing(memory_reader(gate) or ListReader(choose_backend())))
    if isinstance(reader, ListReader):
        stack.enter_context(gate.unloading_afterwards())
    return reader


def _read_layout(reader: CheckedLists, geometry: Geometry) -> Skew:
    """The tasks that will walk the list may not have started yet, so a reserve stands for them."""
    entries = reader.snapshot().entries
    return analyse_layout(
        [address for address, _ in entries],
        geometry,
        reader.struct_offsets,
        [format_rule(rule, platform.machine()) for _, rule in entries],
        masks=[rule.mask for _, rule in entries],
        competitors={**reader.competitors(len(entries)), "tasks": None},
        release=platform.release(),
    )


def _move(
    load: Load, changer: RuleChanger, reader: CheckedLists, geometry: Geometry, foreign: set[bytes]
) -> None:
    listing = netlink.read_rule_data()
    rules = exit_rules(listing)
    load.before = before = _read_layout(reader, geometry)
    kernel = KernelTraits.of(platform.release(), reader.struct_offsets["context_size"])
    others = competition(geometry, {**reader.competitors(0), "tasks": None}, (), kernel)
    plan = plan_layout(before.entries, before.reachable_sets, others, reader.struct_offsets)
    placer = Placer(changer, reader, geometry, plan)
    last_foreign = max((n for n, data in enumerate(rules, 1) if data in foreign), default=0)
    if last_foreign == len(rules):
        raise AuditlensError("the exit rules were there before this load")
    kept, start = placer.keep_start(rules, at_least=last_foreign), time.monotonic()
    failure = None
    try:
        placer.move(rules[kept:])
    except (AuditlensError, OSError) as error:
        failure = error
    try:
        if failure:
            restore(changer, rules)
        load.incomplete_seconds = round(time.monotonic() - start, 3)
        remove_placeholders(changer)
        if netlink.read_rule_data() != listing:
            load.errors = True
            load.messages.append("The rules or their paths changed meanwhile: load them again.")
    except OSError as error:
        raise UnfinishedError(
            f"the rules may be incomplete, and were not locked: {error}", "load them again"
        ) from error
    if failure:
        raise failure
    load.after = _read_layout(reader, geometry)


def place(
    load: Load, gate: Gate, split: SplitFile, chosen: Mapping[str, int], foreign: set[bytes]
) -> None:
    """Raises the reason why it did not."""
    if not gate.state:
        raise AuditlensError(f"audit does not answer: {gate.error}")
    if gate.state.status["enabled"] == LOCKED:
        raise AuditlensError("the rules were locked before they could be placed")
    rules = [rule for rule in gate.rules if rule.list == "exit"]
    require_placeable(gate, rules, split.joins_mounts)
    geometry = placing_geometry(chosen)
    with ExitStack() as stack:
        reader = _open_reader(gate, stack)
        changer = stack.enter_context(closing(RuleChanger(gate.state.status["backlog_limit"])))
        try:
            _move(load, changer, reader, geometry, foreign)
        finally:
            load.config_change_records += changer.changes
