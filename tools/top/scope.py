"""Which processes a profile covers."""

from __future__ import annotations

import os
from collections import defaultdict
from contextlib import ExitStack
from ctypes import c_uint32, c_uint64
from dataclasses import dataclass
from typing import TYPE_CHECKING

from auditlens.analysis.errors import AuditlensError
from auditlens.host import tasks

if TYPE_CHECKING:
    from auditlens.probes.libbpf import BpfObject

HOST, FAMILY, CGROUP = range(3)  # as in bpf/top/tally.h


@dataclass(frozen=True)
class Scope:
    pids: tuple[int, ...] = ()  # these, and what they start from now on
    cgroup: str | None = None  # and the cgroups under it
    command: bool = False  # what this process starts

    def __post_init__(self) -> None:
        given = [option for option in (self.pids, self.cgroup, self.command) if option]
        if len(given) > 1:
            raise AuditlensError("give only one of --pid, --cgroup and COMMAND")

    def __str__(self) -> str:
        if self.pids:
            return f"process {', '.join(map(str, self.pids))}"
        if self.cgroup:
            return f"cgroup {self.cgroup}"
        return "the command" if self.command else "this host"

    def apply(self, bpf: BpfObject, links: ExitStack) -> int:
        if self.cgroup:
            fd = os.open(tasks.cgroup_folder(self.cgroup), os.O_RDONLY)
            links.callback(os.close, fd)
            bpf.map("cgroup").set(0, c_uint32(fd))
            return CGROUP
        if not self.pids and not self.command:
            return HOST
        words: dict[int, int] = defaultdict(int)
        for pid in map(tasks.process_of, self.pids):
            words[pid // 64] |= 1 << pid % 64
        for index, word in words.items():
            bpf.map("family").set(index, c_uint64(word))
        bpf.map("launcher").set(0, c_uint32(os.getpid() if self.command else -1))
        links.enter_context(bpf.attached("follow_fork"))
        return FAMILY
