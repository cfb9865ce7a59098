"""What each way of measuring gives a session."""

from __future__ import annotations

import platform
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field

from auditlens.analysis.profile.calls import CallLedger, CallRates
from auditlens.analysis.profile.ledger import RuleLedger
from auditlens.analysis.profile.parts import Samples
from auditlens.analysis.profile.processes import ProcessLedger
from auditlens.analysis.profile.rates import Coverage, EventRates
from auditlens.analysis.rules.model import Rule
from auditlens.analysis.schema import Competitors, StructOffsets
from auditlens.analysis.terms import EventsSource
from auditlens.top.daemon_log import DaemonLog

# The keys of `not_measured`.
SAMPLES, WALKS, EVENTS, RECORDS, RULES = "audit_cpu_percent", "walks", "events", "records", "rules"
RULE_LINES, RULE_BYTES = "rules.line", "rules.bytes_per_day"


@dataclass(frozen=True)
class Counted:
    """How the counts so far become rates."""

    records: Coverage
    calls: CallRates = field(default_factory=CallRates)
    events: EventRates | None = None
    events_source: EventsSource | None = None
    own_events: float | None = None  # auditlens's own, where they can be told
    all_events: float = 0.0  # of the whole host, our own included


@dataclass(frozen=True)
class OwnCost:
    """Seconds, on the CPU that loses most."""

    sampler_s: float = 0.0
    probes_s: float = 0.0
    probes: str | None = None
    sibling_samples: int = 0


class Observer:
    """This one measures nothing, which is the status-only way. The others build on it."""

    hz = 0.0

    def __init__(self, rules: list[Rule]) -> None:
        machine = platform.machine()
        self.samples, self.processes = Samples(), ProcessLedger()
        self.calls, self.ledger = CallLedger(machine), RuleLedger(machine)
        self.rules = rules
        self.addresses: list[int] | None = None  # of the exit list
        self.struct_offsets: StructOffsets | None = None
        self.competitors: Competitors | None = None
        self.not_measured: dict[str, str] = {}
        self.log: DaemonLog | None = None
        self.auditd_pid = 0
        self._held = ExitStack()

    def close(self) -> None:
        self._held.close()

    def prepare(self) -> None:
        """The slow part of starting, during which nothing counts yet."""

    def begin(self) -> None:
        """Start counting."""

    def step(self) -> float:
        """Do what is due. Returns how long the next step can wait."""
        return 1.0

    def read(self, last: bool = False) -> None:
        """Bring the totals up to date."""

    def end(self) -> None:
        """Stop counting."""

    def detach(self) -> None:
        """The slow part of stopping."""

    def counted(self, duration_s: float, kernel_events: int | None) -> Counted:
        return Counted(Coverage(0, duration_s))

    def own_cost(self) -> OwnCost:
        return OwnCost()

    def other_addresses(self) -> Counter[int]:
        """Samples of the kernel outside audit, by the last address of their 16 bytes."""
        return Counter()

    def dropped(self) -> dict[str, int]:
        return dict.fromkeys(("tallies", "processes", "symbols"), 0)

    def cgroup_path(self, cgroup: int) -> str | None:
        return None
