"""What a trial sends to the guest: the paths and users to stage, and the rule files to load."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from auditlens.analysis.rules.host import DIRECTORY
from auditlens.analysis.rules.line import Line
from auditlens.analysis.rules.model import Field, Rule
from auditlens.analysis.rules.ruleset import RuleSet
from auditlens.analysis.rules.spelling import spell
from auditlens.analysis.rules.values import USERS
from auditlens.lab.trial.stage import Scene

# These would lock the guest's rules, drop its records or panic it. The static check compares them.
_SETTING = re.compile(r"\s*(-[efrb]|--)")
_FAILING_LINE = "--this-line-fails"


def _add_path(scene: Scene, field: Field, rules: RuleSet) -> None:
    path = posixpath.normpath(str(field.value))
    facts = rules.host.facts(path)
    is_directory = facts.kind == DIRECTORY if facts else path in rules.host.directories
    if field.name == "dir" or (field.name == "path" and is_directory):
        scene["directories"].append(path)
    else:
        scene["programs" if field.name == "exe" else "files"].append(path)
    scene["directories"] += map(str, PurePosixPath(path).parents)


def scene_for(sets: Sequence[RuleSet]) -> Scene:
    """What the host has, as far as the rules can tell. What it lacks stays missing."""
    scene: Scene = {
        "directories": ["/"],
        "files": [],
        "programs": [],
        "users": {"root": 0},
        "groups": {"root": 0},
    }
    for rules in sets:
        for command in (line.command for line in rules.lines):
            lacking = {need.kind for need, is_there in command.needs.items() if is_there is False}
            for field in command.rule.fields if command.rule else ():
                if field.name in ("path", "dir", "exe") and "directory" not in lacking:
                    _add_path(scene, field, rules)
                elif field in command.id_names and not (
                    field.is_stand_in and lacking - {"directory"}
                ):
                    ids = scene["users"] if field.name in USERS else scene["groups"]
                    ids[command.id_names[field]] = int(field.concrete.value)
    scene["directories"] = sorted(set(scene["directories"]))
    return scene


def loadable_text(rules: RuleSet) -> str:
    """Line n + 2 of the result stands for rules.lines[n]."""

    def text(line: Line) -> str:
        locked = line.problem and line.problem.code == "locked"
        if locked or _SETTING.match(line.text):
            return _FAILING_LINE if line.problem else "#"
        return line.text

    going_on = rules.host.keep_going or rules.source.goes_on
    return "\n".join(["-i" if going_on else "#", *map(text, rules.lines), ""])


def traced_text(rules: RuleSet) -> str:
    """Every exit rule logs, with its place in `rules.loaded` as its key, so the winner shows."""
    lines = ["-i"]
    for number, line in enumerate(rules.loaded):
        if line.rule.list == "exit":
            fields = (
                *(f for f in line.rule.fields if f.name != "key"),
                Field("key", "=", str(number)),
            )
            lines.append(
                spell(replace(line.rule, action="always", fields=fields), rules.host.machine, {})
            )
        elif line.rule.list == "task":
            lines.append(line.text)
    return "\n".join([*lines, ""])


def staged_rules(rules: RuleSet) -> list[Rule]:
    """What the guest should list, where each name has the id that the scene gave it."""
    return [replace(rule, fields=tuple(f.concrete for f in rule.fields)) for rule in rules.rules]
