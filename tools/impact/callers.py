"""Who made a call, as far as /proc shows it."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from functools import cache

from auditlens.analysis.impact.sample import SampledCall, unknown_call
from auditlens.analysis.rules.event import Event, event_from
from auditlens.analysis.rules.model import SUBJECT_LABELS, UNSET
from auditlens.host.facts import read_text

_IDS = {"Uid": ("uid", "euid", "suid", "fsuid"), "Gid": ("gid", "egid", "sgid", "fsgid")}


def text_of(raw: bytes | str) -> str:
    """As a rule's path is held, and fit for JSON."""
    return os.fsencode(raw).decode(errors="backslashreplace")


@cache
def labels_of(pid: int) -> Event:
    """Under SELinux, of a process that still runs."""
    parts = (read_text(f"/proc/{pid}/attr/current") or "").rstrip("\0").split(":")
    return event_from(dict(zip(SUBJECT_LABELS[:3], parts))) if len(parts) >= 3 else Event()


def read_caller(pid: int, has_labels: bool) -> SampledCall:
    """A call of this process, of which nothing else is known. If it has ended, nor is that."""
    call, values = unknown_call(), {"pid": pid}
    status = read_text(f"/proc/{pid}/status") or ""
    for title, names in _IDS.items():
        if found := re.search(rf"(?m)^{title}:(.*)", status):
            values.update(zip(names, map(int, found[1].split())))
    if auid := read_text(f"/proc/{pid}/loginuid"):
        values["auid"], values["loginuid_set"] = int(auid), int(int(auid) != UNSET)
    with suppress(OSError):
        call["programs"] = [text_of(os.readlink(f"/proc/{pid}/exe"))]
        call["comm"] = text_of(read_text(f"/proc/{pid}/comm") or "")
        call["command_bytes"] = len(read_text(f"/proc/{pid}/cmdline") or "")
    call["fields"] = event_from(values) | (labels_of(pid) if has_labels else Event())
    return call
