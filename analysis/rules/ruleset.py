"""What loading some rules on some host would leave in the kernel."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.rules import auditctl, augenrules
from auditlens.analysis.rules.auditctl import Version
from auditlens.analysis.rules.command import Problem, read_command
from auditlens.analysis.rules.conditions import conditions_of
from auditlens.analysis.rules.forms import read_source, source_of_text
from auditlens.analysis.rules.host import Need, RuleHost
from auditlens.analysis.rules.line import Line
from auditlens.analysis.rules.lists import Lists
from auditlens.analysis.rules.lookalikes import lookalikes
from auditlens.analysis.rules.model import Rule
from auditlens.analysis.rules.source import MAX_COMMANDS, Row, Source, rows_of

# Auditbeat has a parser of its own, which reads as the last auditctl that adds nothing for `perm`.
_LIKE_AUDITBEAT = (3, 1, 2)


@dataclass
class RuleSet:
    source: Source
    host: RuleHost
    lines: list[Line]  # in the order of loading
    last_comments: list[str]
    joined: list[Row]  # the lines that run from one file into the next
    loaded: list[Line] = field(default_factory=list)  # in the order in which the kernel lists them
    settings: dict[str, str] = field(default_factory=dict)
    stop: Line | None = None  # where loading ends early

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def files(self) -> list[str]:
        return list(dict.fromkeys(part.name for part in self.source.parts))

    @cached_property
    def rules(self) -> list[Rule]:
        return [line.rule for line in self.loaded]

    @property
    def unread(self) -> list[Line]:
        return self.lines[self.lines.index(self.stop) + 1 :] if self.stop else []

    @property
    def clears_first(self) -> bool:
        """Has it a -D, so that it replaces whatever rules are loaded?"""
        return any(line.command.clears == "" for line in self.lines)

    @property
    def lacking(self) -> set[Need]:
        """What the lines need, and the host is known not to have."""
        needs = (item for line in self.lines for item in line.command.needs.items())
        return {need for need, is_there in needs if is_there is False}

    @property
    def turns(self) -> set[Version]:
        """The releases from which the rules may load otherwise. It is whole only for the newest."""
        if self.source.loader == "auditbeat":
            return set()
        turns = {turn for line in self.lines for turn in line.command.turns}
        if self.source.loader == "augenrules":
            turns |= augenrules.turns_of(self.source.parts)
        return turns

    @property
    def guessed_watches(self) -> list[Line]:
        """Those of whose paths the host knows nothing, not even that they are missing."""
        guessed = (line for line in self.loaded if line.command.kind_is_guessed)
        return [line for line in guessed if not self.host.facts(line.command.watched or "")]

    def require_a_rule(self) -> None:
        """A file of nothing but syntax errors is some other kind of file."""
        invalid = [line for line in self.lines if line.command.verb == "invalid"]
        if invalid and not any(line.command.rule for line in self.lines):
            raise AuditlensError(
                f"{self.name} has no rule that auditctl would read; {invalid[0].place}: "
                f"{invalid[0].complaint}"
            )

    def would_load(self, path: Path) -> bool:
        """Would a new file there become part of this rules.d folder?"""
        folder = Path(self.name)
        in_folder = folder.is_dir() and path.resolve().parent == folder.resolve()
        return in_folder and augenrules.is_rule_file(path.name)

    def reloaded(self, missing: Container[Need], keep_going: bool = False) -> RuleSet:
        """The same lines, on a host that lacks just these things."""
        lines = [replace(line, duplicate_of=None) for line in self.lines]
        again = RuleSet(self.source, self.host, lines, self.last_comments, self.joined)
        return _run(again, missing, keep_going)


def _lacking(line: Line, missing: Container[Need]) -> Problem | None:
    for kind, name in sorted(need for need in line.needs if need in missing):
        if kind == "directory":
            return Problem("missing-path", f"there is no directory {name}")
        if kind == "circumstance":
            return Problem("syntax", name)
        return Problem("unknown-name", f"there is no {kind} {name!r}")
    return None


def _run(rules: RuleSet, missing: Container[Need], keep_going: bool = False) -> RuleSet:
    """Lines after a fatal one are still tried, so that their own faults show."""
    lists = Lists()
    keep_going = keep_going or rules.host.keep_going or rules.source.goes_on
    for rank, line in enumerate(rules.lines, 1):
        line.problem = lists.run(line, rank, _lacking(line, missing))
        line.tolerated = keep_going or bool(lists.settings.keys() & {"-i", "-c"})
        if line.problem and not line.tolerated and not rules.stop:
            rules.stop, rules.loaded, rules.settings = line, lists.listing(), dict(lists.settings)
    if not rules.stop:
        rules.loaded, rules.settings = lists.listing(), lists.settings
    rules.settings.update(rules.source.settings)
    return rules


def _rows(source: Source, host: RuleHost) -> list[Row]:
    if source.loader != "augenrules":
        return [row for part in source.parts for row in rows_of(part)]
    return augenrules.rows_in(source.parts, host.auditctl or auditctl.NEWEST, host.awk or "gawk")


def _is_skipped(text: str) -> bool:
    return text.lstrip(" ")[:1] in ("", "#") and not auditctl.is_too_long(text)


def knowing(host: RuleHost, source: Source) -> RuleHost:
    """The host, with what the rules' spelling suggests about its paths."""
    return replace(
        host,
        directories=host.directories | source.directories,
        guesses_by_name=host.guesses_by_name or source.listed,
    )


def load(source: Source, host: RuleHost) -> RuleSet:
    """Where the host leaves them open, it has the newest auditctl, and gawk."""
    rows = _rows(source, host)
    if sum(not _is_skipped(row.text) for row in rows) > MAX_COMMANDS:
        raise AuditlensError(f"{source.name} has more than the limit of {MAX_COMMANDS:,} rules")
    host = knowing(host, source)
    reader = replace(host, auditctl=_LIKE_AUDITBEAT) if source.loader == "auditbeat" else host
    lines, comments = [], list[str]()
    for file, number, text, _ in rows:
        if _is_skipped(text):
            comments.append(text.strip(" "))
            continue
        command = read_command(text, reader)
        conditions = conditions_of(command, host)
        lines.append(Line(file, number, text, comments, command, conditions, set(command.needs)))
        comments = []
    if source.loader == "augenrules":
        order = augenrules.loading_order([line.text for line in lines], host.awk or "gawk")
        lines = [lines[position] for position in order]
    for line, other in lookalikes([line for line in lines if line.command.verb == "add"]):
        line.needs.add(
            Need("circumstance", f"`{line.text}` repeats `{other.text}` (see --user and --file)")
        )
    rules = RuleSet(source, host, lines, comments, [row for row in rows if row.joined_to])
    return _run(rules, rules.lacking)


def parse_rules(text: str, host: RuleHost, name: str = "the rules") -> RuleSet:
    return load(source_of_text(text, name), host)


def read_rules(path: str | Path, host: RuleHost) -> RuleSet:
    return load(read_source(path, host.root), host)
