"""What to boot, and the QEMU command line that boots it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.geometry import Geometry
from auditlens.analysis.terms import Clock
from auditlens.lab.cache import require
from auditlens.lab.cache_model import WINDOWS_FILE, plugin_option
from auditlens.lab.image import base_image, write_initramfs
from auditlens.lab.kernels import kernel_headers, kernel_image


@dataclass(frozen=True)
class _Board:
    package: str
    options: tuple[tuple[str, str], ...]
    emulated_cpu: str
    arguments: str
    channel: tuple[str, str]  # the serial port that carries commands


BOARDS = {
    # Of the emulated models, Skylake reports a usual L1d: 64 sets of 8 ways.
    "x86_64": _Board(
        "qemu-system-x86",
        (),
        "Skylake-Server,check=off",
        "console=ttyS0 AUDITLENS_CHANNEL=/dev/ttyS1 no_timer_check tsc=reliable",
        ("-serial", "chardev:channel"),
    ),
    "aarch64": _Board(
        "qemu-system-arm",
        (("-machine", "virt,gic-version=max"),),
        "neoverse-n1",
        "console=ttyAMA0 AUDITLENS_CHANNEL=/dev/ttyS0",
        ("-device", "pci-serial,chardev=channel"),
    ),
}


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
    headers: bool = False  # the kernel's, for BCC
    cache_model: Geometry | None = None  # of the L1d that a plugin models

    def __post_init__(self) -> None:
        if self.cache_model and (self.kvm or self.cpus > 1):
            raise AuditlensError("the cache model needs one emulated CPU", "drop --kvm and --cpus")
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
    def clock(self) -> Clock:
        if self.kvm:
            return "wall"
        return "instructions" if self.icount else "emulated"

    def images(self) -> tuple[Path, Path]:
        """The kernel and the userland, fetched if they are not in the cache yet."""
        self._qemu()
        return (
            kernel_image(self.kernel, self.arch),
            base_image(self.userland, self.arch, self.packages),
        )

    def _qemu(self) -> str:
        return require(f"qemu-system-{self.arch}", BOARDS[self.arch].package)

    def boot_options(self, folder: Path) -> list[tuple[str, str]]:
        """The kernel, its root file system, which is written into `folder`, and room for both."""
        kernel, base = self.images()
        bases = [base, *([kernel_headers(self.kernel, self.arch)] if self.headers else [])]
        initramfs = write_initramfs(bases, self.userland, self.arch, self.files, folder)
        memory_mb = 768 + 3 * (initramfs.stat().st_size >> 20)
        return [("-kernel", str(kernel)), ("-initrd", str(initramfs)), ("-m", str(memory_mb))]

    def command(self, folder: Path, console: Path, channel_fd: int, monitor_fd: int) -> list[str]:
        board = BOARDS[self.arch]
        arguments = [
            board.arguments,
            f"loglevel=4 panic=-1 cryptomgr.notests auditlens.clock={self.clock}",
            "norandmaps",  # or the emulator translates every program afresh each time it runs
            # A later audit=0 does not undo audit=1: tasks would still get contexts.
            "" if any(word.startswith("audit=") for word in self.append.split()) else "audit=1",
            self.append,
        ]
        options = [
            *board.options,
            *self.boot_options(folder),
            # With a thread for each CPU, QEMU 7.2 can hang a kernel that patches in a probe.
            ("-accel", "kvm" if self.kvm else "tcg,thread=single"),
            ("-cpu", "host" if self.kvm else board.emulated_cpu),
            ("-smp", str(self.cpus)),
            ("-nic", "none"),
            ("-display", "none"),
            ("-append", " ".join(filter(None, arguments))),
            ("-serial", f"file:{console}"),
            ("-chardev", f"socket,id=channel,fd={channel_fd}"),
            board.channel,
            ("-chardev", f"socket,id=monitor,fd={monitor_fd}"),
            ("-mon", "chardev=monitor,mode=control"),
        ]
        if self.icount:
            options.append(("-icount", "shift=0,sleep=off"))
        if self.cache_model:
            options.append(("-plugin", plugin_option(self.cache_model, folder / WINDOWS_FILE)))
        # setpriv ends QEMU when its parent dies, however that happens.
        launcher = [require("setpriv", "util-linux"), "--pdeathsig", "KILL", self._qemu()]
        return [
            *launcher,
            "-nodefaults",
            "-no-reboot",
            *(word for pair in options for word in pair),
        ]
