"""A guest with a disk, systemd and auditd, and no compiler or libbpf.

It is Debian 11 by default, for its Python 3.9. `make_disk` can also leave Python out.
"""

import base64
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
from support.guests import TestGuest

PACKAGES = (
    *("auditd", "base-files", "base-passwd", "coreutils", "dash", "diffutils", "grep", "mawk"),
    *("sed", "systemd"),
)
WITH_PYTHON = ("python3-pip",)
WITHOUT_PYTHON = ("bash", "bsdutils", "dpkg", "findutils", "gzip", "libc-bin", "rpm", "util-linux")
AGENT = "[Service]\nExecStart=/usr/bin/python3 -S /agent.py /dev/ttyS1\n"
SHELL_AGENT = "[Service]\nExecStart=/bin/sh /agent.sh /dev/ttyS1\n"


def cloud_kernel(version="6.1"):
    """It has ext4 and NVMe built in, so it boots from a disk with no initramfs."""
    meta = "linux-image-cloud-{arch}" if version == "6.1" else "linux-image-6.12-cloud-{arch}"
    return debian_kernel(f"{version}-cloud", "bookworm", meta, "x86_64")


def _build_root(suite, python, packages, folder):
    more = WITH_PYTHON if python else WITHOUT_PYTHON
    root = unpack_packages(suite, "x86_64", [*PACKAGES, *more, *packages], folder)
    for name in ("passwd", "group"):
        shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / "etc" / name)
    if not (root / "var/run").is_symlink():
        (root / "var/run").rmdir()
        (root / "var/run").symlink_to("/run")
    (root / "usr/bin/awk").symlink_to("mawk")
    (root / "etc/machine-id").write_text("1" * 32 + "\n")
    (root / "etc/hostname").write_text("host1\n")
    if python:
        compile_python(suite, sorted((root / "usr/lib").glob("python3*")))


def make_disk(folder, files, suite="bullseye", python=True, size="600M", packages=()):
    """`files` maps paths in the guest to text, or to files and folders of this machine.

    A disk without Python has dpkg and rpm, and needs a `ShellGuest`.
    """
    cache_name = f"systemd-{suite}-1" if python else f"systemd-{suite}-no-python-1"
    build = partial(_build_root, suite, python, packages)
    base = cached("-".join([cache_name, *packages]), build) / "root"
    root = shutil.copytree(base, folder / "root", symlinks=True)
    if python:
        own = {"agent.py": Path(agent.__file__), "etc/systemd/system/agent.service": AGENT}
    else:
        script = Path(__file__).with_name("shell_agent.sh")
        own = {"agent.sh": script, "etc/systemd/system/agent.service": SHELL_AGENT}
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
    subprocess.check_output([*as_root, "/sbin/mke2fs", "-qt", "ext4", "-d", root, disk, size])
    shutil.rmtree(root)
    return disk


class ShellGuest(TestGuest):
    """It talks to shell_agent.sh, which takes no input and answers once a command has ended."""

    def stream(self, command, sink, stdin=b"", timeout=None):
        assert not stdin
        with self._watchdog(f"running {command[:60]!r}", timeout or self.timeout) as deadline:
            self._channel.send(base64.b64encode(command.encode()).decode(), deadline)
            answer = self._channel.receive(deadline)
        for name in ("stdout", "stderr"):
            sink(name, base64.b64decode(answer[name]))
        return answer["status"]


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
