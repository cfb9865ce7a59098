"""Choosing who loads the programs, and where the kernel's types come from."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.terms import BackendChoice, BackendName
from auditlens.probes.libbpf import BpfObject
from auditlens.probes.loaded import BpfError, Loaded

KERNEL_BTF = "/sys/kernel/btf/vmlinux"
_MAGIC = (b"\x9f\xeb", b"\x7fELF")


@dataclass(frozen=True)
class Backend:
    name: BackendName = "libbpf"
    btf: str | None = None  # a file in place of the kernel's own

    @property
    def types(self) -> str:
        if self.name == "bcc":
            return "headers"
        return "BTF file" if self.btf else "kernel BTF"

    def load(
        self,
        name: str,
        programs: Iterable[str],
        targets: Mapping[str, str] | None = None,
        sizes: Mapping[str, int] | None = None,
    ) -> Loaded:
        """`targets` names the function of each fentry program. Only libbpf takes map `sizes`."""
        if self.name == "libbpf":
            return BpfObject(name, programs, targets, self.btf, sizes)
        from auditlens.probes import bcc

        if targets:
            raise BpfError("the BCC back end uses kprobes only")
        if name == "latency":
            bcc.compiled().ready_for_timing()
        return bcc.compiled()


def choose_backend(name: BackendChoice = "auto", btf: str | None = None) -> Backend:
    if btf:
        if name == "bcc":
            raise AuditlensError("BCC reads the kernel's headers, not BTF", "drop --btf")
        with open(btf, "rb") as stream:
            if not stream.read(4).startswith(_MAGIC):
                raise AuditlensError(f"{btf} is neither BTF nor a vmlinux", "unpack it first")
        return Backend("libbpf", btf)
    if name != "bcc" and os.path.exists(KERNEL_BTF):
        return Backend()
    from auditlens.probes import bcc  # few hosts need it, and each import can be logged

    if name == "bcc" or (name == "auto" and bcc.system_python()):
        return Backend("bcc")
    raise AuditlensError(
        f"this kernel has no BTF ({KERNEL_BTF} is missing)",
        "give its BTF with --btf FILE"
        + (f", or {bcc.INSTALL}" if name == "auto" else "")
        + "; `top` and `record --no-bpf` do without it",
    )
