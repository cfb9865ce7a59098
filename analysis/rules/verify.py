"""`rules verify`: do two rule sets log the same, on every host that the assumptions allow?

`scenarios.py` lists those hosts, and `compare.py` judges the two sets on each. They are equivalent
if every host finds them so, and different if they differ whichever auditctl and awk read them.
Anything between is unknown, and comes with the option that would settle it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from auditlens.analysis.rules import auditctl
from auditlens.analysis.rules.compare import changed_settings, compare
from auditlens.analysis.rules.ruleset import RuleSet, knowing, load
from auditlens.analysis.rules.scenarios import Scenario, failures, readings
from auditlens.analysis.rules.verdict import Verification
from auditlens.analysis.rules.work import OutOfWork, Progress, Work


def _on_one_host(old: RuleSet, new: RuleSet) -> tuple[RuleSet, RuleSet]:
    """What either set's spelling shows about a path holds for both."""
    host = knowing(old.host, new.source)
    first, second = (
        rules if rules.host == host else load(rules.source, host) for rules in (old, new)
    )
    return first, second


def _is_the_same_text(old: RuleSet, new: RuleSet) -> bool:
    """Single files only, since in a folder the files' names count too."""
    first, second = ([part.text for part in rules.source.parts] for rules in (old, new))
    return first == second and old.source.loader == new.source.loader == "auditctl"


def _unreadable(rules: RuleSet) -> dict[tuple[str, ...], str]:
    """The lines that are meant as rules, and that auditctl refuses. Their places, by words."""
    invalid = (line for line in rules.lines if line.command.verb == "invalid")
    return {
        tuple(n.text.split()): n.place for n in invalid if n.text.strip()[:2] in ("-a", "-A", "-w")
    }


def _doubts_about_the_text(old: RuleSet, new: RuleSet, as_loaded: bool) -> Iterator[str]:
    if not old.lines and not new.lines:
        yield "both are empty, as after an export that failed"
    if old.source.filters != new.source.filters:
        yield "their `filters` or `processors` differ, which can drop events; compare those by eye"
    for rules in (old, new):
        yield from rules.source.left_out
        if rules.source.had_cr:
            yield (
                f"{rules.name} has CR or CR LF line ends, which load only from a rules.d folder,"
                " and only with audit 3.1.1 or later; convert them to LF, or name the folder"
            )
        if long := next((line for line in rules.lines if auditctl.is_too_long(line.text)), None):
            yield f"auditctl takes {long.place} for several lines, as it is so long; shorten it"
    first, second = _unreadable(old), _unreadable(new)
    if not as_loaded and (one_sided := sorted(first.keys() ^ second.keys())):
        yield (
            f"{(first | second)[one_sided[0]]} does not load, and the other set has no such line;"
            " mend it, or give --as-loaded"
        )


def _names(*sets: RuleSet) -> dict[int, str]:
    named = (
        item for rules in sets for line in rules.lines for item in line.command.id_names.items()
    )
    return {int(field.concrete.value): name for field, name in named if field.is_stand_in}


def _as_a_doubt(scenario: Scenario, found: Verification, result: Verification) -> None:
    result.suspects += found.differences or found.suspects
    if found.verdict == "different":
        changed = ", ".join(setting.option for setting in found.settings)
        how = "they log differently" if found.differences else f"they set {changed} differently"
        result.doubts.append(f"{scenario.when}, {how}; {scenario.settled_by} settles that")
    else:
        result.doubts += (", ".join(filter(None, [scenario.when, doubt])) for doubt in found.doubts)


class _Verifier:
    def __init__(self, work: Work, as_loaded: bool, ignore_settings: bool) -> None:
        self._work, self._as_loaded, self._ignore_settings = work, as_loaded, ignore_settings

    def _judge(self, scenario: Scenario) -> Verification:
        found = Verification()
        try:
            compare(scenario.old, scenario.new, self._work, found)
        except OutOfWork:
            if not found.differences:
                raise
        return replace(found, settings=[]) if self._ignore_settings else found

    def run(self, old: RuleSet, new: RuleSet) -> Verification:
        judged = [(reading, self._judge(reading)) for reading in readings(old, new, self._work)]
        as_given = judged[0][1]
        agreeing = next(
            (reading for reading, found in judged if found.verdict != "different"), None
        )
        if not agreeing:
            return replace(as_given, given_up=[])
        if as_given.verdict == "different":
            judged[0] = Scenario(old, new, "on some hosts", agreeing.settled_by), as_given
        shortages = (
            s for reading, _ in judged for s in failures(reading, self._work, self._as_loaded)
        )
        result = Verification()
        for scenario, found in chain(judged, ((s, self._judge(s)) for s in shortages)):
            known = {(loss.side, loss.record) for loss in result.given_up}
            if found.verdict != "equivalent":
                _as_a_doubt(scenario, found, result)
                break
            result.given_up += (n for n in found.given_up if (n.side, n.record) not in known)
        return result


def verify(
    old: RuleSet,
    new: RuleSet,
    as_loaded: bool = False,
    ignore_settings: bool = False,
    progress: Progress | None = None,
) -> Verification:
    """`as_loaded` takes a line that fails on this host to fail on every host."""
    old, new = _on_one_host(old, new)
    listed = next((rules for rules in (old, new) if rules.source.listed), None)
    verifier = _Verifier(Work(progress), as_loaded, ignore_settings or bool(listed))
    try:
        result = Verification() if _is_the_same_text(old, new) else verifier.run(old, new)
    except OutOfWork:
        result = Verification()
        result.doubts.append(
            "the comparison reached its limit on work; compare one change at a time, or narrow the"
            " hosts with --auditctl and --as-loaded"
        )
    result.doubts += _doubts_about_the_text(old, new, as_loaded)
    if listed:
        result.caveats.append("A listing shows some `never` rules as -w, as if they logged.")
        if not ignore_settings and changed_settings(old, new):
            result.doubts.append(
                f"{listed.name} is a listing, which has no settings; give --ignore-settings"
            )
    result.names = _names(old, new)
    if old.clears_first != new.clears_first and not listed:
        result.caveats.append("Only one has -D, so they differ when loaded on top of other rules.")
    return result
