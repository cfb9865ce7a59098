"""The rules that the kernel would hold once a proposed file had been loaded."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from auditlens.analysis.gate.decision import status_after
from auditlens.analysis.impact.sample import Sample, restored
from auditlens.analysis.logs.kinds import prefixes_of
from auditlens.analysis.rules.auditctl import Version
from auditlens.analysis.rules.calls import named, reach
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.line import Line
from auditlens.analysis.rules.model import ALL_SYSCALLS, KEY_SEPARATOR, Rule
from auditlens.analysis.rules.places import Places
from auditlens.analysis.rules.ruleset import RuleSet
from auditlens.analysis.rules.text import format_rule

_NEVER_RETURN = "exit exit_group rt_sigreturn sigreturn"


@dataclass(frozen=True)
class Proposal:
    loaded: list[Rule]
    rules: list[Rule]  # afterwards, in the kernel's order
    new_lines: list[Line]
    unsampled: list[Line]  # those of them that log what no sample holds
    guessed: list[Rule]  # watches that may be on a file or on a folder
    replaces: bool
    status: dict[str, int]  # afterwards
    removed: int  # of the loaded rules
    # These are sentences.
    failures: list[str]
    blind_to: list[str]  # changes whose effect no sample shows
    remarks: list[str]


def host_of(sample: Sample, given: RuleHost, auditctl: Version | None) -> RuleHost:
    """The sampled host, for a file that is judged elsewhere. Its folders are those in use."""
    files = (
        file for sort in sample["sorts"] for call in sort["calls"] for file in call["files"] or ()
    )
    folders = {folder for file in files for folder in prefixes_of(file.rpartition("/")[0])}
    installed = tuple(map(int, re.findall(r"[0-9]{1,3}", sample["auditctl"] or ""))) or None
    return replace(
        given,
        machine=sample["machine"],
        auditctl=auditctl or installed,
        directories=frozenset(folders),
        guesses_by_name=True,
    )


def _undeleted(loaded: Sequence[Rule], lines: Sequence[Line]) -> list[Rule]:
    """What `-d`, `-W` and `-D -k KEY` leave, in a file that is added to the loaded rules."""
    deletions = Places(lines, verbs=("delete",))
    cleared = [line.command.clears for line in lines if line.command.clears]

    def is_cleared(rule: Rule) -> bool:
        return any(key in KEY_SEPARATOR.join(rule.keys) for key in cleared)

    return [rule for rule in loaded if not is_cleared(rule) and not deletions.line_of(rule)]


def _failing(whole: RuleSet, loaded: Sequence[Rule]) -> list[Line]:
    """Alone, the file would find nothing to delete, though the kernel has the rule."""
    deletions = Places(whole.lines, verbs=("delete",))
    working = {deletions.line_of(rule) for rule in loaded}
    return [line for line in whole.lines if line.problem and line not in working]


def _why_unsampled(rule: Rule, machine: str) -> str | None:
    if rule.action == "never" or rule.list in ("exclude", "filesystem", "task"):
        return None
    if rule.list != "exit":
        return f"is on the {rule.list} list, whose events are not sampled"
    if rule.mask != ALL_SYSCALLS and reach(rule, machine) & named(_NEVER_RETURN, machine):
        return "names a syscall that does not return, and so is not sampled"
    return None


def _blind_to(
    unsampled: Mapping[Line, str], removed: Iterable[Rule], machine: str
) -> Iterator[str]:
    yield from (f"{line.place} {why}." for line, why in unsampled.items())
    for rule in removed:
        silences = rule.list == "exclude" or rule.action == "never"
        if silences and rule.list not in ("exit", "task"):
            yield f"What `{format_rule(rule, machine)}` keeps out of the log now is not sampled."


def _remarks(skipped: Sequence[Line], repeated: Sequence[Line]) -> Iterator[str]:
    if skipped:
        first = f"{skipped[0].place}: {skipped[0].complaint}"
        yield f"Lines that fail, and are left out: {len(skipped):,}. The first is {first}."
    if repeated:
        yield (
            f"{repeated[0].place} is loaded already. `auditctl -R` would stop there, so load the"
            " file with augenrules, or give it a -D and all of the rules."
        )


def propose(new: RuleSet, sample: Sample, replaces: bool = False) -> Proposal:
    """A file without -D adds to the loaded rules, as with `auditctl -R`. A folder replaces them."""
    loaded = [restored(rule) for rule in sample["loaded"]]
    replaces = replaces or new.clears_first or new.source.loader != "auditctl"
    kept = [] if replaces else _undeleted(loaded, new.lines)
    whole = new.reloaded(new.lacking, keep_going=True)
    places = Places(whole.loaded)
    # The kernel's own form of a rule stands for a line that is loaded already.
    as_loaded = {line: rule for rule in loaded if (line := places.line_of(rule))}
    repeated = [line for line, rule in as_loaded.items() if rule in kept]
    added = {n: as_loaded.get(n, n.rule) for n in whole.loaded if n not in repeated}
    first = [rule for line, rule in added.items() if line.command.verb == "prepend"]
    last = [rule for line, rule in added.items() if line.command.verb == "add"]
    rules = [*first, *kept, *last]
    new_lines = [line for line in whole.loaded if line not in as_loaded]
    failing = _failing(whole, [] if replaces else loaded)
    tolerated = {line.place for line in new.lines if line.tolerated}
    stop = next((line for line in failing if line.place not in tolerated), None)
    remaining = set(rules)
    removed = [rule for rule in loaded if rule not in remaining]
    unsampled = {n: why for n in new_lines if (why := _why_unsampled(n.rule, sample["machine"]))}
    return Proposal(
        loaded=loaded,
        rules=rules,
        new_lines=new_lines,
        guessed=[line.rule for line in new_lines if line.command.kind_is_guessed],
        replaces=replaces,
        removed=len(removed),
        status={**sample["status"], **status_after(whole.settings)},
        failures=[f"Loading would stop at {stop.place}: {stop.complaint}."] if stop else [],
        unsampled=list(unsampled),
        blind_to=list(_blind_to(unsampled, removed, sample["machine"])),
        remarks=list(_remarks(failing, [n for n in repeated if n.place not in tolerated])),
    )
