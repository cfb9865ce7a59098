"""`rules load`, the only command that changes audit's rules or state.

The host's own auditctl loads the file up to its `-e 2`. Then the exit rules, as the kernel lists
them, are moved into cache sets that have room, and auditctl loads the rest. So auditlens never
decides what a line means, and where it cannot place, the load has been a plain one.
"""

from __future__ import annotations

import os
import platform
import signal
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.gate.decision import LOCKED
from auditlens.analysis.geometry import Geometry
from auditlens.analysis.inputs import read_input
from auditlens.analysis.loading import Load, most_changes
from auditlens.analysis.quotas import plan_layout
from auditlens.analysis.room import KernelTraits, competition
from auditlens.analysis.rules.lock import SplitFile, split_at_lock
from auditlens.analysis.rules.model import Rule
from auditlens.analysis.rules.ruleset import MAX_BYTES, RuleSet
from auditlens.analysis.skew import Skew, analyse_layout
from auditlens.gate import Gate, work
from auditlens.host import checks, facts, netlink, symbols
from auditlens.host.recording_lock import recording_lock
from auditlens.loader.auditctl import Auditctl, merge, require_program
from auditlens.loader.changes import RuleChanger, backlog_drains
from auditlens.loader.placer import Placer, exit_rules, remove_placeholders, restore
from auditlens.probes.backends import choose_backend
from auditlens.probes.checked import CheckedLists
from auditlens.probes.entries import ListReader
from auditlens.probes.memory_lists import MemoryLists

MOST_ENTRIES = 256  # a longer list gains next to nothing from any layout
ALREADY_LOCKED = "the rules are locked (-e 2), so nothing can load until the next boot"
AT_BOOT = "`auditlens service --install --load` places them at every boot"


class UnfinishedError(AuditlensError):
    """Placing failed, and so did putting the rules back."""


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C or a lost terminal takes effect only once the rules are whole."""
    signals = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP}
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


def _status() -> dict[str, int]:
    checks.insist(checks.check_container())
    try:
        return netlink.read_status()
    except OSError as error:
        fix = "use sudo" if os.geteuid() else "`auditlens doctor` says why"
        raise AuditlensError(f"audit does not answer: {error.strerror}", fix) from error


def _geometry(chosen: Mapping[str, int]) -> Geometry:
    """Where the types of core differ, a layout that suits the fewest ways suits them all."""
    caches = sorted(facts.l1d_caches(), key=lambda cache: cache["ways"])
    known = facts.l1d_geometry(caches[0]["cpus"][0]) if caches else None
    if known is None and not {"sets", "ways"} <= chosen.keys():
        raise AuditlensError("sysfs has no L1d geometry, and --sets and --ways were not given")
    geometry = replace(known or Geometry(), **chosen)
    if geometry.sets * geometry.line > geometry.page_size:
        raise AuditlensError("in this L1d an address's set depends on its physical page")
    return geometry


def _require_placeable(gate: Gate, rules: Sequence[Rule], joins_mounts: bool) -> None:
    """Raises the reason why these exit rules must stay where they land."""
    if joins_mounts:
        raise AuditlensError("adding a directory watch again would undo the file's -q")
    if len(set(rules)) < len(rules):
        raise AuditlensError("-A has added a rule twice, and the kernel would not take it again")
    if not (entries := sum(rule.on_exit_list for rule in rules)):
        raise AuditlensError("no rule is on the exit list")
    if entries > MOST_ENTRIES:
        raise AuditlensError(f"no layout helps an exit list of over {MOST_ENTRIES} entries")
    checks.require((checks.check_architecture, *checks.TRACING))
    if refusal := gate.refusal_of_changes(most_changes(len(rules), entries)):
        raise AuditlensError(refusal)


def _memory_reader(gate: Gate) -> MemoryLists | None:
    """Kernel memory is the quieter way, and the only one under `-f 2`. None leaves it to BPF."""
    try:
        return MemoryLists()
    except AuditlensError as error:
        if hazard := gate.bpf_hazard(work.bpf()):
            raise AuditlensError(f"{error}, and BPF is not safe: {hazard}") from error
    return None


def _open_reader(gate: Gate, stack: ExitStack) -> CheckedLists:
    reader = stack.enter_context(closing(_memory_reader(gate) or ListReader(choose_backend())))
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


def _place(
    load: Load, gate: Gate, split: SplitFile, chosen: Mapping[str, int], foreign: set[bytes]
) -> None:
    """Raises the reason why it did not."""
    if not gate.state:
        raise AuditlensError(f"audit does not answer: {gate.error}")
    if gate.state.status["enabled"] == LOCKED:
        raise AuditlensError("the rules were locked before they could be placed")
    rules = [rule for rule in gate.rules if rule.list == "exit"]
    _require_placeable(gate, rules, split.joins_mounts)
    geometry = _geometry(chosen)
    with ExitStack() as stack:
        reader = _open_reader(gate, stack)
        changer = stack.enter_context(closing(RuleChanger(gate.state.status["backlog_limit"])))
        try:
            _move(load, changer, reader, geometry, foreign)
        finally:
            load.config_change_records += changer.changes


def _read_symbols() -> None:
    """They are kept. If this fails, so does their first use, which gives the reason."""
    with suppress(OSError):
        symbols.audit_symbols()


def _load_file(load: Load, file: Path, scratch: Path, chosen: Mapping[str, int]) -> None:
    split = split_at_lock(read_input(file, MAX_BYTES, verbatim=True))
    auditctl = Auditctl(file, scratch)
    with closing(RuleChanger(backlog_limit=0)) as changer:
        remove_placeholders(changer)
        load.config_change_records = changer.changes
    # Reading the kernel's symbols is the slowest step, and auditctl mostly waits for the kernel.
    (reading_symbols := threading.Thread(target=_read_symbols)).start()
    trusted, lock_is_due = auditctl.reads_copies(), False
    # Rules that someone else loaded stay where they are.
    foreign = set() if split.clears and trusted else set(netlink.read_rule_data())
    if split.from_lock and trusted:
        lock_is_due = auditctl.load_up_to_lock(split)
    else:
        auditctl.load_whole()
    try:
        backlog_drains()  # auditctl's own records would look like pressure
        gate = Gate()
        reading_symbols.join()
        _place(load, gate, split, chosen, foreign)
    except UnfinishedError:
        raise
    except (AuditlensError, OSError) as error:
        load.reason = str(error)
    if lock_is_due:
        auditctl.load_from_lock(split)
    load.errors = load.errors or auditctl.errors
    load.messages = [*auditctl.messages, *load.messages]


def load_rules(source: Path, chosen_geometry: Mapping[str, int], stamp: Path | None) -> Load:
    """`stamp` is created once the load has run to its end, with or without errors."""
    start, load = time.monotonic(), Load(str(source))
    if _status()["enabled"] == LOCKED:
        raise AuditlensError(ALREADY_LOCKED, AT_BOOT)
    with recording_lock(), _uninterrupted(), tempfile.TemporaryDirectory() as name:
        file = merge(source, Path(name)) if source.is_dir() else source
        _load_file(load, file, Path(name), chosen_geometry)
        if stamp:
            stamp.touch()
    rules = netlink.read_rules()
    load.rules, load.entries = len(rules), sum(rule.on_exit_list for rule in rules)
    load.locked = _status()["enabled"] == LOCKED
    load.seconds = round(time.monotonic() - start, 3)
    return load


def rehearse(rules: RuleSet, chosen_geometry: Mapping[str, int]) -> Load:
    """What a load would do, by our own reading of the files. It only reads."""
    require_program("auditctl")
    load = Load(rules.name, dry_run=True, rules=len(rules.rules))
    if _status()["enabled"] == LOCKED:
        load.messages.append(f"Note that {ALREADY_LOCKED}.")
    on_exit = [rule for rule in rules.rules if rule.list == "exit"]
    load.entries = sum(rule.on_exit_list for rule in on_exit)
    load.locked = rules.settings.get("-e") == "2"
    for line in rules.lines:
        if line.command.problem:
            load.errors = load.errors or not (line.tolerated and "-c" not in rules.settings)
            load.messages.append(f"{line.place}: {line.complaint}")
    gate = Gate()
    gate.suppose(rules.settings)
    try:
        _require_placeable(gate, on_exit, "-q" in rules.settings)
        _geometry(chosen_geometry)
        if reader := _memory_reader(gate):
            reader.close()
    except AuditlensError as error:
        load.reason = str(error)
    else:
        load.config_change_records = most_changes(len(on_exit), load.entries)
    return load
