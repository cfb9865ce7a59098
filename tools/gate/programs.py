"""What the other programs that auditlens runs do, as audit rules see it. See `work`."""

from __future__ import annotations

import os
import platform
import shutil
import tempfile

from auditlens.analysis.gate.footprint import Calls, Work
from auditlens.bench.workloads import SOURCE_FILES
from auditlens.gate.work import KERNEL_BTF_PAGES, launching, loop, plain_calls

LIBRARIES = 100  # and other files, that perf or bpftrace opens


def _as_libc_makes_it(call: str) -> str:
    """Only x86-64 has the forms that take no folder."""
    return call if platform.machine() == "x86_64" else f"{call}at"


def counted_loop(times: int = 1) -> Work:
    """The loop under `perf stat`, where there is one."""
    if not (perf := shutil.which("perf")):
        return loop(times)
    output = f"{tempfile.gettempdir()}/counts"
    writing = Calls("openat", 2 * times, output, "rw")
    removing = Calls(_as_libc_makes_it("unlink"), times, output, "w")
    counters = plain_calls(perf, times, perf_event_open=6, sched_setaffinity=1, kill=1)
    return loop(times) + launching(perf, times, LIBRARIES) + Work((writing, removing)) + counters


def scratch_tree() -> Work:
    """Making and removing the files that `bench` opens."""
    place, files = f"{tempfile.gettempdir()}/auditlens-bench/file", SOURCE_FILES + 32
    changes = (_as_libc_makes_it("mkdir"), "openat", "utimensat", "unlinkat")
    made = Work(tuple(Calls(name, files, place, "wa") for name in changes))
    return made + plain_calls(None, files, newfstatat=2, close=1)


def ausearch() -> Work:
    """Asking for its version."""
    return launching("/usr/sbin/ausearch", libraries=20)


def bpftrace(probes: int) -> Work:
    """Asking for its version, and then running a script."""
    program = shutil.which("bpftrace") or "/usr/bin/bpftrace"
    events = (1 + probes) * os.sysconf("SC_NPROCESSORS_ONLN")
    calls = plain_calls(
        program, bpf=60 + 10 * probes, read=KERNEL_BTF_PAGES, futex=500, perf_event_open=events
    )
    return Work(programs=8 + probes) + launching(program, 2, LIBRARIES) + calls
