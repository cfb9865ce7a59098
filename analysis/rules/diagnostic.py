"""A finding of `rules lint`. docs/rules.md lists the codes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, get_args

from auditlens.analysis.rules.command import ErrorCode
from auditlens.analysis.rules.line import Line
from auditlens.analysis.rules.ruleset import RuleSet

WarningCode = Literal[  # the gravest first
    "logs-nothing",
    "panic-risk",
    "flood",
    "hidden-by-guard",
    "fails-on-some-hosts",
    "inert-watch",
    "no-arch",
    "not-loaded",
    "not-in-files",
    "other-order",
    "shadowed",
    "dead",
    "over-capacity",
    "crowded",
    "every-syscall",
    "abi-collision",
]
ERRORS, WARNINGS = get_args(ErrorCode), get_args(WarningCode)


@dataclass(frozen=True)
class Diagnostic:
    code: ErrorCode | WarningCode
    severity: Literal["error", "warning"]
    file: str
    line: int | None
    message: str


def in_file(
    file: str, number: int | None, code: ErrorCode | WarningCode, message: str
) -> Diagnostic:
    return Diagnostic(code, "error" if code in ERRORS else "warning", file, number, message)


def at(line: Line, code: ErrorCode | WarningCode, message: str) -> Diagnostic:
    return in_file(line.file, line.number, code, message)


def at_setting(rules: RuleSet, option: str, code: WarningCode, message: str) -> Diagnostic:
    """At the line that gives the option its last value, if a line does."""
    for line in reversed(rules.lines):
        if line.command.settings.get(option) == rules.settings[option]:
            return at(line, code, message)
    return in_file(rules.name, None, code, message)
