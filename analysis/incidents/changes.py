"""What changed between two states of audit's rules and settings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from auditlens.analysis.incident_schema import Changer, RuleChange
from auditlens.analysis.logs.tally import number_in, rows_in
from auditlens.analysis.rules.model import UNSET, Rule
from auditlens.analysis.rules.text import format_rule

RULES_LISTED = 50
# By their names in audit's status, the options of auditctl that set them.
SETTINGS = {
    "enabled": "-e",
    "failure": "-f",
    "rate_limit": "-r",
    "backlog_limit": "-b",
    "backlog_wait_time": "--backlog_wait_time",
}


class Policy(NamedTuple):
    rules: Sequence[Rule]
    settings: Mapping[str, int]


def settings_in(status: Mapping[str, int]) -> dict[str, int]:
    return {name: status[name] for name in SETTINGS if name in status}


def _changed_settings(before: Policy, after: Policy) -> dict[str, tuple[int, int]]:
    values = {name: (was, after.settings[name]) for name, was in before.settings.items()}
    return {name: (was, now) for name, (was, now) in values.items() if was != now}


def difference(before: Policy, after: Policy, at_s: float, machine: str) -> RuleChange:
    old, new = Counter(before.rules), Counter(after.rules)
    added, removed = list((new - old).elements()), list((old - new).elements())
    return {
        "at_s": round(at_s, 2),
        "added_count": len(added),
        "removed_count": len(removed),
        "added": [format_rule(rule, machine) for rule in added[:RULES_LISTED]],
        "removed": [format_rule(rule, machine) for rule in removed[:RULES_LISTED]],
        "reordered": [r for r in before.rules if r in new] != [r for r in after.rules if r in old],
        "settings": _changed_settings(before, after),
    }


def changers_in(notes: bytes, before: Policy, after: Policy) -> Iterator[Changer]:
    """From the log scanner's notes. A setting that got its old value again changed nothing."""
    changed = _changed_settings(before, after)
    for note, _, *cells in rows_in(notes):
        if note in ("line", "unreadable"):
            continue
        operation, _, auid, program = cells
        setting = operation.removeprefix("audit_").partition("=")[0]
        if setting in changed or operation.strip('"').startswith(("add", "remove")):
            login = number_in(auid)
            yield {"program": program or None, "auid": None if login == UNSET else login}


def _rules_were(count: int, verb: str) -> list[str]:
    return [f"{count:,} {'rule was' if count == 1 else 'rules were'} {verb}"] if count else []


def in_words(change: RuleChange) -> str:
    parts = [
        *_rules_were(change["added_count"], "added"),
        *_rules_were(change["removed_count"], "removed"),
        *(["the rules' order changed"] if change["reordered"] else []),
        *(
            f"{SETTINGS.get(name, name)} went from {was} to {now}"
            for name, (was, now) in change["settings"].items()
        ),
    ]
    return " and ".join(parts) or "the rules were reloaded, or changed and changed back"
