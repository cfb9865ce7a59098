"""Rule files and folders, and what loading one would leave in the kernel."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.inputs import input_name, read_input
from auditlens.analysis.rules.auditctl import LONGEST_LINE
from auditlens.analysis.rules.command import Command, Problem, read_command
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.model import LISTS, Rule

MAX_BYTES, MAX_COMMANDS = 8 << 20, 20_000
_PATH = re.compile(r"(?:-[wW] *|path=|dir=|exe=)(/[^ ]+)")
# augenrules keeps only the last line of each of these kinds, and moves it: before the rest, or
# after.
_MOVED = {-3: r"\s*-D\s*$", -2: r"\s*-b", -1: r"\s*-f", 1: r"\s*-e"}


@dataclass(eq=False)
class Line:
    file: str
    number: int
    text: str
    comments: list[str]  # the comments and blank lines above it
    command: Command = field(default_factory=Command)
    tolerated: bool = False  # would loading go on if it failed?
    duplicate_of: Line | None = None

    @property
    def place(self) -> str:
        return f"{self.file}:{self.number}"

    @property
    def complaint(self) -> str:
        return self.command.problem.sentence if self.command.problem else ""

    @property
    def rule(self) -> Rule:
        assert self.command.rule
        return self.command.rule


@dataclass
class RuleSet:
    name: str
    host: RuleHost
    lines: list[Line] = field(default_factory=list)  # in the order of loading
    last_comments: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    crlf: bool = False  # auditctl -R, unlike augenrules, takes a carriage return for text
    loaded: list[Line] = field(default_factory=list)  # in the order in which the kernel lists them
    settings: dict[str, str] = field(default_factory=dict)
    stop: Line | None = None  # where loading ends early

    @cached_property
    def rules(self) -> list[Rule]:
        return [line.rule for line in self.loaded]

    @property
    def unread(self) -> list[Line]:
        return self.lines[self.lines.index(self.stop) + 1 :] if self.stop else []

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
        return in_folder and path.suffix == ".rules"

    def add_text(self, file: str, text: str, blank: str = " ") -> None:
        self.files.append(file)
        if "\r" in text and "\n" not in text:
            text, self.crlf = text.replace("\r", "\n"), True
        for number, row in enumerate(text.removesuffix("\n").split("\n"), 1):
            row = row.removesuffix("\r")
            if row.strip(blank)[:1] in ("", "#") or row == "No rules":
                self.last_comments.append("" if row == "No rules" else row.strip(blank))
            elif len(self.lines) < MAX_COMMANDS:
                self.lines.append(Line(file, number, row, self.last_comments))
                self.last_comments = []
            else:
                raise AuditlensError(
                    f"{self.name} has more than the limit of {MAX_COMMANDS:,} rules"
                )


class _Loader:
    """The lists, as commands change them."""

    def __init__(self) -> None:
        self.ranks: dict[Line, int] = {}
        self.holders: dict[Rule, list[Line]] = {}
        self.settings: dict[str, str] = {}

    def listing(self) -> list[Line]:
        order = list(LISTS.values())
        return sorted(self.ranks, key=lambda line: (order.index(line.rule.list), self.ranks[line]))

    def _remove(self, line: Line) -> None:
        del self.ranks[line]
        self.holders[line.rule].remove(line)

    def run(self, line: Line, rank: int) -> Problem | None:
        """Returns why the command fails, if it does."""
        command = line.command
        changes = command.verb != "control" or command.settings.keys() & {"-e", "-b", "-f", "-r"}
        if changes and self.settings.get("-e") == "2":
            return Problem("locked", "an earlier -e 2 has locked the configuration")
        self.settings.update(command.settings)
        if command.verb == "clear":
            for old in [o for o in self.ranks if set(command.keys) <= set(o.rule.keys)]:
                self._remove(old)
        elif command.rule:
            same = self.holders.setdefault(command.rule, [])
            if command.verb == "delete":
                if not same:
                    return Problem("nothing-to-delete", "no such rule is loaded")
                self._remove(same[0])
            elif same and command.verb == "add" and command.rule.list != "io_uring":
                line.duplicate_of = same[0]
                return Problem("duplicate", f"the same rule is at {same[0].place}")
            else:
                same.append(line)
                self.ranks[line] = rank if command.verb == "add" else -rank
        return None


def _knowing_parents(rules: RuleSet) -> RuleHost:
    """A path with others under it is used as a directory, however it is spelled."""
    parents, kind = set(), rules.host.kind
    for path in {path for line in rules.lines for path in _PATH.findall(line.text[:LONGEST_LINE])}:
        while (path := path.rstrip("/").rpartition("/")[0]) and path not in parents:
            parents.add(path)
    return replace(rules.host, kind=lambda path, used: kind(path, used or path in parents))


def _load(rules: RuleSet) -> RuleSet:
    """Lines after a fatal one are still tried, so that their own faults show."""
    loader, rules.host = _Loader(), _knowing_parents(rules)
    for rank, line in enumerate(rules.lines, 1):
        line.command = command = read_command(line.text, rules.host)
        line.tolerated = rules.host.keep_going or bool(loader.settings.keys() & {"-i", "-c"})
        command.problem = command.problem or loader.run(line, rank)
        if command.problem and not line.tolerated and not rules.stop:
            rules.stop, rules.loaded, rules.settings = line, loader.listing(), dict(loader.settings)
    if not rules.stop:
        rules.loaded, rules.settings = loader.listing(), loader.settings
    return rules


def parse_rules(text: str, host: RuleHost, name: str = "the rules") -> RuleSet:
    """A rule file, or what `auditctl -l` printed."""
    rules = RuleSet(name, host, crlf="\r\n" in text)
    rules.add_text(name, text)
    return _load(rules)


def _version_order(path: Path) -> tuple[list[tuple[list[int], int]], str]:
    """As `ls -v`: the stem decides; numbers go by value, and letters before other characters."""

    def weight(character: str) -> int:
        if character == "~":
            return -1  # before the end of the text, which weighs 0
        return ord(character) if character.isalpha() else ord(character) + 256

    def weights(text: str) -> list[int]:
        return [*map(weight, text), 0]

    stem = re.sub(r"(\.[A-Za-z~][A-Za-z0-9~]*)*$", "", path.name)
    parts = re.findall(r"([^0-9]*)([0-9]*)", stem)
    return [(weights(text), int(digits or 0)) for text, digits in parts], path.name


def _as_augenrules(lines: Iterable[Line]) -> Iterator[Line]:
    groups: dict[int, list[Line]] = {0: []}
    for line in lines:
        place = next((n for n, pattern in _MOVED.items() if re.match(pattern, line.text)), 0)
        if place:
            groups[place] = [line]
        else:
            groups[0].append(line)
    return (line for place in sorted(groups) for line in groups[place])


def read_rules(path: str | Path, host: RuleHost) -> RuleSet:
    """A file, "-" for standard input, or a rules.d folder."""
    if not Path(path).is_dir():
        return parse_rules(read_input(path, MAX_BYTES, verbatim=True), host, input_name(path))
    rules = RuleSet(str(path), host)
    files = [file for file in Path(path).iterdir() if re.fullmatch(r"[^.].*\.rules", file.name)]
    if not files:
        raise AuditlensError(f"{path} has no *.rules files")
    for file in sorted(files, key=_version_order):
        rules.add_text(str(file), read_input(file, MAX_BYTES, verbatim=True), blank=" \t")
    rules.lines = list(_as_augenrules(rules.lines))
    return _load(rules)
