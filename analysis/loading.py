"""What `rules load` did, or would do."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from auditlens.analysis.skew import Skew


def spare_changes(entries: int) -> int:
    """For retries and placeholders. A slot is in any one set only one time in eight."""
    return 50 * entries + 1000


def most_changes(exit_rules: int, entries: int) -> int:
    """Each rule is deleted and added again, and a second time if placing has to give up."""
    return 4 * exit_rules + spare_changes(entries)


@dataclass
class Load:
    source: str
    dry_run: bool = False
    rules: int = 0  # that the kernel has afterwards
    entries: int = 0  # of those, on the exit list
    locked: bool = False
    errors: bool = False  # did auditctl reject a line?
    messages: list[str] = field(default_factory=list)  # auditctl's own, and our warnings
    reason: str | None = None  # why the entries stay where the allocator put them
    before: Skew | None = None  # as auditctl left them
    after: Skew | None = None
    config_change_records: int = 0  # more than a plain load writes; in a dry run, at most
    incomplete_seconds: float | None = None  # for which the list lacked rules, if any were moved
    seconds: float | None = None  # None in a dry run

    def as_json(self) -> dict[str, Any]:
        def layout(skew: Skew | None) -> dict[str, Any] | None:
            keys = ("verdict", "expected_misses", "histogram", "room")
            return {key: getattr(skew, key) for key in keys} if skew else None

        return {
            **vars(self),
            "placed": self.reason is None,
            "before": layout(self.before),
            "after": layout(self.after),
        }
