"""What to boot, and the QEMU command line that boots it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.lab.cache import require
from auditlens.lab.image import base_image
from auditlens.lab.kernels import kernel_image


@dataclass(frozen=True)
class Machine:
    kernel: str = "6.12"
    userland: str = "bookworm"
    arch: str = "x86_64"
    cpus: int = 1
    kvm: bool = False
    icount: bool = False  # one guest nanosecond is one instruction
    append: str = ""  # more kernel arguments
    packages: tuple[str, ...] = ()  # more Debian packages
    files: Mapping[str, Path] = field(default_factory=dict)  # name under /work -> host path

    def __post_init__(self) -> None:
        if self.icount and self.kvm:
            raise AuditlensError("the instruction clock needs emulation", "drop --kvm or --icount")
        if self.icount and self.cpus > 1:
            raise AuditlensError(
                "the instruction clock would count every CPU's instructions together",
                "use --cpus 1 with --icount",
            )
        if self.kvm and not os.access("/dev/kvm", os.R_OK | os.W_OK):
            raise AuditlensError("/dev/kvm cannot be opened", "join the kvm group, or drop --kvm")

    @property
    def clock(self) -> str:
        return "wall" if self.kvm else "instructions" if self.icount else "emulated"

    def images(self) -> tuple[Path, Path]:
        """The kernel and the userland, fetched if they are not in the cache yet."""
        self._qemu()
        return (
            kernel_image(self.kernel, self.arch),
            base_image(self.userland, self.arch, self.packages),
        )

    def _qemu(self) -> str:
        return require(f"qemu-system-{self.arch}", "qemu-system-x86")

    def command(
        self, kernel: Path, initramfs: Path, console: Path, channel_fd: int, monitor_fd: int
    ) -> list[str]:
        arguments = [
            "console=ttyS0 AUDITLENS_CHANNEL=/dev/ttyS1 loglevel=4 panic=-1",
            f"cryptomgr.notests no_timer_check tsc=reliable auditlens.clock={self.clock}",
            "norandmaps",  # or the emulator translates every program afresh each time it runs
            # A later audit=0 does not undo audit=1: tasks would still get contexts.
            "" if any(word.startswith("audit=") for word in self.append.split()) else "audit=1",
            self.append,
        ]
        memory_mb = 768 + 3 * (initramfs.stat().st_size >> 20)
        options = [
            # With a thread for each CPU, QEMU 7.2 can hang a kernel that patches in a probe.
            ("-accel", "kvm" if self.kvm else "tcg,thread=single"),
            # Of the emulated models, this one reports a usual L1d: 64 sets of 8 ways.
            ("-cpu", "host" if self.kvm else "Skylake-Server,check=off"),
            ("-smp", str(self.cpus)),
            ("-m", str(memory_mb)),
            ("-nic", "none"),
            ("-display", "none"),
            ("-kernel", str(kernel)),
            ("-initrd", str(initramfs)),
            ("-append", " ".join(filter(None, arguments))),
            ("-serial", f"file:{console}"),
            ("-chardev", f"socket,id=channel,fd={channel_fd}"),
            ("-serial", "chardev:channel"),
            ("-chardev", f"socket,id=monitor,fd={monitor_fd}"),
            ("-mon", "chardev=monitor,mode=control"),
        ]
        if self.icount:
            options.append(("-icount", "shift=0,sleep=off"))
        # setpriv ends QEMU when its parent dies, however that happens.
        launcher = [require("setpriv", "util-linux"), "--pdeathsig", "KILL", self._qemu()]
        return [
            *launcher,
            "-nodefaults",
            "-no-reboot",
            *(word for pair in options for word in pair),
        ]
