"""A benchmark makes millions of syscalls. They must not each become an audit record."""

from __future__ import annotations

import os
import platform
from collections.abc import Sequence
from pathlib import Path

from auditlens.analysis import syscalls
from auditlens.analysis.rules.event import NO_FILE, Event
from auditlens.analysis.rules.match import may_log
from auditlens.analysis.rules.model import Rule
from auditlens.analysis.rules.text import format_rule
from auditlens.host.identity import own_credentials
from auditlens.native import binary


def _loops_call(tree: Path | None, permission: int | None) -> Event:
    """As rules see it."""
    event = own_credentials() | Event(exe=os.path.realpath(binary("loop")), saddr_fam=None)
    if permission is None:
        return event | NO_FILE | Event(success=1)
    return event | Event(file=str(tree), perm=permission)


def flood_risk(
    rules: Sequence[Rule], syscall: str, tree: Path | None = None, permission: int | None = None
) -> str | None:
    """Why a loop of `syscall` must not run under these rules, or None if it may.

    With a `permission`, the calls name files under `tree`, and some of them may fail.
    """
    machine = platform.machine()
    rule = may_log(rules, syscalls.numbers(machine)[syscall], _loops_call(tree, permission))
    if rule is None:
        return None
    return (
        f"a loop of {syscall} calls could flood the audit log, through:"
        f" {format_rule(rule, machine)}"
    )
