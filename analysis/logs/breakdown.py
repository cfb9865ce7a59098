"""A log's events and bytes, by key, program, path prefix, syscall and user."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Optional

from auditlens.analysis.logs.kinds import Kind, Relation, total_bytes
from auditlens.analysis.logs.tally import Amount
from auditlens.analysis.rules.model import UNSET

Breakdown = dict[Optional[str], Amount]  # None: the events have no such thing. Largest first.
NOTABLE_PREFIX = 0.05  # of the bytes of the events that name a file
UNKNOWN_FOLDER = "(unknown folder)"
# Names that a program made up, which will be others next time: ids, numbers, and mktemp's.
_MADE_UP = re.compile(r"[0-9a-f]{12}|[0-9a-f]{8}[-_][0-9a-f]{4}|\d{4}|^\d+$|^\.?tmp[._-]?\w{6,}$")


def is_made_up(path: str) -> bool:
    return any(map(_MADE_UP.search, path.split("/")))


def largest_first(amounts: Iterable[tuple[str | None, Amount]]) -> Breakdown:
    return dict(sorted(amounts, key=lambda item: (-item[1].bytes, item[0] or "")))


def _amount(kinds: Sequence[Kind]) -> Amount:
    return Amount(sum(kind.events for kind in kinds), total_bytes(kinds))


def by(kinds: Iterable[Kind], name_of: Callable[[Kind], str | None]) -> Breakdown:
    groups: dict[str | None, list[Kind]] = defaultdict(list)
    for kind in kinds:
        groups[name_of(kind) or None].append(kind)
    return largest_first((name, _amount(group)) for name, group in groups.items())


def by_key(kinds: Iterable[Kind]) -> Breakdown:
    """An event counts for each of its keys, as in aureport. They share its bytes, which add up."""
    amounts: dict[str | None, Amount] = {}
    for kind in kinds:
        keys = list(dict.fromkeys(kind.keys)) or [""]
        each, left_over = divmod(kind.bytes, len(keys))
        for key in keys:
            events, size = amounts.get(key or None, Amount())
            amounts[key or None] = Amount(events + kind.events, size + each + left_over)
            left_over = 0
    return largest_first(amounts.items())


def by_program(kinds: Iterable[Kind]) -> Breakdown:
    return by(kinds, lambda kind: kind.exe)


def by_syscall(kinds: Iterable[Kind]) -> Breakdown:
    return by(kinds, lambda kind: kind.call)


def _named(number: int | None, name: str) -> str:
    return f"{name} ({number})" if name and not name.startswith("unknown") else str(number)


def user_of(kind: Kind) -> str | None:
    """Who logged in, and as whom the process runs."""
    if kind.uid is None and kind.auid is None:
        return None
    user = f"uid {_named(kind.uid, kind.user_name)}" if kind.uid is not None else "any uid"
    if kind.auid is None or kind.auid == UNSET:
        return f"{user}, no login"
    return f"{user}, login {_named(kind.auid, kind.login_name)}"


def by_user(kinds: Sequence[Kind]) -> Breakdown:
    """RAW and ENRICHED files of one host give one row for a user."""
    unnamed_first = sorted(kinds, key=lambda kind: (bool(kind.login_name), bool(kind.user_name)))
    names = {(kind.auid, kind.uid): user_of(kind) for kind in unnamed_first}
    return by(kinds, lambda kind: names[kind.auid, kind.uid])


def by_prefix(kinds: Sequence[Kind], notable: float = NOTABLE_PREFIX) -> Breakdown:
    """The deepest paths that hold a notable share, without what a deeper row has already.

    Going up from the deepest, a path that is too small for a row hands its events to its folder.
    """
    placed = [kind for kind in kinds if kind.path]
    least = notable * total_bytes(placed)
    levels: dict[int, dict[str, list[Kind]]] = defaultdict(lambda: defaultdict(list))
    for kind in placed:
        levels[kind.path.count("/")][kind.path].append(kind)
    rows: dict[str | None, Amount] = {}
    for depth in range(max(levels, default=0), 0, -1):
        for path, group in levels[depth].items():
            if depth == 1:
                rows[posixpath.commonpath([kind.path for kind in group])] = _amount(group)
            elif total_bytes(group) >= least and not is_made_up(path):
                rows[path] = _amount(group)
            else:
                levels[depth - 1][posixpath.dirname(path)] += group

    def name_without_a_path(kind: Kind) -> str | None:
        if kind.relation is Relation.NO_FILE:
            return None
        return "/" if kind.is_exact else UNKNOWN_FOLDER

    rows.update(by((kind for kind in kinds if not kind.path), name_without_a_path))
    return largest_first(rows.items())


def leader(breakdown: Breakdown, share: float = 0.5) -> str | None:
    """The row that has at least this share of the bytes, if one has."""
    whole = sum(amount.bytes for amount in breakdown.values())
    name, amount = next(iter(breakdown.items()), (None, Amount()))
    return name if amount.bytes >= share * whole and name != UNKNOWN_FOLDER else None


def main_prefix(kinds: Sequence[Kind]) -> str | None:
    """The deepest path that holds most of the bytes."""
    return leader(by_prefix(kinds, notable=0.8))


def mostly(program: str | None, prefix: str | None) -> str:
    """Such as ", mostly from /usr/bin/rm under /srv", or nothing."""
    words = [f"{word} {name}" for word, name in (("from", program), ("under", prefix)) if name]
    return f", mostly {' '.join(words)}" if words else ""
