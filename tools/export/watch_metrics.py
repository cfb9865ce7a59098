"""The metrics of `watch`. Its counters cover all the time since its start, with no gaps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from prometheus_client import core

from auditlens.analysis.incidents.reading import WatchReading
from auditlens.analysis.incidents.triggers import GRAVEST_FIRST
from auditlens.export import metrics
from auditlens.export.metrics import Metrics, by_label, counter, gauge
from auditlens.report.text import printable

STALE_SECONDS = 30  # without a new moment, after which the recorder counts as down


def _last_minute(reading: WatchReading) -> Metrics:
    minute, seconds = reading.last_minute, reading.last_minute.seconds
    yield from gauge("cpu_ratio", metrics.CPU_RATIO, minute.audit_cpu_percent, 0.01)
    if reading.hz:
        yield from gauge(
            "cpu_cores", metrics.CPU_CORES, minute.audit_samples / reading.hz / seconds
        )
    yield from gauge("backlog_sleepers", metrics.SLEEPERS, minute.asleep_s, 1 / seconds)
    yield from gauge("log_bytes_per_second", metrics.LOG_BYTES, minute.log_bytes_per_s)
    yield from gauge("events_per_second", metrics.EVENTS, minute.events_per_s)
    yield from gauge(
        "backlog_peak_records", "The longest backlog of the last minute.", minute.backlog
    )
    running = reading.latest.auditd == "running"
    yield from gauge("auditd_running", "1 unless the daemon is stopped or absent.", running)


def _totals(reading: WatchReading) -> Metrics:
    total = reading.total
    yield from counter("watched_seconds", "The time that the other counters cover.", total.seconds)
    yield from counter("events", metrics.EVENTS, total.events)
    yield from counter("log_bytes", "What auditd's log grew by.", total.log_bytes)
    yield from counter("backlog_asleep_seconds", "Tasks' sleep on the backlog.", total.asleep_s)
    if hz := reading.hz:
        yield from counter("cpu_seconds", "Audit's CPU time, sampled.", total.audit_samples / hz)
        yield from counter("busy_cpu_seconds", "All CPU time, sampled.", total.busy_samples / hz)


def _incidents(reading: WatchReading) -> Metrics:
    counts = core.CounterMetricFamily(
        "auditlens_incidents", "Incidents in which this trigger held.", labels=["trigger"]
    )
    for kind in GRAVEST_FIRST:
        counts.add_metric([kind], reading.triggers.get(kind, 0))
    yield counts
    yield from gauge("open_incidents", "Incidents that are not over.", reading.open_incidents)
    times = core.GaugeMetricFamily(
        "auditlens_incident_timestamp_seconds",
        "When a trigger last held in the latest incident of each kind.",
        labels=["trigger", "incident"],
    )
    for kind, latest in reading.incidents.items():
        times.add_metric([kind, latest.id], latest.last_trigger)
    yield times


def _by_name(label: str, rates: Mapping[str, float]) -> Metrics:
    """Two names that escape to the same text must not become two series of one name."""
    escaped = Counter[str]()
    for name, rate in rates.items():
        escaped[printable(name)] += round(rate)
    meaning = f"The log's growth in the last minute, for each {label} of the few that have most."
    yield from by_label(label, f"{label}_log_bytes_per_second", meaning, escaped)


def watch_metrics(reading: WatchReading, own_cpu_s: float) -> Metrics:
    """Those of the host's description and layout are not among them."""
    yield from metrics.liveness(reading.age_s < STALE_SECONDS, own_cpu_s)
    yield from metrics.backlog_metrics(reading.status)
    yield from _last_minute(reading)
    yield from _totals(reading)
    yield from _incidents(reading)
    if reading.heaviest:
        yield from _by_name("key", reading.heaviest["keys"])
        yield from _by_name("program", reading.heaviest["programs"])
