"""What a record says about the machine."""

from __future__ import annotations

import os
import platform
import re
import subprocess
from functools import cache
from pathlib import Path

from auditlens.analysis.schema import Cache, Cpu, Kernel, MachineInfo, Slab
from auditlens.analysis.skew import Geometry
from auditlens.bench.native import binary

CPU_DIR = Path("/sys/devices/system/cpu")
SLAB_ARGUMENT = re.compile(r"sl[au]b_|init_on_(alloc|free)|kasan|kfence")
SLAB_CONFIG = re.compile(r"^CONFIG_(SL[AUO]B\w*|\w*KMALLOC\w*|KASAN)=y$", re.MULTILINE)


def read_text(path: str | Path) -> str | None:
    """A small system file, or None where this kernel has none."""
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return None


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def online_cpus() -> str | None:
    return read_text(CPU_DIR / "online")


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


def l1d_caches() -> list[Cache]:
    """One geometry per type of core, in order of the first CPU that has it."""
    cpus: dict[tuple[int, ...], list[int]] = {}
    for folder in CPU_DIR.glob("cpu[0-9]*/cache/index[0-9]"):
        if (read_text(folder / "level"), read_text(folder / "type")) == ("1", "Data"):
            names = ("number_of_sets", "ways_of_associativity", "coherency_line_size")
            shape = tuple(int(read_text(folder / name) or 0) for name in names)
            if all(shape):
                cpus.setdefault(shape, []).append(int(folder.parents[1].name[3:]))
    return [
        {"sets": sets, "ways": ways, "line": line, "cpus": sorted(members)}
        for (sets, ways, line), members in sorted(cpus.items(), key=lambda item: min(item[1]))
    ]


def l1d_geometry(core: int | None = None) -> Geometry | None:
    for found in l1d_caches():
        if core is None or core in found["cpus"]:
            return Geometry(found["sets"], found["ways"], found["line"], os.sysconf("SC_PAGESIZE"))
    return None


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


@cache
def machine() -> MachineInfo:
    """Whether times here are hardware times. Only the lab knows of its instruction clock."""
    signature = subprocess.run([binary("loop"), "hypervisor"], capture_output=True).stdout
    hypervisor = signature.decode(errors="replace").strip() or None
    clock = "emulated" if hypervisor == "TCGTCGTCGTCG" else "wall"
    for mark in ("emulated", "instructions"):
        if f"auditlens.clock={mark}" in _arguments():
            clock = mark
    return {"emulated": clock != "wall", "clock": clock, "hypervisor": hypervisor}
