"""How auditlens's own processes look to audit rules, and to other runs of auditlens."""

from __future__ import annotations

import ctypes
import os
import platform

from auditlens.analysis import syscalls
from auditlens.analysis.rules.model import UNSET
from auditlens.host.facts import read_text

OWN_NAME = "auditlens"  # bpf/top/tally.h and tools/bench/loop.c have it too
_PR_SET_NAME = 15


def take_own_name() -> None:
    """Under `python -m auditlens` too, so that `top` never blames this process or its helpers."""
    ctypes.CDLL(None).prctl(_PR_SET_NAME, OWN_NAME.encode())


def is_own(comm: str) -> bool:
    return comm.startswith(OWN_NAME)


def own_credentials() -> dict[str, int | str | None]:
    """What rules can test of this process and its children, by field name."""
    uid, euid, suid = os.getresuid()
    gid, egid, sgid = os.getresgid()
    facts: dict[str, int | str | None] = {
        "uid": uid,
        "euid": euid,
        "suid": suid,
        "fsuid": euid,
        "sgid": sgid,
        "fsgid": egid,
        "auid": int(read_text("/proc/self/loginuid") or UNSET),
        "sessionid": int(read_text("/proc/self/sessionid") or UNSET),
        "arch": syscalls.ABI_CODES[platform.machine()],
    }
    facts["loginuid_set"] = int(facts["auid"] != UNSET)
    if set(os.getgroups()) <= {gid} and gid == egid:  # gid rules also search the other groups
        facts.update(gid=gid, egid=egid)
    return facts
