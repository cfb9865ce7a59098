"""The loop's workloads, and what each looks like to an audit rule."""

from __future__ import annotations

import platform
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from auditlens.analysis.rules.model import PERMISSIONS

SOURCE_FILES = 512  # as in loop.c


@dataclass(frozen=True)
class Workload:
    summary: str
    # Each syscall that it makes, with the permission that it needs on a file in the scratch tree.
    # None marks a call that names no file.
    calls: Mapping[str, int | None] = field(default_factory=dict)

    @property
    def needs_files(self) -> bool:
        return any(permission is not None for permission in self.calls.values())


WORKLOADS = {
    "getpid": Workload("the cheapest syscall", {"getpid": None}),
    "getcpu": Workload("getcpu as a syscall", {"getcpu": None}),
    "getcpu-vdso": Workload("the control: it never enters the kernel"),
    "read": Workload("one byte of /dev/zero", {"read": None}),
    "open-close": Workload("a pair of syscalls", {"openat": PERMISSIONS["r"], "close": None}),
    "stat": Workload("a tree of files, as a no-op make", {"newfstatat": PERMISSIONS["r"]}),
}


def unavailable(name: str) -> str | None:
    if name == "getcpu-vdso" and platform.machine() != "x86_64":
        return "this architecture's vDSO has no getcpu"
    return None


def fill_tree(root: Path) -> None:
    """The files that the workloads open and stat."""
    for number in range(SOURCE_FILES):
        folder = root / "src" / str(number % 16)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.c").touch()


@contextmanager
def scratch_tree() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="auditlens-bench-") as name:
        fill_tree(Path(name))
        yield Path(name).resolve()
