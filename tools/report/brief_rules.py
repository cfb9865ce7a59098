"""Rules made shorter for a narrow screen, without losing what tells them apart."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from auditlens.report.text import cell_width

LEFT_OUT = "..."
CALLS_KEPT = 2
_KEYS = ("-k ", "-F key=")
_ROUTINE = ("-a always,exit", "-F arch=b64", "-F auid!=")  # nearly every rule has these


def _options(rule: str) -> list[str]:
    return re.split(r" (?=-[A-Za-z] )", rule)


def _key(options: Sequence[str]) -> tuple[str, ...]:
    return tuple(option for option in options if option.startswith(_KEYS))


def _fewer_calls(option: str, siblings: Sequence[Sequence[str]]) -> str:
    """The first calls of a list, and one that each different list among the siblings lacks."""
    calls = option.removeprefix("-S ").split(",")
    kept = calls[:CALLS_KEPT]
    for other in {found for sibling in siblings for found in sibling if found.startswith("-S ")}:
        theirs = set(other.removeprefix("-S ").split(","))
        kept += [call for call in calls if call not in theirs][:1]
    shown = [call for call in calls if call in kept]
    shorter = f"-S {','.join(shown)},+{len(calls) - len(shown)}"
    return shorter if len(shorter) < len(option) else option


def _joined(options: Sequence[str]) -> str:
    runs = [o for o, before in zip(options, ["", *options]) if not o == before == LEFT_OUT]
    return " ".join(runs)


def _brief(options: list[str], siblings: Sequence[Sequence[str]], width: int) -> str:
    """`siblings` are the rules with the same key. Only what all of them have can be left out."""
    routine = [option for option in options if option.startswith(_ROUTINE)]
    steps = [(o, LEFT_OUT) for o in routine if all(o in sibling for sibling in siblings)]
    steps += ((o, _fewer_calls(o, siblings)) for o in options if o.startswith("-S "))
    for old, new in steps:
        if cell_width(_joined(options)) <= width:
            break
        options = [new if option == old else option for option in options]
    return _joined(options)


def brief_rules(rules: Sequence[str], width: int) -> list[str]:
    """Each is shortened until it fits, if it can be. Different rules never come out the same."""
    parsed = [_options(rule) for rule in rules]
    by_key: dict[tuple[str, ...], list[list[str]]] = {}
    for options in parsed:
        by_key.setdefault(_key(options), []).append(options)
    briefs = [
        rule if cell_width(rule) <= width else _brief(options, by_key[_key(options)], width)
        for rule, options in zip(rules, parsed)
    ]
    uses = Counter(briefs)
    return [brief if uses[brief] == 1 else rule for rule, brief in zip(rules, briefs)]
