"""Processes and cgroups, from /proc and the cgroup file system."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from auditlens.analysis.cgroups import telling_path, unified_path, uses_v1
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.terms import DaemonState
from auditlens.host.facts import read_text
from auditlens.host.identity import is_own

BACKLOG_WAITS = ("audit_log_start", "audit_receive")  # the functions that sleep on a full backlog
KERNEL_THREADS_PARENT = "2"
LONG_SLEEP_SECONDS = 0.3
INITIAL_CGROUP_NAMESPACE = 0xEFFFFFFB  # its fixed inode number
CPUCLOCK_SCHED = 2  # the kind of CPU clock that counts nanoseconds, not ticks


def _status(task: str, name: str) -> str | None:
    found = re.search(rf"^{name}:\s*(\w+)", read_text(f"{task}/status") or "", re.MULTILINE)
    return found[1] if found else None


def alive(pid: int) -> bool:
    return os.path.exists(f"/proc/{pid}")


def process_of(thread: int) -> int:
    if not (pid := _status(f"/proc/{thread}", "Tgid")):
        raise AuditlensError(f"there is no process {thread}")
    return int(pid)


def daemon_state(pid: int) -> DaemonState:
    state = task_state(f"/proc/{pid}") if pid else ""
    if state in ("", "Z"):
        return "absent"
    return "stopped" if state in ("T", "t") else "running"


def cpu_time_ns(pid: int) -> int | None:
    """Of all the threads of a process together, or None if it has ended."""
    clock = (~pid << 3) | CPUCLOCK_SCHED  # as clock_getcpuclockid(3) builds it, which Python lacks
    try:
        return time.clock_gettime_ns(clock)
    except OSError:
        return None


def task_state(task: str) -> str:
    """The letter that `ps` shows for the task with this folder in /proc; empty if it has ended."""
    return (read_text(f"{task}/stat") or "").rpartition(") ")[2][:1]


def waits_in(task: str) -> str:
    """The kernel function in which a task sleeps. Before Linux 5.16 only its stack may tell."""
    if (function := read_text(f"{task}/wchan")) not in (None, "", "0"):
        return str(function).partition(".")[0]
    found = re.search(r"\] (\w+)", read_text(f"{task}/stack") or "")
    return found[1] if found else ""


def newest_processes() -> list[int]:
    return sorted((int(name) for name in os.listdir("/proc") if name.isdecimal()), reverse=True)


def threads_of(pid: int) -> list[str]:
    """Their folders in /proc, the main thread's first."""
    try:
        return [f"/proc/{pid}/task/{tid}" for tid in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def name_of(pid: int) -> str:
    return f"{read_text(f'/proc/{pid}/comm')} ({pid})"


class Sleepers(NamedTuple):
    """Tasks, each as `name (pid)`."""

    on_backlog: list[str]
    hidden: list[str]  # in a long sleep, at a place that /proc does not show to this process


def _times_slept(task: str) -> str | None:
    return _status(task, "voluntary_ctxt_switches")


def _in_one_long_sleep(candidates: list[str]) -> list[str]:
    """Those of the tasks that do not wake for a while, which leaves out most waits for a disk."""
    if not candidates:
        return []
    before = {task: _times_slept(task) for task in candidates}
    time.sleep(LONG_SLEEP_SECONDS)
    return [t for t in candidates if task_state(t) == "D" and _times_slept(t) == before[t]]


def find_sleepers(most_tasks: int | None, with_hidden: bool) -> Sleepers:
    """Those too that fell asleep before any probe was attached. The newest are looked at first.

    Without CAP_SYS_PTRACE, /proc shows that most tasks sleep, but not where.
    """
    on_backlog, hidden = [], {}
    tasks = ((pid, task) for pid in newest_processes() for task in threads_of(pid))
    for pid, task in islice(tasks, most_tasks):
        if task_state(task) != "D" or is_own(comm := read_text(f"{task}/comm") or ""):
            continue
        place = waits_in(task)
        if place in BACKLOG_WAITS:
            on_backlog.append(f"{comm} ({pid})")
        elif with_hidden and not place and _status(task, "PPid") != KERNEL_THREADS_PARENT:
            hidden[task] = f"{comm} ({pid})"
    return Sleepers(on_backlog, [hidden[task] for task in _in_one_long_sleep(list(hidden))])


@cache
def _has_own_cgroup_namespace() -> bool:
    """A pod usually has one, and then sees the paths of other cgroups relative to its own."""
    try:
        return os.stat("/proc/self/ns/cgroup").st_ino != INITIAL_CGROUP_NAMESPACE
    except OSError:
        return False


def has_cgroup_v1() -> bool:
    """Is that what confines processes here? Version 2 may be mounted beside it."""
    return uses_v1(read_text("/proc/self/cgroup") or "")


def cgroup_of(pid: int, only_v2: bool = False) -> str | None:
    """Its path as the host sees it, under cgroup v1 or v2. None if the process has ended."""
    listing = read_text(f"/proc/{pid}/cgroup") or ""
    if not (found := unified_path(listing) if only_v2 else telling_path(listing)):
        return None
    if not _has_own_cgroup_namespace():
        return found[1]
    from auditlens.host import node  # only a pod needs it, and a rule may log each import

    return node.cgroup_path(*found)


def _cgroup_root() -> str | None:
    """Where the whole tree of cgroup v2 is. A pod's own mount shows only the pod's part."""
    root = ""
    if _has_own_cgroup_namespace():
        from auditlens.host import node

        root = node.root()
    mounts = read_text("/proc/1/mounts" if root else "/proc/mounts") or ""
    found = re.search(r"^\S+ (\S+) cgroup2 ", mounts, re.MULTILINE)
    return root + found[1] if found else None


def cgroup_folder(name: str) -> str:
    """From a path in the file system, or as /proc/PID/cgroup shows it."""
    root = _cgroup_root()
    if not root:
        raise AuditlensError("--cgroup needs cgroup v2, which is not mounted", "use --pid")
    mount = root.removeprefix("/proc/1/root")
    folder = f"{root}/{Path(name).relative_to(mount) if Path(name).is_relative_to(mount) else name}"
    if not os.path.isdir(folder):
        raise AuditlensError(f"there is no cgroup {name} under {root}")
    return folder


def cgroup_path(name: str) -> str:
    """As /proc/PID/cgroup shows it."""
    inside = os.path.relpath(cgroup_folder(name), _cgroup_root())
    return os.path.normpath(f"/{inside}")


class CgroupNames:
    """Paths by id, which is the folder's inode number. None for a cgroup that has gone."""

    def __init__(self) -> None:
        self._paths: dict[int, str] = {}
        self._asked: set[int] = set()

    def __call__(self, cgroup: int) -> str | None:
        if cgroup not in self._paths and cgroup not in self._asked and (root := _cgroup_root()):
            for folder, _, _ in os.walk(root):
                with suppress(OSError):
                    name = os.fsencode(folder[len(root) :] or "/").decode(errors="backslashreplace")
                    self._paths[os.stat(folder).st_ino] = name
            self._asked.add(cgroup)
        return self._paths.get(cgroup)
