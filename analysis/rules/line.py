"""A line of a rule file, as one host reads and loads it."""

from __future__ import annotations

from dataclasses import dataclass, field

from auditlens.analysis.rules.command import Command, Problem
from auditlens.analysis.rules.conditions import Conditions
from auditlens.analysis.rules.host import Need
from auditlens.analysis.rules.model import Rule


@dataclass(eq=False)
class Line:
    file: str
    number: int
    text: str
    comments: list[str]  # the comments and blank lines above it
    command: Command
    conditions: Conditions
    needs: set[Need] = field(default_factory=set)  # what could make it fail on some host
    problem: Problem | None = None  # why it fails in this load
    tolerated: bool = False  # would loading go on if it failed?
    duplicate_of: Line | None = None

    @property
    def place(self) -> str:
        return f"{self.file}:{self.number}"

    @property
    def complaint(self) -> str:
        return self.problem.sentence if self.problem else ""

    @property
    def rule(self) -> Rule:
        assert self.command.rule
        return self.command.rule

    @property
    def may_be_hashed(self) -> bool:
        return self.rule.hashed or self.command.kind_is_guessed
