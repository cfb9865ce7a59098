"""Rules that can never be the first to match."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, islice
from pathlib import PurePosixPath

from auditlens.analysis.rules.calls import reach
from auditlens.analysis.rules.conditions import Conditions
from auditlens.analysis.rules.event import ON_A_PATH
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.line import Line
from auditlens.analysis.rules.model import Field, Rule
from auditlens.analysis.rules.paths import USUAL_LINKS
from auditlens.analysis.rules.solver import possible

# These limits keep the time linear. Past them, a shadow may go unnoticed.
_MOST_SUBSETS, _MOST_VARIANTS = 64, 16


def is_dead(line: Line, host: RuleHost) -> bool:
    """No event at all can match it."""
    return not reach(line.rule, host.machine, host.compat) or not possible(line.conditions)


def _exact(wanted: Conditions) -> Conditions:
    return frozenset(f for f in wanted if f.op == "=" and f.name != "perm")


def _implies(wanted: Conditions, field: Field) -> bool:
    if field.name == "perm":
        return any(f.name == "perm" and not int(f.value) & ~int(field.value) for f in wanted)
    return field in wanted or not possible(
        frozenset(f for f in wanted if f.name == field.name), [frozenset([field])]
    )


def _within_directories(wanted: Conditions, host: RuleHost) -> Iterator[Field]:
    """Those above each path, up to the first that is a symbolic link."""
    for field in wanted:
        for up in PurePosixPath(str(field.value)).parents if field.name in ON_A_PATH else ():
            yield Field("dir", "=", (parent := str(up)).rstrip("/") + "/")
            is_link = host.is_link(parent)
            if is_link or (is_link is None and parent in USUAL_LINKS):
                break
            yield Field("dir", "=", parent)


class Shadows:
    """Add exit rules in order of priority, and ask of each whether earlier ones hide it.

    With `nested`, a directory also hides the paths under it, and a file watch hides others. That
    is nearly always so, but a link or a mount can lead around it. Without `nested` no -w hides
    anything, since its path may be missing at boot.
    """

    def __init__(self, host: RuleHost, nested: bool = False) -> None:
        self._host, self._nested = host, nested
        # By the conditions that name one value, then by the others: the calls covered, and by what.
        self._earlier: dict[Conditions, dict[Conditions, list[tuple[int, Line]]]] = {}

    def _reach(self, rule: Rule) -> int:
        return reach(rule, self._host.machine, self._host.compat)

    def add(self, line: Line) -> None:
        if (line.rule.hashed or line.command.watched) and not self._nested:
            return
        wanted = line.conditions
        variants = self._earlier.setdefault(exact := _exact(wanted), {})
        if wanted - exact in variants or len(variants) < _MOST_VARIANTS:
            covers = variants.setdefault(wanted - exact, [])
            so_far = covers[-1][0] if covers else 0
            if self._reach(line.rule) & ~so_far:
                covers.append((so_far | self._reach(line.rule), line))

    def _wider(self, wanted: Conditions) -> Iterator[list[tuple[int, Line]]]:
        exact = sorted(_exact(wanted), key=str)
        folders = sorted(set(_within_directories(wanted, self._host))) if self._nested else []
        subsets = (set(s) for n in range(len(exact) + 1) for s in combinations(exact, n))
        for subset in islice(subsets, _MOST_SUBSETS):
            for key in (subset, *(subset | {folder} for folder in folders)):
                for rest, covers in self._earlier.get(frozenset(key), {}).items():
                    if covers and all(_implies(wanted, field) for field in rest):
                        yield covers

    def hiding(self, later: Line) -> list[Line]:
        """The earlier lines that between them match all that this does; empty if they do not."""
        left, lines = self._reach(later.rule), []
        for covers in self._wider(later.conditions):
            covered_by_all, _ = covers[-1]
            if not left & covered_by_all:
                continue
            for bits, line in covers:
                if left & bits:
                    left &= ~bits
                    lines.append(line)
        return [] if left else lines
