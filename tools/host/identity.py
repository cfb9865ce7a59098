"""How auditlens's own processes look to audit rules, and to other runs of auditlens."""

from __future__ import annotations

import ctypes
import os
import platform

from auditlens.analysis import syscalls
from auditlens.analysis.rules.event import Event
from auditlens.analysis.rules.model import UNSET
from auditlens.host.facts import read_text

OWN_NAME = "auditlens"  # bpf/top/tally.h and tools/bench/loop.c have it too
_PR_SET_NAME = 15


def take_own_name() -> None:
    """Under `python -m auditlens` too, so that `top` never blames this process or its helpers."""
    ctypes.CDLL(None).prctl(_PR_SET_NAME, OWN_NAME.encode())


def is_own(comm: str) -> bool:
    return comm.startswith(OWN_NAME)


def own_credentials() -> Event:
    """What rules can test of this process and its children."""
    uid, euid, suid = os.getresuid()
    gid, egid, sgid = os.getresgid()
    auid = int(read_text("/proc/self/loginuid") or UNSET)
    event = Event(
        uid=uid,
        euid=euid,
        suid=suid,
        fsuid=euid,
        sgid=sgid,
        fsgid=egid,
        auid=auid,
        loginuid_set=0 if auid == UNSET else 1,
        sessionid=int(read_text("/proc/self/sessionid") or UNSET),
        arch=syscalls.ABI_CODES[platform.machine()],
    )
    if set(os.getgroups()) <= {gid} and gid == egid:  # gid rules also search the other groups
        event["gid"] = event["egid"] = gid
    return event
