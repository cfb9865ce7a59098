"""What the two times of a replay mean."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from auditlens.analysis.skew import Skew

NOISE = 0.05  # two walks whose times are this close cost the same


@dataclass(frozen=True)
class Replay:
    """One syscall's walk, timed as it was recorded and with its entries spread evenly."""

    recorded_ns: float
    even_ns: float
    syscall: int
    skew: Skew  # on the CPU that replayed it
    cpu: str
    warnings: list[str]
    competing_lines: int  # that were read beside the entries, for the rest of a syscall

    @property
    def extra_ns(self) -> float:
        return self.recorded_ns - self.even_ns

    @property
    def costs_more(self) -> bool:
        return self.recorded_ns > self.even_ns * (1 + NOISE)

    def as_json(self) -> dict[str, Any]:
        return {
            "recorded_ns": self.recorded_ns,
            "even_ns": self.even_ns,
            "extra_ns": round(self.extra_ns, 2),
            "source": "replayed",
            "syscall": self.syscall,
            "entries": self.skew.entries,
            "overflow_lines": self.skew.overflow_lines,
            "competing_lines": self.competing_lines,
            "expected_misses": self.skew.expected_misses_of(self.syscall),
            "cpu": self.cpu,
            "geometry": asdict(self.skew.geometry),
            "warnings": self.warnings,
        }
