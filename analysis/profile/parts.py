"""The parts of audit that a sample can fall in, and their shares of busy time."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from auditlens.analysis.profile_schema import Measured, Share

# Part: its functions. A stack that holds several parts counts for the first of them here.
PARTS = {
    "daemon": r"kauditd_\w+",
    "formatting": r"audit_log\w*|audit_buffer_\w+",
    "io_uring": r"audit_filter_uring|__audit_uring_\w+",
    "evaluation": r"audit_filter_rules",
    "paths": r"__audit_(inode\w*|getname|reusename|file)|audit_(filter_inode\w+|\w+_handle_event)",
    "walk": r"audit_filter_syscall|__audit_filter_op",
    "hooks": r"_*audit(d|sc)?_\w+",
}
TITLES = {
    "hooks": "entry and exit hooks",
    "walk": "list walk",
    "evaluation": "rule evaluation",
    "paths": "path and inode work",
    "io_uring": "io_uring filtering",
    "formatting": "record formatting",
    "daemon": "kauditd and auditd",
}
BITS = {name: 1 << index for index, name in enumerate(PARTS)}
OUT_OF_SCOPE = 1 << 9  # as in bpf/top/sampler.h
_PATTERN = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in PARTS.items()))


def part_of(symbol: str) -> str | None:
    if symbol.startswith("audit_send_"):  # the threads that answer our own netlink requests
        return None
    found = _PATTERN.fullmatch(symbol.partition(".")[0])
    return found.lastgroup if found else None


def bits_part(bits: int) -> str | None:
    """The part that a stack with these bits counts for."""
    return next((name for name, bit in BITS.items() if bits & bit), None)


def percent_of(measured: Measured, *parts: str) -> float:
    return sum(share["percent"] for share in measured["parts"] if share["name"] in parts)


def samples_of(measured: Measured, *parts: str) -> int:
    return round(percent_of(measured, *parts) * measured["samples"] / 100)


def wilson(hits: int, total: int, z: float) -> tuple[float, float]:
    """Wilson's interval for a share, at so many standard deviations."""
    centre = (hits + z * z / 2) / (total + z * z)
    reach = z * math.sqrt(hits * (total - hits) / total + z * z / 4) / (total + z * z)
    return centre - reach, centre + reach


def interval(hits: int, total: int) -> tuple[float, float]:
    """Wilson's 95% interval, in percent. `top` runs where scipy is not installed."""
    low, high = wilson(hits, total, 1.96)
    return round(100 * max(low, 0), 2), round(100 * min(high, 1), 2)


@dataclass
class Samples:
    """Samples of busy CPUs."""

    busy: int = 0
    by_part: Counter[str] = field(default_factory=Counter)
    daemon_anywhere: int = 0

    def add(self, bits: int, count: int) -> None:
        part = bits_part(bits)
        if part == "daemon":
            self.daemon_anywhere += count
        if not bits & OUT_OF_SCOPE:
            self.busy += count
            if part:
                self.by_part[part] += count

    def without_own(self, share: float) -> Samples:
        """Less the daemons' work on our own events, which are this share of all events."""
        ours = round(share * self.by_part["daemon"])
        by_part = self.by_part - Counter(daemon=ours)
        return Samples(self.busy - ours, by_part, self.daemon_anywhere)

    @property
    def audit(self) -> int:
        return sum(self.by_part.values())

    def percent(self, hits: float) -> float | None:
        return round(100 * hits / self.busy, 2) if self.busy else None

    def shares(self, counts: Mapping[str, int], per_core: float) -> list[Share]:
        """`per_core` is how many samples a CPU gives if it is busy throughout."""
        return [
            {
                "name": name,
                "percent": self.percent(hits) or 0.0,
                "ci95": interval(hits, self.busy),
                "cores": round(hits / per_core, 4),
            }
            for name, hits in counts.items()
            if self.busy
        ]
