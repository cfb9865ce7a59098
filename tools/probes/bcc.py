"""Loading the programs through the distribution's BCC, for kernels that have no BTF."""

from __future__ import annotations

import atexit
import ctypes
import json
import os
import platform
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import auditlens.bpf
from auditlens.analysis import syscalls
from auditlens.analysis.errors import AuditlensError
from auditlens.probes.loaded import BpfError, Value, on_tracepoint

INSTALL = (
    "install BCC and this kernel's headers (Debian: python3-bpfcc and linux-headers-$(uname -r); "
    "Fedora: python3-bcc and kernel-devel)"
)
_PYTHONS = ("/usr/bin/python3", "/usr/libexec/platform-python")
# The package named bcc on PyPI is unrelated, and has no libbcc.
_HAS_BCC = (
    "import importlib.util as u, os;"
    "os.stat(u.find_spec('bcc').submodule_search_locations[0] + '/libbcc.py')"
)
_CONTEXT_WORDS = 512


@cache
def system_python() -> str | None:
    """The interpreter that has BCC."""
    for python in filter(os.path.exists, _PYTHONS):
        if not subprocess.run([python, "-I", "-c", _HAS_BCC], capture_output=True).returncode:
            return python
    return None


class _BccArray:
    def __init__(self, owner: BccProgram, name: str) -> None:
        self._ask, self._name = owner.ask, name

    def _read(self, index: int, kind: Any, per_cpu: bool) -> bytes:
        return bytes.fromhex(self._ask("get", self._name, index, ctypes.sizeof(kind), per_cpu))

    def get(self, index: int, value: Value) -> Value:
        ctypes.memmove(ctypes.byref(value), self._read(index, value, False), ctypes.sizeof(value))
        return value

    def per_cpu(self, index: int, kind: Any) -> Any:
        data = self._read(index, kind, True)
        return (kind * (len(data) // ctypes.sizeof(kind))).from_buffer_copy(data)

    def set(self, index: int, value: Any) -> None:
        self._ask("set", self._name, index, bytes(value).hex())


class BccProgram:
    """All of bpf/bcc.c. Compiling takes seconds, so a process does it once: see `compiled`."""

    def __init__(self, python: str) -> None:
        folder = auditlens.bpf.__path__[0]
        arch = "x86" if platform.machine() == "x86_64" else "arm64"
        flags = [f"-I{folder}", "-DWITH_BCC", f"-D__TARGET_ARCH_{arch}", "-w"]
        helper = Path(__file__).with_name("bcc_helper.py")
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._helper = subprocess.Popen(
            [python, "-I", helper, f"{folder}/bcc.c", *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,  # Ctrl-C must leave it to report
        )
        atexit.register(self._stop)
        self._knows_contexts = self._find_context_members()

    def _stop(self) -> None:
        self._helper.kill()
        self._helper.communicate()

    def ask(self, *request: object) -> Any:
        assert self._helper.stdin and self._helper.stdout
        with suppress(BrokenPipeError):
            self._helper.stdin.write(json.dumps(request).encode() + b"\n")
            self._helper.stdin.flush()
        if not (line := self._helper.stdout.readline()):
            self._log.seek(0)
            raise AuditlensError(
                "BCC could not compile the program", INSTALL, self._log.read().splitlines()[:12]
            )
        if "error" in (answer := json.loads(line)):
            raise BpfError(f"BCC: {answer['error']}", "run `auditlens doctor`")
        return answer["result"]

    def _find_context_members(self) -> bool:
        """The tracepoint fires in prctl, so the context then holds that number and our ABI."""
        copy = (ctypes.c_uint32 * (1 + _CONTEXT_WORDS))(threading.get_native_id())
        self.map("context_copy").set(0, copy)
        with on_tracepoint(self, "read_context") as fire:
            fire()
        words = self.map("context_copy").get(0, copy)[1:]
        machine = platform.machine()
        wanted = (syscalls.numbers(machine)["prctl"], syscalls.ABI_CODES[machine])
        if not all(value in words for value in wanted):
            return False
        offsets = (4 * words.index(value) for value in wanted)
        self.map("context_offsets").set(0, (ctypes.c_uint32 * 2)(*offsets))
        return True

    def ready_for_timing(self) -> None:
        """Forget what an earlier user in this process timed."""
        if not (self._knows_contexts or self._find_context_members()):
            raise BpfError("the syscall's number was not found in audit_context")
        for name in ("rows", "losses"):
            self.ask("clear", name)

    def map(self, name: str) -> _BccArray:
        return _BccArray(self, name)

    def run(self, program: str) -> None:
        raise BpfError("BCC cannot run a program on demand")

    @contextmanager
    def attached(
        self, program: str, function: str = "", *, returns: bool = False
    ) -> Iterator[None]:
        if function:
            kind, place = "kretprobe" if returns else "kprobe", function
        else:
            kind = "raw_tracepoint"
            place = "sched_process_fork" if program == "follow_fork" else "task_rename"
        self.ask("attach", kind, place, program)
        try:
            yield
        finally:
            self.ask("detach", kind, place)

    def skipped_runs(self, program: str) -> int:
        """Only fentry programs have this count."""
        return 0

    def close(self) -> None:
        """It stays loaded for the next user, with nothing attached."""


@cache
def compiled() -> BccProgram:
    if not (python := system_python()):
        raise AuditlensError("BCC is not installed in the system's Python", INSTALL)
    return BccProgram(python)
