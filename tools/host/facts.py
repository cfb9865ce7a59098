"""What a record says about the machine."""

from __future__ import annotations

import os
import platform
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.geometry import Geometry
from auditlens.analysis.schema import Cache, Cpu, Kernel, MachineInfo, Slab
from auditlens.analysis.terms import Clock
from auditlens.native import binary, run_program

CPU_DIR = Path("/sys/devices/system/cpu")
SLAB_ARGUMENT = re.compile(r"sl[au]b_|init_on_(alloc|free)|kasan|kfence")
SLAB_CONFIG = re.compile(r"^CONFIG_(SL[AUO]B\w*|\w*KMALLOC\w*|KASAN)=y$", re.MULTILINE)


def read_text(path: str | Path) -> str | None:
    """A small system file, or None where this kernel has none."""
    try:
        with open(path, "rb", buffering=0) as stream:  # a buffer would cost three more syscalls
            return stream.read().decode(errors="replace").strip()
    except OSError:
        return None


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def online_cpus() -> str | None:
    return read_text(CPU_DIR / "online")


def online_cpu_numbers() -> list[int]:
    """From a list such as 0-3,8."""
    if not (listed := online_cpus()):
        return sorted(os.sched_getaffinity(0))
    spans = [[int(end) for end in span.split("-")] for span in listed.split(",")]
    return [number for span in spans for number in range(span[0], span[-1] + 1)]


def booted_with_audit() -> bool:
    settings = [word for word in _arguments() if word.startswith("audit=")]
    return bool(settings) and settings[-1].lower() not in ("audit=0", "audit=off")


def _arguments() -> list[str]:
    return (read_text("/proc/cmdline") or "").split()


def kernel() -> Kernel:
    system = os.uname()
    return {
        "release": system.release,
        "version": system.version,
        "arch": system.machine,
        "cmdline": " ".join(_arguments()),
    }


def cpu() -> Cpu:
    first = (read_text("/proc/cpuinfo") or "").split("\n\n")[0]
    info = dict(re.findall(r"^(.+?)\s*: (.*)$", first, re.MULTILINE))
    arm = f"implementer {info.get('CPU implementer')} part {info.get('CPU part')}"
    huge_pages = re.search(
        r"\[(\w+)", read_text("/sys/kernel/mm/transparent_hugepage/enabled") or ""
    )
    return {
        "model": info.get("model name", arm),
        "count": os.sysconf("SC_NPROCESSORS_ONLN"),
        "page_size": os.sysconf("SC_PAGESIZE"),
        "pcid": "pcid" in info["flags"].split() if "flags" in info else None,
        "huge_pages": huge_pages[1] if huge_pages else None,
    }


def _l1d_shape(core: int) -> tuple[int, ...] | None:
    """Its sets, ways and line size."""
    for index in range(4):
        folder = CPU_DIR / f"cpu{core}/cache/index{index}"
        if (read_text(folder / "level"), read_text(folder / "type")) == ("1", "Data"):
            names = ("number_of_sets", "ways_of_associativity", "coherency_line_size")
            shape = tuple(int(read_text(folder / name) or 0) for name in names)
            return shape if all(shape) else None
    return None


def l1d_caches() -> list[Cache]:
    """One geometry per type of core, in order of the first CPU that has it."""
    cpus: dict[tuple[int, ...], list[int]] = {}
    for core in online_cpu_numbers():
        if shape := _l1d_shape(core):
            cpus.setdefault(shape, []).append(core)
    return [
        {"sets": sets, "ways": ways, "line": line, "cpus": members}
        for (sets, ways, line), members in cpus.items()
    ]


def l1d_geometry(core: int | None = None) -> Geometry | None:
    """That of the given CPU, or of the first."""
    if shape := _l1d_shape(online_cpu_numbers()[0] if core is None else core):
        sets, ways, line = shape
        return Geometry(sets, ways, line, os.sysconf("SC_PAGESIZE"))
    return None


def clears_cpu_buffers() -> bool:
    """Does a mitigation do so at the end of every syscall?"""
    flaws = ("mds", "mmio_stale_data", "reg_file_data_sampling", "tsa")
    return any("Clear" in (read_text(CPU_DIR / "vulnerabilities" / flaw) or "") for flaw in flaws)


def mitigations() -> dict[str, str]:
    return {path.name: read_text(path) or "" for path in sorted(CPU_DIR.glob("vulnerabilities/*"))}


def slab() -> Slab:
    config = read_text(f"/boot/config-{platform.release()}")
    stride = read_text("/sys/kernel/slab/kmalloc-512/slab_size")
    return {
        "arguments": [word for word in _arguments() if SLAB_ARGUMENT.match(word)],
        "config": SLAB_CONFIG.findall(config) if config else None,
        "kmalloc_512_stride": int(stride) if stride else None,
    }


def _hypervisor(may_launch: bool) -> str | None:
    """Its signature takes a program to read. The CPU's flags tell only that there is one."""
    if may_launch:
        with suppress(AuditlensError):
            signature = run_program([binary("loop"), "hypervisor"]).stdout
            return signature.decode(errors="replace").strip() or None
    with open("/proc/cpuinfo", "rb", buffering=0) as stream:
        return "unknown" if b" hypervisor" in stream.read(4096) else None


@cache
def machine(may_launch: bool = True) -> MachineInfo:
    """Whether times here are hardware times. Only the lab knows of its instruction clock."""
    hypervisor = _hypervisor(may_launch)
    clock: Clock = "wall"
    if "auditlens.clock=instructions" in (arguments := _arguments()):
        clock = "instructions"
    elif "auditlens.clock=emulated" in arguments or hypervisor == "TCGTCGTCGTCG":
        clock = "emulated"
    return {"emulated": clock != "wall", "clock": clock, "hypervisor": hypervisor}
