"""Running the small native programs that the build leaves in bench/bin."""

from __future__ import annotations

import json
import os
import platform
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from auditlens.analysis.errors import AuditlensError
from auditlens.bundled import is_single_file, on_disk


def binary(name: str) -> str:
    path = on_disk(Path(__file__).parent / "bench/bin" / platform.machine() / name)
    if not path.exists():
        raise AuditlensError(
            f"this copy of auditlens has no {name} program for {platform.machine()}",
            "install auditlens from source on this machine",
        )
    return str(path)


def why_not_executable(program: str, complaint: str) -> AuditlensError:
    if is_single_file():
        return AuditlensError(
            f"cannot run {os.path.basename(os.path.realpath(program))}: {complaint}",
            "a policy such as vm.memfd_noexec forbids code in memory; install the .deb or the .rpm",
        )
    if os.statvfs(program).f_flag & os.ST_NOEXEC:
        return AuditlensError(
            f"cannot run {program}: its file system is mounted noexec",
            "install auditlens elsewhere, such as under /opt; for auditlens.pyz, set SHIV_ROOT",
        )
    return AuditlensError(
        f"cannot run {program}: {complaint}",
        "check its mode, and whether a policy such as fapolicyd or SELinux forbids it",
    )


def run_program(
    command: Sequence[str], cpu: int | None = None, stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    """Run a program in a fresh process, pinned to `cpu` if given, and keep its output."""
    pin = None if cpu is None else lambda: os.sched_setaffinity(0, {cpu})
    # With AUDITLENS_OWN the loop takes a name by which `top` knows not to blame it.
    environment = {**os.environ, "LC_ALL": "C", "AUDITLENS_OWN": "1"}
    try:
        return subprocess.run(
            command, input=stdin, capture_output=True, preexec_fn=pin, env=environment
        )
    except subprocess.SubprocessError as error:
        raise AuditlensError(f"cannot run on CPU {cpu}", "choose a CPU that is online") from error
    except PermissionError as error:
        raise why_not_executable(command[0], str(error.strerror)) from error


def run_json(command: Sequence[str], cpu: int | None = None, stdin: bytes = b"") -> dict[str, Any]:
    """Run a program, and read the JSON that it prints."""
    done = run_program(command, cpu, stdin)
    if done.returncode or not done.stdout:
        raise AuditlensError(
            f"the benchmark failed with status {done.returncode}",
            details=done.stderr.decode(errors="replace").splitlines()[-12:],
        )
    return dict(json.loads(done.stdout))
