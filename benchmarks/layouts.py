"""Layouts from the lab, with their modelled misses, for the benchmarks that judge by those."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from auditlens.analysis.geometry import Geometry
from auditlens.analysis.records import read_record
from auditlens.analysis.schema import Record
from auditlens.lab.campaign import Campaign
from auditlens.lab.machine import Machine

SEED = 2000  # seeds 7 and 1000 had a part in calibrating the verdict
KEPT_IN = os.environ.get("AUDITLENS_BENCH_RECORDS")  # a folder, to look at them or to resume


def more_rules(count: int) -> str:
    return "".join(
        f"-a always,exit -F arch=b64 -S reboot -F auid={8000 + n}\n" for n in range(count)
    )


def draw(
    name: str, kernel: str, rules: str, boots: int, draws: int, ways: int = 8, place: bool = False
) -> list[Record]:
    userland = "trixie" if kernel == "7.x" else "bookworm"
    machine = Machine(kernel, userland, icount=True, cache_model=Geometry(ways=ways))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(KEPT_IN or scratch, f"{name}-{kernel}-{ways}")
        campaign = Campaign(machine, rules, folder, churn=SEED, draws=draws, place=place)
        list(campaign.run(campaign.pending(boots)))
        return [read_record(path) for n in range(1, boots + 1) for path in campaign.paths(n)]


def modelled_misses(record: Record, workload: int = 0) -> float:
    """0 is getpid, and 1 is getcpu."""
    return record["cache_model"]["workloads"][workload]["misses"]
