"""Building the packages, and a host for them that has no Python."""

import subprocess
import sys

from auditlens.lab.audit import DEFAULT_RULES
from auditlens.lab.cache import run_tool
from support import ROOT
from support.systemd import DiskMachine, make_disk

SINGLE = "/usr/local/bin/auditlens-single"
RECORDS, INCIDENTS = "/var/lib/auditlens", "/var/lib/auditlens/incidents"
WRITABLE = ("/tmp", "/var/tmp", "/home", "/root", "/dev/shm")
# On Debian, rpm's own database is empty. This declares what any host with glibc 2.28 has.
BASE_SPEC = """Name: base\nVersion: 1\nRelease: 1\nSummary: base\nLicense: none
Provides: /bin/sh, libc.so.6(GLIBC_2.28)(64bit)\n%description\n%files\n"""


def build(folder, *options):
    subprocess.run(
        [sys.executable, ROOT / "scripts/build_packages.py", folder, *options], check=True
    )
    return folder


def machine(folder, dist, kernel="6.1", size="1G", packages=(), **more):
    (spec := folder / "base.spec").write_text(BASE_SPEC)
    run_tool(["rpmbuild", "-bb", f"-D_topdir {folder}/rpm", f"-D_dbpath {folder}/rpm", spec])
    files = {
        "dist": dist,
        "base.rpm": next(folder.glob("rpm/RPMS/*/*.rpm")),
        SINGLE[1:]: next(dist.glob("auditlens-*-x86_64")),
        "etc/audit/rules.d/audit.rules": f"{DEFAULT_RULES.read_text()}\n-b 8192\n",
        "etc/fstab": "".join(f"tmpfs {place} tmpfs noexec,nosuid,nodev\n" for place in WRITABLE),
        "etc/hosts": "",
        "var/lib/dpkg/status": "Package: libc6\nStatus: install ok installed\nVersion: 2.28-1\n"
        "Architecture: amd64\nMaintainer: none\nProvides: libstdc++6, zlib1g\n"
        "Description: the oldest that is supported, and what apt brings with it\n",
        "var/lib/dpkg/info/libc6.list": "",
        **more,
    }
    disk = make_disk(folder, files, python=False, size=size, packages=packages)
    return DiskMachine(kernel, disk=disk)
