"""Running the prebuilt benchmark programs."""

from __future__ import annotations

import json
import os
import platform
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from auditlens.analysis.errors import AuditlensError


def binary(name: str) -> str:
    path = Path(__file__).parent / "bin" / platform.machine() / name
    if not path.exists():
        raise AuditlensError(
            f"this copy of auditlens has no {name} program for {platform.machine()}",
            "install auditlens from source on this machine",
        )
    return str(path)


def run_json(command: Sequence[str], cpu: int | None = None, stdin: bytes = b"") -> dict[str, Any]:
    """Run a program in a fresh process, pinned to `cpu` if given, and read the JSON it prints."""
    pin = None if cpu is None else lambda: os.sched_setaffinity(0, {cpu})
    environment = {**os.environ, "LC_ALL": "C"}
    try:
        done = subprocess.run(
            command, input=stdin, capture_output=True, preexec_fn=pin, env=environment
        )
    except subprocess.SubprocessError as error:
        raise AuditlensError(f"cannot run on CPU {cpu}", "choose a CPU that is online") from error
    if done.returncode or not done.stdout:
        raise AuditlensError(
            f"the benchmark failed with status {done.returncode}",
            details=done.stderr.decode(errors="replace").splitlines()[-12:],
        )
    return dict(json.loads(done.stdout))
