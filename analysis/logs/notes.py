"""Single lines and events that matter by themselves: messages about losses, and rule changes."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import dataclass, field

from auditlens.analysis.logs.kinds import keys_in
from auditlens.analysis.logs.tally import number_in, rows_in

CHANGES_KEPT = 2000  # the latest ones
KEYS_KEPT = 512  # of each
ONE_LOAD_MS = 5000  # changes that follow each other within this time are one change
# A message counts only at the start of its sender's text, so a command that quotes it does not.
_KERNEL = r"(^(<\d+>)?|\] |kernel: )"
_DAEMON = r"\b(auditd|audispd)(\[\d+\])?: "
OF_THE_CARRIER = {
    "the kernel's log left records out": rf"{_KERNEL}(audit: printk limit|\w*audit\w*_skb: \d)",
    "syslog or the journal left lines out": r"imjournal.*messages lost|Suppressed \d+ .*audit",
}
# What each message means, and the words by which it is known.
_MESSAGES = {
    "the backlog was full": rf"{_KERNEL}audit: (backlog limit exceeded|audit_backlog=\d+ >)",
    "the rate limit was reached": rf"{_KERNEL}audit: rate limit exceeded",
    "auditd took no records": rf"{_KERNEL}audit: kauditd (hold|retry) queue overflow",
    "the kernel lost records": rf"{_KERNEL}audit: (audit_lost=[1-9]|out of memory)",
    "auditd's socket overflowed": rf"{_DAEMON}Error receiving audit netlink packet",
    "a plugin's queue was full": rf"{_DAEMON}(queue .*is full - drop|dispatch err .*event lost)",
    "auditd stopped writing": (
        rf"{_DAEMON}(Audit daemon (is suspending|has no space)|Record was not written)"
        r"|(type=|: )DAEMON_ABORT "
    ),
    **OF_THE_CARRIER,
}
_PATTERNS = {meaning: re.compile(words) for meaning, words in _MESSAGES.items()}
_ANY_MESSAGE = re.compile("|".join(_MESSAGES.values()))
_LOST = re.compile(r"audit_lost=(\d{1,10})")


@dataclass
class Trouble:
    """The messages of one meaning."""

    example: str
    first_ms: int | None
    last_ms: int | None = None
    count: int = 0


@dataclass
class Change:
    """One load of rules, or one command."""

    first_ms: int
    last_ms: int
    auid: int | None
    exe: str
    added: int = 0
    removed: int = 0
    added_keys: set[str] = field(default_factory=set)
    removed_keys: set[str] = field(default_factory=set)
    new_keys: set[str] = field(default_factory=set)  # not those that a reload removed and put back
    settings: dict[str, str] = field(default_factory=dict)


class Notes:
    def __init__(self) -> None:
        self.troubles: dict[str, Trouble] = {}
        self.lost_since_boot: int | None = None  # the most that the kernel has reported
        self.first_unreadable: str | None = None  # its start
        self.changes: deque[Change] = deque(maxlen=CHANGES_KEPT)

    def take(self, text: bytes) -> None:
        for note, ms, *cells in rows_in(text):
            if note == "line":
                self._take_line(number_in(ms), cells[0])
            elif note == "unreadable":
                self.first_unreadable = cells[0]
            else:
                self._take_change(int(ms), *cells)

    def _take_line(self, ms: int | None, line: str) -> None:
        if not _ANY_MESSAGE.search(line):
            return
        meaning = next(meaning for meaning, words in _PATTERNS.items() if words.search(line))
        trouble = self.troubles.setdefault(meaning, Trouble(line, ms))
        trouble.count += 1
        trouble.last_ms = ms
        if lost := _LOST.search(line):
            self.lost_since_boot = max(int(lost[1]), self.lost_since_boot or 0)

    def _take_change(self, ms: int, operation: str, key: str, auid: str, exe: str) -> None:
        """Old kernels quote the operation, and put a space in it."""
        is_setting, verb = operation.startswith("audit_"), operation.strip('"').partition("_")[0]
        if verb not in ("add", "remove", "autoremove") and not is_setting:
            return
        if not self.changes or abs(ms - self.changes[-1].last_ms) > ONE_LOAD_MS:
            self.changes.append(Change(ms, ms, number_in(auid), exe))
        change = self.changes[-1]
        change.last_ms = ms
        if is_setting:
            name, _, value = operation.removeprefix("audit_").partition("=")
            if len(change.settings) < KEYS_KEPT:
                change.settings[name] = value
            return
        if verb == "add":
            change.added += 1
        else:
            change.removed += 1
        keys = change.added_keys if verb == "add" else change.removed_keys
        if len(keys) < KEYS_KEPT:
            keys.update(keys_in(key))
            change.new_keys.update(set(keys_in(key)) - change.removed_keys)
