"""Records as pandas DataFrames. docs/python-api.md lists the columns."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from auditlens.analysis.records import Paths, RecordSet, read_records
from auditlens.analysis.schema import Record
from auditlens.analysis.skew import Skew, analyse_record, record_addresses, record_geometries

ReplayedTimes = Mapping[str, tuple[float, float]]  # by path: ns as recorded, and ns when even

PER_CALL = ("ns", "cycles", "instructions", "l1d_misses")
SKEW = ("entries", "spread", "spread_best", "spread_random", "overflow_lines", "capacity")
ROOM = ("total_room", "expected_misses", "expected_misses_second_line")
MODELLED = ("modelled_loads", "modelled_misses", "modelled_misses_second_line")
LATENCY = ("samples", "preempted", "mean_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns")
_NUMERIC = (*PER_CALL, *SKEW, "fullest_set", "walk_mean_ns", *ROOM, *MODELLED)


def _walk_mean_ns(record: Record) -> float | None:
    """Where the whole exit hook was timed, the walk's own time is unknown."""
    latency = record["latency"]
    return latency["mean_ns"] if latency and latency.get("timed") != "exit hook" else None


def _room(skew: Skew | None) -> dict[str, float | None]:
    if not skew:
        return dict.fromkeys(ROOM)
    second = skew.second_line.expected_misses if skew.second_line else None
    return dict(zip(ROOM, (skew.total_room, skew.expected_misses, second)))


def _modelled(record: Record) -> dict[str, float | None]:
    """They have columns of their own, so that none is ever taken for a hardware count."""
    calls = record["cache_model"]["workloads"] if "cache_model" in record else []
    by_name = {call["workload"]: call for call in calls}
    getpid, getcpu = by_name.get("getpid"), by_name.get("getcpu")
    return {
        "modelled_loads": getpid["loads"] if getpid else None,
        "modelled_misses": getpid["misses"] if getpid else None,
        "modelled_misses_second_line": getcpu["misses"] if getcpu else None,
    }


def _boot_row(path: str, record: Record) -> dict[str, Any]:
    skew, bench = analyse_record(record), record["bench"]
    offsets = tuple(address % 4096 for address in record_addresses(record))
    return {
        "path": path,
        "boot_id": record["boot_id"],
        "host": record["host"],
        "label": record["label"],
        "recorded_at": record["recorded_at"],
        "kernel": record["kernel"]["release"],
        "cpu": record["cpu"]["model"],
        "rules": record["rules"]["digest"] if record["rules"] else None,
        "clock": record["machine"]["clock"],
        "layout": f"{hash(offsets) % (1 << 64):016x}",  # hashes of integers are the same every run
        "verdict": skew.verdict if skew else None,
        **{name: getattr(skew, name) if skew else None for name in SKEW},
        "guarded": bool(skew.guarded_syscalls) if skew else None,
        "fullest_set": max(skew.histogram) if skew else None,
        "walk_mean_ns": _walk_mean_ns(record),
        **{name: bench["per_call"].get(name) if bench else None for name in PER_CALL},
        **_room(skew),
        **_modelled(record),
    }


def boots_frame(
    records: Mapping[str, Record], replayed: ReplayedTimes | None = None
) -> pd.DataFrame:
    frame = pd.DataFrame([_boot_row(path, record) for path, record in records.items()])
    if replayed:
        times = [replayed.get(path, (math.nan, math.nan)) for path in records]
        frame["replayed_ns"] = [recorded for recorded, _ in times]
        frame["replayed_extra_ns"] = [recorded - even for recorded, even in times]
    return frame.astype(dict.fromkeys(_NUMERIC, float))


def entries_frame(records: Mapping[str, Record]) -> pd.DataFrame:
    rows = []
    for path, record in records.items():
        geometry = next(iter(record_geometries(record)), None)
        entries = zip(record["entries"] or [], record_addresses(record))
        for position, (entry, address) in enumerate(entries, 1):
            place = (
                address % record["cpu"]["page_size"],
                geometry.set_of(address) if geometry else None,
            )
            rows.append((path, record["boot_id"], position, *place, entry["rule"], entry["key"]))
    columns = ["path", "boot_id", "position", "page_offset", "set", "rule", "key"]
    return pd.DataFrame(rows, columns=columns)


def latency_frame(records: Mapping[str, Record]) -> pd.DataFrame:
    rows = [
        {
            "path": path,
            "boot_id": record["boot_id"],
            "clock": latency["clock"],
            "syscall": row["name"],
            **row,
        }
        for path, record in records.items()
        if (latency := record["latency"])
        for row in latency["syscalls"]
    ]
    return pd.DataFrame(rows, columns=["path", "boot_id", "clock", "syscall", *LATENCY])


TABLES: dict[str, Callable[[Mapping[str, Record]], pd.DataFrame]] = {
    "boots": boots_frame,
    "entries": entries_frame,
    "latency": latency_frame,
}


def load_records(paths: Paths) -> dict[str, Record]:
    """Records by path, from files and folders. Each one that is skipped raises a warning."""
    found = read_records(paths)
    for error in found.skipped:
        warnings.warn(f"skipped: {error}", stacklevel=2)
    return found.records


def _boot_records(paths: Paths) -> dict[str, Record]:
    return RecordSet(load_records(paths), []).with_incidents_apart().records


def load_boots(paths: Paths) -> pd.DataFrame:
    """A row for each record: who recorded it, its skew, and its cost per call."""
    return boots_frame(_boot_records(paths))


def load_entries(paths: Paths) -> pd.DataFrame:
    """A row for each entry of each record's exit list."""
    return entries_frame(_boot_records(paths))


def load_latency(paths: Paths) -> pd.DataFrame:
    """A row for each syscall that each record timed."""
    return latency_frame(_boot_records(paths))
