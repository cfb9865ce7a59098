"""`rules load`, the only command that changes audit's rules or state.

The host's own auditctl loads the file up to its `-e 2`. Then the exit rules, as the kernel lists
them, are moved into cache sets that have room, and auditctl loads the rest. So auditlens never
decides what a line means, and where it cannot place, the load has been a plain one.
"""

from __future__ import annotations

import os
import signal
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.gate.decision import LOCKED
from auditlens.analysis.inputs import read_input
from auditlens.analysis.loading import Load, most_changes
from auditlens.analysis.rules.lock import split_at_lock
from auditlens.analysis.rules.ruleset import RuleSet
from auditlens.analysis.rules.source import MAX_BYTES
from auditlens.gate import Gate
from auditlens.host import checks, netlink, symbols
from auditlens.host.recording_lock import recording_lock
from auditlens.loader.auditctl import Auditctl, merge, require_program
from auditlens.loader.changes import RuleChanger, backlog_drains
from auditlens.loader.conditions import memory_reader, placing_geometry, require_placeable
from auditlens.loader.placer import remove_placeholders
from auditlens.loader.placing import UnfinishedError, place

ALREADY_LOCKED = "the rules are locked (-e 2), so nothing can load until the next boot"
AT_BOOT = "`auditlens service --install --load` places them at every boot"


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
        place(load, gate, split, chosen, foreign)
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
        if line.problem:
            load.errors = load.errors or not (line.tolerated and "-c" not in rules.settings)
            load.messages.append(f"{line.place}: {line.complaint}")
    gate = Gate()
    gate.suppose(rules.settings)
    try:
        require_placeable(gate, on_exit, "-q" in rules.settings)
        placing_geometry(chosen_geometry)
        if reader := memory_reader(gate):
            reader.close()
    except AuditlensError as error:
        load.reason = str(error)
    else:
        load.config_change_records = most_changes(len(on_exit), load.entries)
    return load
