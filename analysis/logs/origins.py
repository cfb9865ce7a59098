"""Which rule logged a kind of event, where the rules are known."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence

from auditlens.analysis.logs.kinds import Kind, folders_in, machine_of, rule_matches
from auditlens.analysis.profile.log_slices import RuleFinder, sole_rule
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.model import Rule


class Origins:
    def __init__(self, rules: Sequence[Rule], machine: str) -> None:
        self._finder = RuleFinder(rules, machine)
        self._by_call: dict[tuple[object, ...], list[Rule]] = {}

    def candidates(self, kind: Kind) -> list[Rule]:
        if kind.syscall is None or kind.arch is None or not (kind.key or kind.type == "SYSCALL"):
            return []
        event = kind.event
        if (call := (kind.key, kind.syscall, *event.items())) not in self._by_call:
            self._by_call[call] = self._finder.candidates(kind.rule_key, kind.syscall, event)
        rules = self._by_call[call]
        if len(rules) == 1:  # the name in the log may have gone through a link
            return rules
        return [r for r in rules if r.list == "task" or rule_matches(r, kind) is not False]

    def rule_of(self, kind: Kind) -> Rule | None:
        rules = self.candidates(kind)
        is_placed = kind.is_exact or all(kind.is_on(f) for r in rules if (f := r.field("dir")))
        return sole_rule(rules) if len(rules) == 1 or is_placed else None

    def placed(self, kind: Kind) -> Kind:
        """An event whose file the log does not place is still under the watch that logged it."""
        if kind.is_exact or not kind.found_its_file:
            return kind
        watched = [rule.field("dir") or rule.field("path") for rule in self.candidates(kind)]
        paths = [str(field.value).rstrip("/") for field in watched if field]
        if not paths or len(paths) < len(watched) or not all(paths):
            return kind
        common = posixpath.commonpath(paths).rstrip("/")
        return kind._replace(path=common) if len(common) > len(kind.path) else kind

    def can_be_excluded(self, kind: Kind) -> bool:
        """No exit rule overrides an `always,task` rule."""
        return all(rule.list == "exit" for rule in self.candidates(kind))


def host_of(kinds: Sequence[Kind]) -> RuleHost:
    """The log's host. Every line loaded there, and a path with logged files in it is a folder."""
    folders = frozenset(folders_in(kinds))
    return RuleHost(machine_of(kinds), keep_going=True, directories=folders, guesses_by_name=True)
