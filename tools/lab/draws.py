"""Runs inside a guest: draws one layout after another, and prints a line of JSON for each.

`record` takes twenty seconds under the cache model. So there this collects the boot's facts once,
and for each layout only reads the list, with a reader that stays loaded.
"""

from __future__ import annotations

import copy
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from auditlens.analysis.schema import Placing, Record
from auditlens.bench.measure import Runner
from auditlens.lab.cache_model import CALLS, PROCESSES, WINDOWS, WORKLOADS
from auditlens.lab.churn import churn
from auditlens.native import binary
from auditlens.probes.checked import CheckedLists
from auditlens.probes.entries import ListReader
from auditlens.probes.memory_lists import MemoryLists
from auditlens.recorder import RecordOptions, add_measurement, collect

RECORD_COMMAND = "auditlens record --partial -o - --duration 0.2"
TIMED_CALLS = 2000  # few will do on the instruction clock
# A real host starts each process's stack in another cache set. A guest has `norandmaps`, so there
# the environment, which lies above the stack, pushes each one down by this many bytes more.
STACK_STEP = 272


@dataclass(frozen=True)
class DrawPlan:
    """The first layout is the one that the kernel has already."""

    rule_file: str  # it starts with -D
    draws: int
    churn_seed: int | None
    modelled: bool
    place_command: str | None


@contextmanager
def modelled_loops() -> Iterator[list[int]]:
    """Run the loop in one process after another. All stay alive, so each has its own addresses."""
    command = [binary("loop"), "modelled", str(CALLS)]
    command += (workload for workload in WORKLOADS for _ in range(WINDOWS))
    with ExitStack() as stack:
        pids = []
        for index in range(PROCESSES):
            padding = {"PADDING": "x" * (index * STACK_STEP)}
            loop = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=padding
            )
            stack.enter_context(loop)
            assert loop.stdout
            loop.stdout.read()
            pids.append(loop.pid)
        yield pids


def _json_of(command: str) -> dict[str, Any]:
    return dict(json.loads(subprocess.run(command, shell=True, stdout=subprocess.PIPE).stdout))


class _ModelledBoot:
    def __init__(self) -> None:
        self._facts = collect(RecordOptions(duration=0, own_loop=False, partial=True))
        self._facts["not_measured"]["latency"] = "the lab does not time walks under the cache model"
        self._runner = Runner()
        self._reader: CheckedLists | None = None
        if collector := self._facts.get("collector"):
            self._reader = MemoryLists() if collector["backend"] == "kcore" else ListReader()

    def record(self) -> Record:
        record = copy.deepcopy(self._facts)
        add_measurement(record, self._runner.measure("getpid", TIMED_CALLS))
        with modelled_loops() as pids:
            if self._reader:
                record["entries"] = entries = self._reader.snapshot().for_record()
                record["competitors"] = self._reader.competitors(len(entries), pids)
        return record


def _redraw(plan: DrawPlan, draw: int) -> None:
    subprocess.run(["auditctl", "-D"], capture_output=True)
    if plan.churn_seed is not None:
        churn(f"{plan.churn_seed}-{draw}")
    subprocess.run(["auditctl", "-R", plan.rule_file], capture_output=True)


def draw_layouts(plan: DrawPlan) -> Iterator[dict[str, Any]]:
    record = _ModelledBoot().record if plan.modelled else partial(_json_of, RECORD_COMMAND)
    for draw in range(1, plan.draws + 1):
        if draw > 1:
            _redraw(plan, draw)
        yield {"draw": draw, "placing": None, "record": record()}
        if plan.place_command:
            start = time.monotonic()
            said = _json_of(plan.place_command)
            said["seconds"] = round(time.monotonic() - start, 3)  # with Python's start
            placing = {key: said[key] for key in Placing.__annotations__}
            yield {"draw": draw, "placing": placing, "record": record()}


if __name__ == "__main__":
    for layout in draw_layouts(DrawPlan(**json.load(sys.stdin))):
        print(json.dumps(layout), flush=True)
