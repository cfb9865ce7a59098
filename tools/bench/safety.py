"""A benchmark makes millions of syscalls. They must not each become an audit record."""

from __future__ import annotations

import os
import platform
from collections.abc import Sequence
from pathlib import Path

from auditlens.analysis import syscalls
from auditlens.analysis.rules.match import OF_A_FILE, may_log
from auditlens.analysis.rules.model import Rule
from auditlens.analysis.rules.text import format_rule
from auditlens.host.identity import own_credentials
from auditlens.native import binary


def _own_facts() -> dict[str, int | str | None]:
    """The loop's calls as rules see them: our credentials, success, and no file."""
    facts = own_credentials()
    facts.update(dict.fromkeys(("path", "dir", "perm", "saddr_fam", *OF_A_FILE)))
    facts.update(exe=os.path.realpath(binary("loop")), success=1)
    return facts


def flood_risk(
    rules: Sequence[Rule], syscall: str, tree: Path | None = None, permission: int | None = None
) -> str | None:
    """Why a loop of `syscall` must not run under these rules, or None if it may.

    With a `permission`, the calls name files under `tree`, and some of them may fail.
    """
    machine, facts = platform.machine(), _own_facts()
    if permission is not None:
        facts = {name: fact for name, fact in facts.items() if name not in (*OF_A_FILE, "success")}
        facts.update(dir=str(tree), perm=permission)
    rule = may_log(rules, syscalls.numbers(machine)[syscall], facts)
    if rule is None:
        return None
    return (
        f"a loop of {syscall} calls could flood the audit log, through:"
        f" {format_rule(rule, machine)}"
    )
