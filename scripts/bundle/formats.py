"""Packing a folder as a .deb with dpkg-deb, and as an .rpm with rpmbuild."""

from __future__ import annotations

import shutil
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

from auditlens import __version__
from auditlens.lab.cache import run_tool
from auditlens.lab.debian import DEBIAN_ARCH
from bundle.runtime import ARCH, GLIBC_MINOR, HOME

_HOOKS = Path(__file__).with_name("hooks.sh")
_DEB_CALLS = {
    "postinst": 'if [ "$1" = configure ]; then\n    reload_units\n'
    '    [ -z "${2:-}" ] || restart_running_units\nfi',
    "prerm": '[ "$1" != remove ] || before_removal',
    "postrm": '[ "$1" != remove ] || reload_units',
}
# rpm's argument is the number of versions that stay installed.
_RPM_CALLS = {
    "post": 'reload_units\n[ "$1" = 1 ] || restart_running_units',
    "preun": '[ "$1" != 0 ] || before_removal',
    "postun": '[ "$1" != 0 ] || reload_units',
}
_RPM_SETTINGS = {
    "__os_install_post": "%{nil}",  # stripping the program would cut off its archive
    "_build_id_links": "none",
    "_buildhost": "localhost",
    "_binary_payload": "w6.gzdio",
    "_binary_filedigest_algorithm": "8",  # SHA-256, since a host in FIPS mode refuses MD5
}


@dataclass(frozen=True)
class Package:
    name: str
    summary: str
    description: str
    root: Path  # its files, as they lie under /
    release: int = 1
    extends: Package | None = None  # the package that it adds to

    @property
    def version(self) -> str:
        return f"{__version__}-{self.release}"


def _control(package: Package, kilobytes: int) -> str:
    if base := package.extends:
        relations = f"Depends: {base.name} (= {base.version}), libstdc++6, zlib1g"
    else:
        relations = f"Depends: libc6 (>= 2.{GLIBC_MINOR})\nSuggests: auditd, auditlens-report"
    return (
        f"Package: {package.name}\nVersion: {package.version}\n"
        f"Architecture: {DEBIAN_ARCH[ARCH]}\nMaintainer: The auditlens maintainers\n"
        f"Section: admin\nPriority: optional\nInstalled-Size: {kilobytes}\n{relations}\n"
        f"Description: {package.summary}\n"
        f"{textwrap.indent(textwrap.fill(package.description, 78), ' ')}\n"
    )


def write_deb(package: Package, out: Path) -> Path:
    target = out / f"{package.name}_{package.version}_{DEBIAN_ARCH[ARCH]}.deb"
    with tempfile.TemporaryDirectory() as name:
        shutil.copytree(package.root, root := Path(name, "root"), symlinks=True)
        if (zsh := root / "usr/share/zsh/site-functions").exists():  # Debian has its own folder
            zsh.rename(zsh.with_name("vendor-completions"))
        files = sorted(p for p in root.rglob("*") if p.is_file() and not p.is_symlink())
        names = b"\0".join(bytes(path.relative_to(root)) for path in files)
        (control := root / "DEBIAN").mkdir()
        (control / "md5sums").write_bytes(run_tool(["xargs", "-0", "md5sum"], root, names))
        kilobytes = sum(path.stat().st_size for path in files) >> 10
        (control / "control").write_text(_control(package, kilobytes))
        if not package.extends:
            for script, call in _DEB_CALLS.items():
                (control / script).write_text(f"#!/bin/sh\nset -e\n{_HOOKS.read_text()}\n{call}\n")
                (control / script).chmod(0o755)
        run_tool(["dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", root, target])
    return target


def _rpm_files(package: Package) -> list[str]:
    """It owns the folders that bear its name, and only the files in the host's other folders."""
    folders = [HOME / "report" if package.extends else HOME, Path("/usr/share/doc", package.name)]
    paths = (
        "/" / path.relative_to(package.root)
        for path in sorted(package.root.rglob("*"))
        if not path.is_dir()
    )
    loose = [path for path in paths if not any(map(path.is_relative_to, folders))]
    return [str(path) for path in (*folders, *loose)]


def _spec(package: Package) -> str:
    if base := package.extends:
        requires = f"{base.name} = {base.version}, libstdc++.so.6()(64bit), libz.so.1()(64bit)"
    else:
        requires = f"libc.so.6(GLIBC_2.{GLIBC_MINOR})(64bit)"
    lines = [
        *(f"%global {name} {value}" for name, value in _RPM_SETTINGS.items()),
        f"Name: {package.name}\nVersion: {__version__}\nRelease: {package.release}",
        f"Summary: {package.summary}\nLicense: See /usr/share/doc/{package.name}/licenses",
        f"AutoReqProv: no\nRequires: {requires}",
        f"%description\n{textwrap.fill(package.description, 78)}",
        "%files\n%defattr(-,root,root,-)",
        *_rpm_files(package),
    ]
    if not package.extends:
        lines += [f"%{name}\n{_HOOKS.read_text()}\n{call}" for name, call in _RPM_CALLS.items()]
    return "\n".join(lines) + "\n"


def write_rpm(package: Package, out: Path) -> Path:
    with tempfile.TemporaryDirectory() as name:
        (spec := Path(name, "package.spec")).write_text(
            f"{_spec(package)}%install\nmkdir -p %{{buildroot}}\n"
            f"cp -a '{package.root}/.' %{{buildroot}}\n"
        )
        folders = [f"--define={folder} {name}" for folder in ("_topdir", "_tmppath", "_dbpath")]
        run_tool(["rpmbuild", "-bb", *folders, spec])
        return Path(shutil.copy(next(Path(name).glob("RPMS/*/*.rpm")), out))
