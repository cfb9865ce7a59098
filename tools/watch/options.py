"""What the flight recorder is asked to do."""

from __future__ import annotations

from dataclasses import dataclass, field

from auditlens.analysis.gate.decision import Wish
from auditlens.analysis.incidents.triggers import Thresholds
from auditlens.store import DEFAULT_DIR

INCIDENTS_DIR = f"{DEFAULT_DIR}/incidents"


@dataclass(frozen=True)
class WatchOptions:
    folder: str = INCIDENTS_DIR
    after_s: float = 10.0  # of calm, which ends an incident
    keep: int = 200  # records
    most_bytes: int = 50_000_000  # of all the records together
    thresholds: Thresholds = field(default_factory=Thresholds)
    rule_files: str = "/etc/audit/rules.d"
    btf: str | None = None
    wish: Wish = Wish.AUTO
