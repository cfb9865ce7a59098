"""Starting the plugin of cache_model.c, and reading what it counted."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from auditlens.analysis import syscalls
from auditlens.analysis.geometry import Geometry
from auditlens.analysis.schema import CacheModel, ModelledCall
from auditlens.native import binary

WINDOWS_FILE = "cache-model"
WORKLOADS = ("getpid", "getcpu")  # on x86-64, one on each side of syscall 128
# Each process has its task and its context in other sets, so a layout is judged in several.
PROCESSES, WINDOWS, CALLS = 16, 3, 50
WINDOWS_PER_LAYOUT = PROCESSES * len(WORKLOADS) * WINDOWS


class Window(TypedDict):
    """One process's run of one workload."""

    calls: int
    loads: int
    misses: list[int]  # of loads, in each set
    lines: list[tuple[int, int]]  # an address in each busy line, and the calls that touched it


def plugin_option(geometry: Geometry, output: Path) -> str:
    parts = (
        f"file={binary('cache_model.so')}",
        f"sets={geometry.sets}",
        f"ways={geometry.ways}",
        f"line={geometry.line}",
        f"out={output}",
    )
    return ",".join(part.replace(",", ",,") for part in parts)


def read_windows(output: Path) -> list[Window]:
    return [json.loads(line) for line in output.read_text().splitlines()]


def _median(windows: Sequence[Window]) -> Window:
    """An interrupt or another task now and then sweeps the cache, whatever the layout."""
    return sorted(windows, key=lambda window: sum(window["misses"]))[len(windows) // 2]


def _per_call(workload: str, windows: Sequence[Window], arch: str) -> ModelledCall:
    calls = sum(window["calls"] for window in windows)
    by_set = [sum(counts) / calls for counts in zip(*(window["misses"] for window in windows))]
    return {
        "workload": workload,
        "syscall": syscalls.numbers(arch)[workload],
        "loads": round(sum(window["loads"] for window in windows) / calls, 2),
        "misses": round(sum(by_set), 2),
        "misses_by_set": [round(misses, 2) for misses in by_set],
    }


def summarise_windows(windows: Sequence[Window], arch: str) -> CacheModel:
    """One layout's windows, in the order in which they ran: by process, and then by workload."""
    medians = [_median(windows[at : at + WINDOWS]) for at in range(0, len(windows), WINDOWS)]
    return {
        "source": "modelled",
        "processes": PROCESSES,
        "workloads": [
            _per_call(workload, medians[index :: len(WORKLOADS)], arch)
            for index, workload in enumerate(WORKLOADS)
        ],
    }
