"""Whose events an incident consists of, by the log, and which of them are new."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from auditlens.analysis.incident_schema import Source
from auditlens.analysis.logs import breakdown
from auditlens.analysis.logs.kinds import OTHERS, Kind
from auditlens.analysis.logs.origins import Origins
from auditlens.analysis.profile.culprits import HANDFUL
from auditlens.analysis.rules.text import format_rule

MAJORITY = 0.6  # so that neither of two equal sources is named


class Group(NamedTuple):
    source: Source
    pids: set[int]  # of some of its events


def groups_in(kinds: Sequence[Kind], origins: Origins, weight: float, machine: str) -> list[Group]:
    """By rule and program. Each event that was seen stands for `weight` events a second."""
    alike: dict[tuple[str | None, str, str, str], list[Kind]] = defaultdict(list)
    for kind in kinds:
        rule = origins.rule_of(kind)
        text = format_rule(rule, machine) if rule else None
        key, program = ("" if name == OTHERS else name for name in (kind.key, kind.exe))
        alike[text, key, kind.type, program].append(origins.placed(kind))
    groups = []
    for (text, _, record_type, program), members in alike.items():
        seen = sum(kind.events for kind in members)
        source: Source = {
            "rule": text,
            "key": ", ".join(key for key in members[0].keys if key != OTHERS) or None,
            "type": record_type,
            "program": program or None,
            "path": breakdown.main_prefix(members),
            "seen": seen,
            "per_s": round(seen * weight, 2),
            "before_per_s": None,
        }
        groups.append(Group(source, {kind.pid for kind in members if kind.pid}))
    return groups


def name_of(source: Source) -> str:
    """What a source is known by from one stretch of the log to another."""
    return repr((source["rule"] or source["key"], source["type"], source["program"]))


def compare(sources: Sequence[Source], before: Mapping[str, float] | None) -> None:
    """Fill in each one's earlier rate, from the rates by `name_of`."""
    if before is None:
        return
    for source in sources:
        source["before_per_s"] = before.get(name_of(source), 0.0)


def rise(source: Source) -> float:
    """All of its rate, where the earlier one is unknown."""
    return max(source["per_s"] - (source["before_per_s"] or 0), 0)


def _majority(
    sources: Sequence[Source],
    name: Callable[[Source], str | None],
) -> str | None:
    weights: dict[str | None, float] = defaultdict(float)
    seen = Counter["str | None"]()
    for source in sources:
        weights[name(source)] += rise(source)
        seen[name(source)] += source["seen"]
    first = max(weights, key=weights.__getitem__, default=None)
    stands_out = seen[first] >= HANDFUL and weights[first] > MAJORITY * sum(weights.values())
    return first if stands_out else None


class Leaders(NamedTuple):
    rule: str | None
    key: str | None
    program: str | None
    path: str | None


def leaders(sources: Sequence[Source]) -> Leaders:
    """Each is named if it has most of the rise by itself."""
    return Leaders(
        _majority(sources, lambda source: source["rule"]),
        _majority(sources, lambda source: source["key"]),
        _majority(sources, lambda source: source["program"]),
        _majority(sources, lambda source: source["path"]),
    )
