"""Where metrics come from: stored records, or this host as it is now."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from auditlens import recorder
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.gate.decision import Wish
from auditlens.analysis.schema import Latency, Record
from auditlens.host.recording_lock import recording_lock
from auditlens.top.options import TopOptions
from auditlens.top.session import Session
from auditlens.top.summary import Summariser

BOUNDS_NS = (25, 50, 100, 200, 400, 800, 1600, 3200, 6400, 12800, 25600, 102400)
LIVE_LATENCY_SECONDS = 0.1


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
                self.within[bound] += count * ((low + high) / 2 <= bound)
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


class LiveHost:
    """Nothing stays loaded between readings, and each of them passes the gate anew."""

    def __init__(self, seconds: float, btf: str | None, wish: Wish = Wish.AUTO) -> None:
        self._seconds, self._walks = seconds, Walks()
        self._recording = recorder.RecordOptions(
            LIVE_LATENCY_SECONDS, partial=True, btf=btf, own_loop=False, wish=wish
        )
        self._profiling = TopOptions(btf=btf, wish=wish, read_log=False)  # no metric names a rule

    def read(self) -> Reading:
        record = recorder.collect(self._recording)
        self._walks.add(record["latency"])
        try:
            with recording_lock(), Session(self._profiling) as running:
                running.start()
                running.run(self._seconds)
                running.stop()
                record["profile"] = Summariser(running).profile(rows=1)
        except AuditlensError as error:
            record["not_measured"]["profile"] = str(error)
        return Reading(record, record if "profile" in record else None, self._walks)
