"""What each way of sampling syscalls gives the loop that keeps it within its budget."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Protocol

from auditlens.analysis.impact.sample import Sort

ROUNDS, CALLS = 3, 100
LEAST_RUN_S = 30e-9  # noise can hide the difference


class Tap(Protocol):
    """It numbers the sorts of calls as it likes."""

    run_s: float  # what it adds to a syscall while it is attached
    calls_without_context: int

    def attached(self) -> AbstractContextManager[None]: ...

    def runs(self) -> list[int]:
        """Its cost so far on each CPU, in units of `run_s`."""

    def new_counts(self) -> Mapping[int, int]:
        """The calls of each sort since this was last asked."""

    def sorts(self) -> Mapping[int, Sort]:
        """With their samples. Call it once, at the end."""


def _call_s() -> float:
    rounds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        for _ in range(CALLS):
            os.getppid()
        rounds.append((time.perf_counter() - start) / CALLS)
    return min(rounds)


def cost_of_a_run(attached: Callable[[], AbstractContextManager[None]]) -> float:
    """What a probe adds to each syscall, by timing this process's own."""
    bare = _call_s()
    with attached():
        return max(_call_s() - bare, LEAST_RUN_S)
