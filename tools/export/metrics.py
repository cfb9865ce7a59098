"""A reading as Prometheus metrics. What is unknown is absent. Every label set is bounded."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import get_args

from prometheus_client import core

from auditlens import __version__
from auditlens.analysis.gate.decision import Way
from auditlens.analysis.profile.parts import TITLES
from auditlens.analysis.profile.volume import DAY
from auditlens.analysis.readings import Reading
from auditlens.analysis.schema import Record
from auditlens.analysis.skew import LayoutVerdict, analyse_record
from auditlens.analysis.terms import TopVerdict
from auditlens.report.text import printable

Metrics = Iterator[core.Metric]
# The meanings of the metrics that `watch` serves too.
CPU_RATIO, CPU_CORES = "Audit's share of busy CPU time.", "Audit's CPU time, in cores."
SLEEPERS = "Mean tasks asleep on the backlog."
LOG_BYTES, EVENTS = "How fast auditd's log grew.", "Events, by the kernel's own count."


def gauge(name: str, meaning: str, value: float | None, scale: float = 1) -> Metrics:
    if value is not None:
        yield core.GaugeMetricFamily(f"auditlens_{name}", meaning, value=value * scale)


def counter(name: str, meaning: str, value: float | None) -> Metrics:
    if value is not None:
        yield core.CounterMetricFamily(f"auditlens_{name}", meaning, value=value)


def by_label(label: str, name: str, meaning: str, values: Mapping[str, float]) -> Metrics:
    family = core.GaugeMetricFamily(f"auditlens_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([printable(key)], value)
    yield family


def _moment(record: Record) -> float | None:
    with suppress(ValueError):
        return datetime.strptime(record["recorded_at"], "%Y-%m-%dT%H:%M:%S%z").timestamp()
    return None


def _identity(record: Record, profiled: bool) -> Metrics:
    labels = {
        "version": __version__,
        "kernel": record["kernel"]["release"],
        "cpu": record["cpu"]["model"],
        "rules": record["rules"]["digest"] if record["rules"] else "",
        "label": record["label"] or "",
        "clock": record["machine"]["clock"],
    }
    info = {name: printable(text)[:120] for name, text in labels.items()}
    yield core.InfoMetricFamily("auditlens", "What was measured, and on which clock.", value=info)
    yield from gauge("reading_timestamp_seconds", "When the list was read.", _moment(record))
    parts = {
        "entries": record["entries"] is None,
        "latency": record["latency"] is None,
        "profile": not profiled,
    }
    yield from by_label(
        "part",
        "not_measured",
        "1 if this part's metrics are absent; `auditlens doctor` says why.",
        parts,
    )


def _layout(record: Record) -> Metrics:
    if record["entries"] is not None:
        yield from gauge("exit_list_entries", "Rules on the exit list.", len(record["entries"]))
    if skew := analyse_record(record):
        yield from gauge("cache_capacity_entries", "Entries that the L1d can hold.", skew.capacity)
        yield from gauge(
            "exit_list_guarded",
            "1 if a guard ends the walk early for the busiest calls.",
            int(bool(skew.guarded_syscalls)),
        )
        yield from gauge("cache_spread", "Deviation of entries per reachable set.", skew.spread)
        yield from gauge(
            "cache_overflow_lines", "Lines that their set cannot hold.", skew.overflow_lines
        )
        yield from gauge(
            "cache_room_entries", "Entries that fit beside a syscall's own lines.", skew.total_room
        )
        misses = {"first": skew.expected_misses}
        if skew.second_line:
            misses["second"] = skew.second_line.expected_misses
        yield from by_label(
            "mask_line",
            "cache_expected_misses",
            "Modelled L1d misses per syscall, by the line of an entry that holds the call's bit.",
            misses,
        )
        verdicts = {name: name == skew.verdict for name in get_args(LayoutVerdict)}
        yield from by_label(
            "verdict", "cache_verdict", "1 for the verdict on the layout.", verdicts
        )


def backlog_metrics(status: Mapping[str, int]) -> Metrics:
    yield from gauge("backlog_records", "Records waiting for auditd.", status.get("backlog"))
    limit = status.get("backlog_limit")
    yield from gauge("backlog_limit_records", "Syscalls sleep above this; 0 is no limit.", limit)
    yield from counter("lost_records", "Records that the kernel dropped.", status.get("lost"))


def _latency(reading: Reading) -> Metrics:
    if (walks := reading.walks).count:
        family = core.HistogramMetricFamily(
            "auditlens_walk_duration_seconds",
            "Walks of the exit list, during the windows in which they were timed.",
            labels=["clock", "timed"],
        )
        latency = reading.record["latency"]
        timed = latency.get("timed", "walk") if latency else "walk"
        buckets = [(str(bound / 1e9), count) for bound, count in walks.within.items()]
        labels = [printable(text)[:20] for text in (reading.record["machine"]["clock"], timed)]
        family.add_metric(labels, [*buckets, ("+Inf", walks.count)], walks.sum_ns / 1e9)
        yield family
        yield from counter("missed_samples", "Walks that the probes missed.", walks.missed)


def _profile(record: Record) -> Metrics:
    profile = record["profile"]
    yield from gauge("profile_timestamp_seconds", "When the CPUs were sampled.", _moment(record))
    yield from gauge("cpu_ratio", CPU_RATIO, profile["audit_cpu_percent"], 0.01)
    yield from gauge("cpu_cores", CPU_CORES, profile["audit_cores"])
    shares = {p["name"]: p["percent"] / 100 for p in profile["parts"] if p["name"] in TITLES}
    yield from by_label("part", "part_cpu_ratio", "Each part's share of busy CPU time.", shares)
    verdicts = {name: name == profile["verdict"] for name in get_args(TopVerdict)}
    yield from by_label("verdict", "verdict", "1 for the verdict of `top`.", verdicts)
    if "way" in profile:
        ways = {way.value: way.value == profile["way"]["name"] for way in Way}
        yield from by_label("way", "way", "1 for the way of measuring that the gate chose.", ways)
    asleep, seconds = profile["backlog"]["asleep_s"], max(profile["duration_s"], 1e-3)
    yield from gauge("backlog_sleepers", SLEEPERS, asleep, 1 / seconds)
    if "volume" in profile:
        volume = profile["volume"]
        size, events = volume["host_bytes_per_day"], volume["host_events_per_s"]
        yield from gauge("log_bytes_per_second", LOG_BYTES, size, 1 / DAY)
        yield from gauge("events_per_second", EVENTS, events)
    if cost := profile.get("layout_cost"):
        meaning = "The modelled share of busy CPU time that the layout's misses take."
        yield from gauge("cache_cpu_ratio", meaning, cost["cpu_percent"], 0.01)
    own = profile["overhead"]["percent"]
    yield from gauge("overhead_ratio", "What sampling took of a CPU, while it ran.", own, 0.01)


def liveness(up: bool, own_cpu_s: float) -> Metrics:
    yield from gauge("up", "1 if the last reading worked.", up)
    yield from counter("exporter_cpu_seconds", "CPU time of this exporter.", own_cpu_s)


def host_metrics(record: Record, profiled: bool) -> Metrics:
    """What was measured, and how its rules lie in the cache."""
    yield from _identity(record, profiled)
    yield from _layout(record)


def exporter_metrics(reading: Reading | None, own_cpu_s: float) -> Metrics:
    """With no reading, only those that say that the exporter is there and has failed."""
    yield from liveness(reading is not None, own_cpu_s)
    if reading:
        yield from host_metrics(reading.record, reading.profiled is not None)
        yield from backlog_metrics(reading.record["audit"] or {})
        yield from _latency(reading)
        if reading.profiled:
            yield from _profile(reading.profiled)
