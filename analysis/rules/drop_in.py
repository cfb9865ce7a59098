"""`rules optimize --drop-in`: the guard alone, as a file to add ahead of the user's own."""

from __future__ import annotations

import posixpath
import zlib
from dataclasses import replace

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.rules import calls
from auditlens.analysis.rules.augenrules import version_order
from auditlens.analysis.rules.cost import Rates
from auditlens.analysis.rules.guard import guard_lines
from auditlens.analysis.rules.optimize import WRITTEN_BY, Optimized, costs_and_check, for_the_fleet
from auditlens.analysis.rules.output import explained, with_header
from auditlens.analysis.rules.ruleset import RuleSet, load
from auditlens.analysis.rules.source import Part, Source
from auditlens.analysis.rules.work import Progress

_HEADING = f"{WRITTEN_BY} --drop-in`"
_NAMES = ("00-auditlens.rules", "00auditlens.rules", "0~auditlens.rules")  # each sorts earlier


def _seal(text: str) -> str:
    rules = [line for line in map(str.strip, text.split("\n")) if line[:1] not in ("", "#")]
    return f"# Checksum of the rules here: {zlib.crc32(ascii(rules).encode()):08x}"


def is_drop_in(text: str) -> bool:
    """Only while its rules are as they were written, since such a file may be written over."""
    return f"# {_HEADING}" in text and _seal(text) in text


def without_drop_in(source: Source) -> Source:
    """A new drop-in takes the place of the old."""
    return replace(source, parts=tuple(p for p in source.parts if not is_drop_in(p.text)))


def name_for(source: Source) -> str:
    """That of the drop-in that the folder has, or else one that augenrules reads first."""
    if earlier := [part.name for part in source.parts if is_drop_in(part.text)]:
        return posixpath.basename(earlier[0])
    taken = [version_order(part.name) for part in source.parts]
    return next((n for n in _NAMES if all(version_order(n) < t for t in taken)), _NAMES[0])


def with_drop_in(source: Source, drop_in: Part) -> Source:
    """A drop-in that is not named as a file of the folder goes first."""
    parts = [drop_in, *source.parts]
    if posixpath.dirname(drop_in.name) == source.name:
        parts.sort(key=lambda part: version_order(part.name))
    return replace(source, name=f"{source.name} with {drop_in.name}", parts=tuple(parts))


def _going_on(rules: RuleSet) -> list[str]:
    """Without -D, a reload finds the guard there already, and must get past it to the user's -i."""
    if rules.clears_first:
        return []
    first = next((line for line in rules.lines if line.command.rule), None)
    if not (first and first.tolerated):
        return []
    return sorted(rules.settings.keys() & {"-c", "-i"})[:1]


def _notes(name: str, machine: str, result: Optimized) -> list[str]:
    if not result.guard:
        return [f"{_HEADING} for {name}, which a guard would not help."]
    return [
        f"{_HEADING} for {name}. No rule there can match these busy syscalls, so these lines end"
        " the kernel's walk of the rules early. They must come before the other rules. To undo"
        " this, delete this file and reload.",
        f"Valid for Linux {calls.VALID_KERNELS} on {machine}.",
        *result.guard_notes,
    ]


def drop_in(
    rules: RuleSet,
    fast: bool = False,
    rates: Rates | None = None,
    progress: Progress | None = None,
    name: str | None = None,
) -> Optimized:
    """`name` is the file's, if it is to go into the folder that the rules came from."""
    source = without_drop_in(rules.source).in_a_folder()
    old = load(source, rules.host)
    fleet = for_the_fleet(old)
    has_a_walk = any(rule.on_exit_list for rule in old.rules + fleet.rules)
    guard = guard_lines(fleet, fast, rates or {}) if has_a_walk else []
    lines = [*(_going_on(fleet) if guard else ()), *explained(guard, fleet.host)]
    body = "".join(f"{line}\n" for line in lines)
    place = posixpath.join(source.name, name) if name else "drop-in"
    new = load(with_drop_in(source, Part(place, body)), rules.host)
    own = [line for line in new.lines if line.file == place and line.command.rule]
    if own and (first := next(line for line in new.lines if line.command.rule)) is not own[0]:
        raise AuditlensError(
            f"{name} would load after {first.file}", f"call it {name_for(rules.source)}"
        )
    result = Optimized(body, [], guard, *costs_and_check(old, new, rates, progress))
    if not set(own) <= set(new.loaded):
        result.check.caveats.append(
            "The rules delete the guard, or stop before it; see `rules lint`."
        )
    return replace(
        result,
        text=with_header(_notes(rules.name, fleet.host.machine, result), f"{body}{_seal(body)}\n"),
    )
