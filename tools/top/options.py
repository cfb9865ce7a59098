"""What a profile is asked to be."""

from __future__ import annotations

from dataclasses import dataclass, field

from auditlens.analysis.gate.decision import Wish
from auditlens.analysis.terms import ProbeChoice
from auditlens.top.scope import Scope


@dataclass(frozen=True)
class TopOptions:
    budget: float | None = 1.0  # percent of a CPU; None keeps the probes attached
    probe: ProbeChoice = "auto"
    scope: Scope = field(default_factory=Scope)
    btf: str | None = None
    wish: Wish = Wish.AUTO
    read_log: bool = True  # without BPF, to find the rules that log
