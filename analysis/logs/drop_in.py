"""Exclusions as a file for rules.d."""

from __future__ import annotations

import re
from collections.abc import Sequence

from auditlens.analysis.profile_schema import ExclusionRow
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.output import comment_lines, explained

NAME = "00-auditlens-exclusions.rules"
_HEADING = (
    "Exclusions suggested by auditlens. They lose events on purpose: have each one approved. They"
    " must load before the rules that log those events, so give this file a name that sorts first,"
    f" such as {NAME}. To undo this, delete the file and reload."
)
_GOING_ON = (
    "A line fails to load if its path is missing, or if the kernel is too old for exe=, and that"
    " would stop all the rules after it. With -i loading goes on, here and in later files."
)


def drop_in_text(rows: Sequence[ExclusionRow], machine: str) -> str:
    host, lines = RuleHost(machine), comment_lines(_HEADING)
    if any(re.search(" -F (exe|dir|path)=", row["rule"]) for row in rows):
        lines += ["", *comment_lines(_GOING_ON), "-i"]
    for row in rows:
        saving = (
            f"Saves {row['percent']:g}% of the bytes. No longer logged: {row['no_longer_logged']}"
        )
        sentences = [
            saving,
            *(f"Blind spot: {text}" for text in row["blind_spots"]),
            *row["cautions"],
        ]
        lines += ["", *(line for text in sentences for line in comment_lines(text))]
        lines += explained([row["rule"]], host)
    return "".join(f"{line}\n" for line in lines)
