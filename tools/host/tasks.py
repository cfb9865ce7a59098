"""Processes and cgroups, from /proc and the cgroup file system."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from glob import iglob
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.host.facts import read_text


def _status(pid: int, name: str) -> str | None:
    found = re.search(rf"^{name}:\s*(\w+)", read_text(f"/proc/{pid}/status") or "", re.MULTILINE)
    return found[1] if found else None


def alive(pid: int) -> bool:
    return os.path.exists(f"/proc/{pid}")


def process_of(thread: int) -> int:
    if not (pid := _status(thread, "Tgid")):
        raise AuditlensError(f"there is no process {thread}")
    return int(pid)


def daemon_state(pid: int) -> str:
    state = _status(pid, "State")
    return "absent" if state is None else "stopped" if state in "Tt" else "running"


def _sleeps_on_backlog(task: Path) -> bool:
    """Before Linux 5.16 wchan is often empty, and only the stack tells."""
    state = (read_text(task / "stat") or "").rpartition(") ")[2][:1]
    traces = (read_text(task / name) or "" for name in ("wchan", "stack"))
    return state == "D" and any("audit_log_start" in trace for trace in traces)


def asleep_on_backlog() -> list[str]:
    """Those too that fell asleep before any probe was attached."""
    return [
        f"{read_text(task / 'comm')} ({task.parts[2]})"
        for task in map(Path, iglob("/proc/[0-9]*/task/*"))
        if _sleeps_on_backlog(task)
    ]


def _cgroup_root() -> str | None:
    found = re.search(r"^\S+ (\S+) cgroup2 ", read_text("/proc/mounts") or "", re.MULTILINE)
    return found[1] if found else None


def cgroup_folder(name: str) -> str:
    """From a path in the file system, or as /proc/PID/cgroup shows it."""
    root = _cgroup_root()
    if not root:
        raise AuditlensError("--cgroup needs cgroup v2, which is not mounted", "use --pid")
    folder = name if Path(name).is_relative_to(root) else f"{root}/{name}"
    if not os.path.isdir(folder):
        raise AuditlensError(f"there is no cgroup {name} under {root}")
    return folder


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
