"""The folder of downloaded kernels and built images, shared by every checkout."""

from __future__ import annotations

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from auditlens.analysis.errors import AuditlensError


def cache_dir() -> Path:
    if chosen := os.environ.get("AUDITLENS_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "auditlens"


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """The folder `name`, which `build` fills the first time. Safe across processes."""
    folder = cache_dir() / name
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            print(f"preparing {name}, once, in {folder.parent}", file=sys.stderr)
            draft = Path(f"{folder}.draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            build(draft)
            draft.rename(folder)
    return folder


def require(program: str, package: str) -> str:
    if path := shutil.which(program):
        return path
    raise AuditlensError(f"the lab needs {program}", f"install the {package} package")


def run_tool(command: Sequence[str | Path], cwd: Path | None = None, stdin: bytes = b"") -> bytes:
    """The output of a host program that must succeed."""
    done = subprocess.run(command, cwd=cwd, input=stdin, capture_output=True)
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip()[-1500:]
        raise AuditlensError(f"{command[0]} failed: {complaint}")
    return done.stdout
