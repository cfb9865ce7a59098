"""The rules that the kernel would hold once a proposed file had been loaded."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from auditlens.analysis.gate.decision import status_after
from auditlens.analysis.impact.sample import Sample, restored
from auditlens.analysis.logs.kinds import prefixes_of
from auditlens.analysis.rules.auditctl import Version
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.line import Line
from auditlens.analysis.rules.model import Rule
from auditlens.analysis.rules.places import Places
from auditlens.analysis.rules.ruleset import RuleSet


@dataclass(frozen=True)
class Proposal:
    loaded: list[Rule]
    rules: list[Rule]  # afterwards, in the kernel's order
    new_lines: list[Line]
    guessed: list[Rule]  # watches that may be on a file or on a folder
    replaces: bool
    status: dict[str, int]  # afterwards
    failures: list[str]  # of lines, in words

    @property
    def removed(self) -> int:
        return len(set(self.loaded) - set(self.rules))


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


def _failures(new: RuleSet) -> list[str]:
    if not new.stop:
        return []
    return [
        f"Loading would stop at {new.stop.place}: {new.stop.complaint}. The figures are for the"
        " file without the lines that fail."
    ]


def propose(new: RuleSet, sample: Sample, replaces: bool = False) -> Proposal:
    """A file without -D adds to the loaded rules, as with `auditctl -R`. A folder replaces them."""
    loaded = [restored(rule) for rule in sample["loaded"]]
    replaces = replaces or new.clears_first or new.source.loader != "auditctl"
    whole = new.reloaded(new.lacking, keep_going=True)
    places = Places(whole.loaded)
    # The kernel's own form of a rule stands for a line that is loaded already.
    as_loaded = {line: rule for rule in loaded if (line := places.line_of(rule))}
    new_lines = [line for line in whole.loaded if line not in as_loaded]
    if replaces:
        rules = [as_loaded.get(line, line.rule) for line in whole.loaded]
    else:
        deleted = {line.command.rule for line in whole.lines if line.command.verb == "delete"}
        first = [line.rule for line in new_lines if line.command.verb == "prepend"]
        last = [line.rule for line in new_lines if line.command.verb == "add"]
        rules = [*first, *(rule for rule in loaded if rule not in deleted), *last]
    return Proposal(
        loaded,
        rules,
        new_lines,
        [line.rule for line in new_lines if line.command.kind_is_guessed],
        replaces,
        {**sample["status"], **status_after(whole.settings)},
        _failures(new),
    )
