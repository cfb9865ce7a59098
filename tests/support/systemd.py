"""A guest with a disk, systemd and auditd, and no compiler or libbpf.

It is Debian 11 by default, for its Python 3.9.
"""

import os
import shutil
import subprocess
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

from auditlens.analysis import AuditlensError
from auditlens.lab import agent
from auditlens.lab.cache import cached
from auditlens.lab.image import compile_python, unpack_packages
from auditlens.lab.kernels import debian_kernel
from auditlens.lab.machine import Machine

PACKAGES = (
    *("auditd", "base-files", "base-passwd", "coreutils", "dash", "diffutils", "grep", "mawk"),
    *("python3-pip", "sed", "systemd"),
)
AGENT = "[Service]\nExecStart=/usr/bin/python3 -S /agent.py /dev/ttyS1\n"


def cloud_kernel(version="6.1"):
    """It has ext4 and NVMe built in, so it boots from a disk with no initramfs."""
    meta = "linux-image-cloud-{arch}" if version == "6.1" else "linux-image-6.12-cloud-{arch}"
    return debian_kernel(f"{version}-cloud", "bookworm", meta, "x86_64")


def _build_root(suite, folder):
    root = unpack_packages(suite, "x86_64", PACKAGES, folder)
    for name in ("passwd", "group"):
        shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / "etc" / name)
    if not (root / "var/run").is_symlink():
        (root / "var/run").rmdir()
        (root / "var/run").symlink_to("/run")
    (root / "usr/bin/awk").symlink_to("mawk")
    (root / "etc/machine-id").write_text("1" * 32 + "\n")
    (root / "etc/hostname").write_text("host1\n")
    compile_python(suite, sorted((root / "usr/lib").glob("python3*")))


def make_disk(folder, files, suite="bullseye"):
    """`files` maps paths in the guest to text, or to files and folders of this machine."""
    base = cached(f"systemd-{suite}-1", partial(_build_root, suite)) / "root"
    root = shutil.copytree(base, folder / "root", symlinks=True)
    own = {"agent.py": Path(agent.__file__), "etc/systemd/system/agent.service": AGENT}
    for name, source in {**own, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(source, str):
            (root / name).write_text(source)
        else:
            (shutil.copytree if source.is_dir() else shutil.copy)(source, root / name)
    (wants := root / "etc/systemd/system/multi-user.target.wants").mkdir(exist_ok=True)
    (wants / "agent.service").symlink_to("../agent.service")
    (wants / "auditd.service").symlink_to("/lib/systemd/system/auditd.service")
    as_root = ["unshare", "--map-root-user"] if os.geteuid() else []
    disk = folder / "disk"
    subprocess.check_output([*as_root, "/sbin/mke2fs", "-qt", "ext4", "-d", root, disk, "600M"])
    shutil.rmtree(root)
    return disk


def reboot(guest):
    """QEMU ends when the guest resets."""
    with pytest.raises(AuditlensError, match="the guest stopped"):
        guest.run("systemctl reboot; sleep 100")


@dataclass(frozen=True)
class DiskMachine(Machine):
    kernel: str = "6.1"
    disk: Path = Path()
    append: str = (
        "root=/dev/nvme0n1 rootwait rw init=/lib/systemd/systemd mitigations=off "
        "systemd.mask=getty.target"
    )

    def boot_options(self, folder):
        return [
            ("-kernel", str(cloud_kernel(self.kernel))),
            ("-m", "1024"),
            ("-drive", f"id=disk,if=none,format=raw,cache=unsafe,file={self.disk}"),
            ("-device", "nvme,serial=1,drive=disk"),
        ]
