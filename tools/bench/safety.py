"""A benchmark makes millions of syscalls. They must not each become an audit record."""

from __future__ import annotations

import os
import platform
from collections.abc import Sequence

from auditlens.analysis import syscalls
from auditlens.analysis.rules.match import Facts, may_log
from auditlens.analysis.rules.model import UNSET, Rule
from auditlens.analysis.rules.text import format_rule
from auditlens.bench.native import binary
from auditlens.host.facts import read_text

_NEED_A_FILE = ("path", "dir", "perm", "inode", "devmajor", "devminor", "filetype")


def _own_facts() -> Facts:
    """The loop's calls as rules see them: our credentials, success, and no file."""
    uid, euid, suid = os.getresuid()
    gid, egid, sgid = os.getresgid()
    facts: dict[str, int | str | None] = dict.fromkeys((*_NEED_A_FILE, "obj_uid", "obj_gid"))
    facts.update(uid=uid, euid=euid, suid=suid, fsuid=euid, sgid=sgid, fsgid=egid)
    if set(os.getgroups()) <= {gid} and gid == egid:  # gid rules also search the other groups
        facts.update(gid=gid, egid=egid)
    facts.update(
        auid=int(read_text("/proc/self/loginuid") or UNSET),
        sessionid=int(read_text("/proc/self/sessionid") or UNSET),
        arch=syscalls.ABI_CODES[platform.machine()],
        exe=os.path.realpath(binary("loop")),
        success=1,
        saddr_fam=None,
    )
    return facts


def flood_risk(rules: Sequence[Rule], syscall: str) -> str | None:
    """Why a loop of `syscall` must not run under these rules, or None if it may."""
    machine = platform.machine()
    rule = may_log(rules, syscalls.numbers(machine)[syscall], _own_facts())
    if rule is None:
        return None
    return (
        f"a loop of {syscall} calls could flood the audit log, through:"
        f" {format_rule(rule, machine)}"
    )
