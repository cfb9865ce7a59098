"""The hosts that the assumptions allow, as the few on which two rule sets could load otherwise.

What a path or a name means is left to the proof, which tries each such condition both ways. What is
left is which lines load: that depends on the loader's version and awk, and on what the host lacks.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple, get_args

from auditlens.analysis.rules import auditctl
from auditlens.analysis.rules.auditctl import Version
from auditlens.analysis.rules.host import Awk, Need
from auditlens.analysis.rules.ruleset import RuleSet, load
from auditlens.analysis.rules.work import Work

_WORK_PER_LINE_READ, _WORK_PER_LINE_RUN = 400, 60
_SETTLED_BY = {
    "directory": "--directory",
    "user": "--user",
    "group": "--group",
    "circumstance": "--as-loaded",
}


class Scenario(NamedTuple):
    old: RuleSet
    new: RuleSet
    when: str = ""  # such as "where augenrules runs mawk"; empty if there is no other
    settled_by: str = ""  # the option that rules it in or out


def _as_loaded(rules: RuleSet) -> Hashable:
    return tuple((line.text, line.command.verb, line.command.rule) for line in rules.lines)


def _releases(*sets: RuleSet) -> list[Version]:
    """Newest first, one for each span of releases within which these sets load alike."""
    return sorted({auditctl.OLDEST}.union(*(rules.turns for rules in sets)), reverse=True)


def _is_sorted_otherwise_in_a_folder(rules: RuleSet) -> bool:
    """augenrules would move a -D up past some rule, or -e 2 down past one."""
    first_rule = next(
        (n for n, line in enumerate(rules.lines) if line.command.rule), len(rules.lines)
    )
    return rules.source.loader == "auditctl" and any(
        line.command.clears == "" or (line.problem and line.problem.code == "locked")
        for line in rules.lines[first_rule:]
    )


def readings(old: RuleSet, new: RuleSet, work: Work) -> Iterator[Scenario]:
    """The sets as given, and then as each other auditctl and awk reads them, if otherwise."""
    yield Scenario(old, new)
    if any(map(_is_sorted_otherwise_in_a_folder, (old, new))):
        first, second = (load(rules.source.in_a_folder(), old.host) for rules in (old, new))
        yield Scenario(first, second, "if augenrules loads them", "naming the folders")
    host, seen = old.host, {(_as_loaded(old), _as_loaded(new))}
    releases = [host.auditctl] if host.auditctl else _releases(old, new)
    by_augenrules = "augenrules" in (old.source.loader, new.source.loader)
    usual_awk, *other_awks = get_args(Awk) if by_augenrules and not host.awk else [host.awk]
    variants = [(awk, release) for awk in (usual_awk, *other_awks) for release in releases]
    for awk, release in variants[1:]:
        work.spend(_WORK_PER_LINE_READ * (len(old.lines) + len(new.lines)))
        other_host = replace(host, auditctl=release, awk=awk)
        first, second = (load(rules.source, other_host) for rules in (old, new))
        if (reading := (_as_loaded(first), _as_loaded(second))) in seen:
            continue
        seen.add(reading)
        if awk == usual_awk:
            when = f"with auditctl {auditctl.version_text(release)}, for one"
            yield Scenario(first, second, when, "--auditctl")
        else:
            yield Scenario(first, second, f"where augenrules runs {awk}", "--awk")


def _needs(rules: RuleSet) -> set[Need]:
    return {need for line in rules.lines for need in line.needs}


def _first_failures(rules: RuleSet) -> dict[Need, int]:
    """For each thing, the place of the line at which loading stops for want of it."""
    places: dict[Need, int] = {}
    for place, line in enumerate(rules.lines):
        if not line.tolerated:
            for need in line.needs:
                places.setdefault(need, place)
    return places


def _shortages(old: RuleSet, new: RuleSet, doubtful: set[Need]) -> Iterator[tuple[Need, ...]]:
    """What could be missing. Only the first missing thing stops a load, so two are enough.

    A rule that is skipped for want of something acts as one whose condition never holds, which the
    proof allows for. So where both sets go on after that failure, it needs no scenario.
    """
    in_old, in_new = _first_failures(old), _first_failures(new)
    in_both = _needs(old) & _needs(new)
    for need in sorted(doubtful):
        if need in in_old or need in in_new or need not in in_both or need.kind == "circumstance":
            yield (need,)
    for first, second in combinations(sorted(doubtful & in_old.keys() & in_new.keys()), 2):
        if (in_old[first] < in_old[second]) != (in_new[first] < in_new[second]):
            yield first, second


def _lack(need: Need) -> str:
    return need.name if need.kind == "circumstance" else f"there is no {need.kind} {need.name}"


def failures(reading: Scenario, work: Work, as_loaded: bool) -> Iterator[Scenario]:
    """The same reading, with other lines failing. `as_loaded` trusts the failures that it has."""
    old, new = reading.old, reading.new

    def scenario(missing: set[Need], when: str, option: str, keep_going: bool = False) -> Scenario:
        work.spend(_WORK_PER_LINE_RUN * (len(old.lines) + len(new.lines)))
        first, second = (rules.reloaded(missing, keep_going) for rules in (old, new))
        return Scenario(first, second, ", ".join(filter(None, [reading.when, when])), option)

    lacking = old.lacking | new.lacking
    # What only one set needs, or stops for, is not taken on trust. Neither is any circumstance.
    in_old, in_new = _needs(old), _needs(new)
    fatal_to_one = _first_failures(old).keys() ^ _first_failures(new).keys()
    one_sided = ((in_old ^ in_new) | fatal_to_one) - lacking
    circumstances = {need for need in in_old | in_new if need.kind == "circumstance"}
    doubtful = one_sided - circumstances if as_loaded else one_sided | circumstances | lacking
    always_missing = lacking if as_loaded else set()
    if not as_loaded:
        if lacking:
            named = min(lacking)
            present = (
                f"where the {named.kind} {named.name} exists, and all else that the rules name"
            )
            yield scenario(set(), present, "--as-loaded")
        if stop := old.stop or new.stop:
            yield scenario(set(), f"if loading gets past {stop.place}", "--as-loaded", True)
    for missing in _shortages(old, new, doubtful):
        option = "--as-loaded" if missing[0] in lacking else _SETTLED_BY[missing[0].kind]
        when = f"where {' and '.join(map(_lack, missing))}"
        yield scenario(always_missing | set(missing), when, option)
