"""A reading: one host's state at one time, from which the metrics are drawn."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.schema import Latency, Record

BOUNDS_NS = (25, 50, 100, 200, 400, 800, 1600, 3200, 6400, 12800, 25600, 102400)


@dataclass
class Walks:
    """Latency windows, added up in fixed buckets."""

    within: dict[int, int] = field(default_factory=lambda: dict.fromkeys(BOUNDS_NS, 0))
    count: int = 0
    sum_ns: float = 0.0
    missed: int = 0

    def add(self, latency: Latency | None) -> None:
        if not latency or latency["mean_ns"] is None:
            return
        for low, high, count in latency["histogram"]:
            for bound in BOUNDS_NS:
                if (low + high) / 2 <= bound:
                    self.within[bound] += count
            self.count += count
            self.sum_ns += count * latency["mean_ns"]
        self.missed += latency["missed"]


@dataclass(frozen=True)
class Reading:
    record: Record  # the newest
    profiled: Record | None  # the newest of that boot with a profile
    walks: Walks  # of that boot


def stored_reading(records: Mapping[str, Record]) -> Reading:
    if len(hosts := {record["host"] for record in records.values()}) > 1:
        raise AuditlensError(
            f"these records are of {len(hosts)} hosts, and metrics describe one",
            "name one host's records; Prometheus brings the hosts together",
        )
    ordered = sorted(records.values(), key=lambda record: record["recorded_at"])
    this_boot = [record for record in ordered if record["boot_id"] == ordered[-1]["boot_id"]]
    walks = Walks()
    for record in this_boot:
        walks.add(record["latency"])
    profiled = [record for record in this_boot if "profile" in record]
    return Reading(ordered[-1], profiled[-1] if profiled else None, walks)
