"""Names, cgroups and descent of processes, from the kernel's reports of forks and from /proc."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace

from auditlens.analysis.profile.processes import Process
from auditlens.host import tasks
from auditlens.host.facts import read_text
from auditlens.top.scope import Scope

PROCESSES_KEPT = 16384
PID_LIMIT = 1 << 22
LOOK_UPS_AT_ONCE = 100  # the heaviest come first, and the gate expects no more files than this


@dataclass
class _Known:
    comm: str
    parent: int = 0
    cgroup: int | None = None  # an index into the paths, once it has been looked up


class Lineage:
    """A process may have ended by the time its samples or its events are read."""

    def __init__(self, scope: Scope) -> None:
        self._known: dict[int, _Known] = {}
        self._cgroups: dict[str, int] = {}
        self._within = tasks.cgroup_path(scope.cgroup).rstrip("/") + "/" if scope.cgroup else None
        self._paths: list[str | None] = [None]
        self._launcher = os.getpid() if scope.command else None
        self._family = bytearray(PID_LIMIT) if scope.command or scope.pids else None
        for pid in scope.pids:
            assert self._family
            self._family[tasks.process_of(pid)] = True

    def _remember(self, pid: int, known: _Known) -> _Known:
        self._known.pop(pid, None)
        self._known[pid] = known
        if len(self._known) > PROCESSES_KEPT:
            del self._known[next(iter(self._known))]
        return known

    def _look_up(self, pid: int, comm: str = "?") -> _Known:
        if pid in self._known:
            return self._known[pid]
        return self._remember(pid, _Known(read_text(f"/proc/{pid}/comm") or comm))

    def forked(self, pid: int, parent: int) -> None:
        self._remember(pid, _Known(self._look_up(parent).comm, parent))
        if self._family:
            self._family[pid] = parent == self._launcher or self._family[parent]

    def renamed(self, pid: int, comm: str) -> None:
        """As by execve, before which a process may have moved to another cgroup."""
        self._remember(pid, replace(self._known.get(pid, _Known(comm)), comm=comm, cgroup=None))

    def comm(self, pid: int) -> str:
        return self._look_up(pid).comm

    def _cgroup(self, pid: int) -> int:
        """One that has ended is taken to have stayed in its parent's."""
        known = self._look_up(pid)
        if known.cgroup is None:
            known.cgroup = 0
            # --cgroup names a cgroup of version 2, even where version 1 is mounted too.
            path = tasks.cgroup_of(pid, only_v2=self._within is not None)
            if path and not path.endswith(" (deleted)"):
                if path not in self._cgroups:
                    self._cgroups[path] = len(self._paths)
                    self._paths.append(path)
                known.cgroup = self._cgroups[path]
            elif known.parent:
                known.cgroup = self._cgroup(known.parent)
        return known.cgroup

    def cgroup_path(self, cgroup: int) -> str | None:
        return self._paths[cgroup]

    def in_scope(self, pid: int) -> bool:
        if self._family:
            return pid < PID_LIMIT and bool(self._family[pid])
        if self._within:
            path = self._paths[self._cgroup(pid)]
            return path is not None and f"{path}/".startswith(self._within)
        return True

    def process(self, pid: int, comm: str = "?") -> Process:
        """`comm` serves if nothing else names it."""
        return Process(pid, self._look_up(pid, comm).comm, self._cgroup(pid))


class V1Cgroups:
    """BPF tells only a process's v2 cgroup. /proc tells its v1 cgroup, while the process runs."""

    def __init__(self) -> None:
        self._found: dict[Process, str | None] = {}
        self._paths: list[str | None] = [None]

    def _look_up(self, process: Process) -> str | None:
        """Asking for the CPU time opens no file, so one that has ended costs no failed open."""
        if process.pid is None or tasks.cpu_time_ns(process.pid) is None:
            return None
        return tasks.cgroup_of(process.pid)

    def place(self, processes: list[Process]) -> list[Process]:
        """Each gets a number for its cgroup, which `path` knows until the next call."""
        found = {process: self._found[process] for process in processes if process in self._found}
        for process in [p for p in processes if p not in found][:LOOK_UPS_AT_ONCE]:
            found[process] = self._look_up(process)
        self._found, self._paths = found, list(dict.fromkeys([None, *found.values()]))
        numbers = {path: number for number, path in enumerate(self._paths)}
        return [process._replace(cgroup=numbers[found.get(process)]) for process in processes]

    def path(self, cgroup: int) -> str | None:
        return self._paths[cgroup]
