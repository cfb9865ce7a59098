"""What each way of sampling syscalls gives the loop that keeps it within its budget."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Protocol

from auditlens.analysis.impact.sample import Sort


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
