"""Cutting a rule file in two at `-e 2`, so that its rules can be placed before they are locked."""

from __future__ import annotations

from dataclasses import dataclass

from auditlens.analysis.rules.auditctl import NEWEST
from auditlens.analysis.rules.command import Command, read_command
from auditlens.analysis.rules.host import RuleHost

PRINT_VERSION = "-v"  # a line that changes nothing, and whose output shows that it was reached


@dataclass(frozen=True)
class SplitFile:
    """Every line keeps its number, so that auditctl's complaints point at the right one."""

    before_lock: str  # it ends with PRINT_VERSION in place of the lock, if there is one
    from_lock: str | None
    versions_printed: int  # by `before_lock`, if auditctl gets to its end
    clears: bool  # does it delete every earlier rule?
    joins_mounts: bool  # by -q, whose effect on a directory watch no listing shows


def _command(line: str) -> Command:
    if line.lstrip(" ")[:1] in ("", "#"):
        return Command()
    return read_command(line, RuleHost(auditctl=NEWEST))


def split_at_lock(text: str) -> SplitFile:
    lines, options = text.split("\n"), list[str]()
    clears, from_lock = False, None
    for number, line in enumerate(lines):
        command = _command(line)
        if command.settings.get("-e") == "2":
            # A second auditctl must be told again to go on after errors.
            going_on = [option for option in ("-c", "-i") if option in options][:1]
            padding = [""] * (number - len(going_on))
            from_lock = "\n".join([*going_on, *padding, *lines[number:]])
            lines = [*lines[:number], PRINT_VERSION, ""]
            options.append(PRINT_VERSION)
            break
        options += command.settings
        clears = clears or command.clears == ""
    return SplitFile(
        "\n".join(lines), from_lock, options.count(PRINT_VERSION), clears, "-q" in options
    )
