"""A benchmark makes millions of syscalls. They must not each become an audit record."""

from __future__ import annotations

import os
import platform
from collections.abc import Sequence
from pathlib import Path

from auditlens.analysis import syscalls
from auditlens.analysis.rules.match import may_log
from auditlens.analysis.rules.model import UNSET, Rule
from auditlens.analysis.rules.text import format_rule
from auditlens.bench.native import binary
from auditlens.host.facts import read_text

_OF_ANY_FILE = ("inode", "devmajor", "devminor", "filetype", "obj_uid", "obj_gid")


def _own_facts() -> dict[str, int | str | None]:
    """The loop's calls as rules see them: our credentials, success, and no file."""
    uid, euid, suid = os.getresuid()
    gid, egid, sgid = os.getresgid()
    facts: dict[str, int | str | None] = dict.fromkeys(("path", "dir", "perm", *_OF_ANY_FILE))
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


def flood_risk(
    rules: Sequence[Rule], syscall: str, tree: Path | None = None, permission: int | None = None
) -> str | None:
    """Why a loop of `syscall` must not run under these rules, or None if it may.

    With a `permission`, the calls name files under `tree`, and some of them may fail.
    """
    machine, facts = platform.machine(), _own_facts()
    if permission is not None:
        facts = {
            name: fact for name, fact in facts.items() if name not in (*_OF_ANY_FILE, "success")
        }
        facts.update(dir=str(tree), perm=permission)
    rule = may_log(rules, syscalls.numbers(machine)[syscall], facts)
    if rule is None:
        return None
    return (
        f"a loop of {syscall} calls could flood the audit log, through:"
        f" {format_rule(rule, machine)}"
    )
