"""Lines that do not load as they read, on this host or on another that the assumptions allow."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from auditlens.analysis.rules import auditctl, augenrules
from auditlens.analysis.rules.diagnostic import Diagnostic, at, in_file
from auditlens.analysis.rules.ruleset import RuleSet
from auditlens.analysis.rules.scenarios import readings
from auditlens.analysis.rules.work import Work


def _untidy_files(rules: RuleSet) -> Iterator[Diagnostic]:
    if rules.source.had_cr:
        message = "lines end in CR or CR LF; `auditctl -R` takes the CR as part of the last word"
        yield in_file(rules.name, None, "line-ends", message)
    for row in rules.joined:
        message = (
            "this file lacks its last newline, so augenrules joins this line to the first of"
            f" {row.joined_to}"
        )
        if row.text.lstrip().startswith("#"):
            message += ", which becomes part of the comment"
        yield in_file(row.file, row.number, "joined-lines", message)
    version = rules.host.auditctl or auditctl.OLDEST
    for part in rules.source.parts if rules.source.loader == "augenrules" else ():
        if "\r" in part.text and version < auditctl.STRIPS_CR:
            message = "lines end in CR LF; before 3.1.1, augenrules leaves the CR in the last word"
            yield in_file(part.name, None, "line-ends", message)
        if augenrules.has_a_space(part) and version < auditctl.READS_NAMES_WITH_SPACES:
            message = "before 4.2, augenrules skips a file whose name has a space"
            yield in_file(part.name, None, "skipped-file", message)


def _on_other_hosts(rules: RuleSet) -> Iterator[Diagnostic]:
    reported = {line.place for line in rules.lines if line.problem}
    for reading in readings(rules, rules, Work(limit=sys.maxsize)):
        for line in reading.old.lines:
            if line.problem and line.place not in reported and "\r" not in line.text:
                reported.add(line.place)
                # A complaint about a release names the whole span of releases itself.
                when = (
                    ""
                    if "auditctl" in line.complaint and line.command.turns
                    else f"{reading.when}, "
                )
                yield at(
                    line, "fails-on-some-hosts", f"{when}{line.complaint} ({reading.settled_by})"
                )


def loading_faults(rules: RuleSet) -> Iterator[Diagnostic]:
    yield from _untidy_files(rules)
    for line in rules.lines:
        if line.problem:
            code, message = line.problem
            if line is rules.stop:
                message += f"; loading stops here, and skips the {len(rules.unread)} lines after it"
            yield at(line, code, message)
    yield from _on_other_hosts(rules)
