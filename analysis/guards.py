"""Does a guard stand at the head of the exit list, and end the walk early for the busiest calls?"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import islice

_NEAR_THE_HEAD = 8  # entries; a walk of so few fits any cache
_GUARD = re.compile(r"-a never,exit(?: -F arch=b64)? -S (\S+)")


def guarded_calls(exit_list: Iterable[str]) -> list[str]:
    """From the rules as `auditctl -l` prints them: the native calls' names, or "all".

    It is empty unless futex is among them, since a `never` rule for rare calls saves nothing.
    """
    guards = filter(None, map(_GUARD.fullmatch, islice(exit_list, _NEAR_THE_HEAD)))
    names = [name for guard in guards for name in guard[1].split(",")]
    return names if {"futex", "all"} & set(names) else []


def is_guarded(name: str, guarded: Sequence[str]) -> bool:
    return name in guarded or "all" in guarded
