"""Reading the addresses of the exit list's entries with BPF programs."""

from __future__ import annotations

from functools import cached_property

from auditlens.analysis.schema import Collector
from auditlens.probes.backends import Backend
from auditlens.probes.checked import CheckedLists, Heads
from auditlens.probes.heads import find_heads
from auditlens.probes.lists import KernelLists


class ListReader(KernelLists, CheckedLists):
    def __init__(self, backend: Backend | None = None) -> None:
        self.backend = backend or Backend()
        super().__init__(self.backend)

    def __enter__(self) -> ListReader:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def heads(self) -> Heads:
        return find_heads(self, self.backend)

    @property
    def collector(self) -> Collector:
        return {
            "backend": self.backend.name,
            "types": self.backend.types,
            "head": self.heads.source,
            "trigger": "on demand" if self.on_demand else "tracepoint",
        }
