"""Build a wheel that needs no libbpf on the host, and the same as one file: build_wheel.py DIR

The libbpf of a current distribution needs a current C library. So it is compiled here, from
Debian's source, against the oldest release that has Python 3.9.
"""

from __future__ import annotations

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from auditlens.lab.cache import cached, run_tool
from auditlens.lab.debian import Archive
from auditlens.lab.image import unpack_packages

ROOT = Path(__file__).resolve().parents[1]
SOURCE_SUITE, OLDEST_SUITE = "bookworm", "bullseye"
ARCH = platform.machine()
GENERATED = {
    "share/man/man1/auditlens.1": ["manual"],
    "share/bash-completion/completions/auditlens": ["completion", "bash"],
    "share/zsh/site-functions/_auditlens": ["completion", "zsh"],
}
NOT_SOURCE = (".*", "bin", "build", "dist", "objects", "out", "shipped", "*.egg-info")


def _unpack_sysroot(folder: Path) -> Path:
    root = unpack_packages(OLDEST_SUITE, ARCH, ["libc6-dev", "libelf-dev", "zlib1g-dev"], folder)
    for link in filter(Path.is_symlink, list(root.glob("usr/lib*/**/*.so*"))):
        if (target := link.readlink()).is_absolute():  # it would lead to this host's library
            link.unlink()
            link.symlink_to(root / target.relative_to("/"))
    return root


def build_libraries(folder: Path) -> None:
    """libbpf, with the libelf that it needs beside it, and the licences of both."""
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        root = _unpack_sysroot(work)
        archive = Archive(SOURCE_SUITE, ARCH, work / "apt", "deb-src")
        archive.download_source("libbpf", source := work / "libbpf")
        libraries = root / "usr/lib" / f"{ARCH}-linux-gnu"
        run_tool(
            [
                *("cc", f"--sysroot={root}", f"-B{libraries}", f"-L{libraries}"),
                *("-shared", "-fPIC", "-O2", "-s", "-fvisibility=hidden", "-DSHARED"),
                *("-D_LARGEFILE64_SOURCE", "-D_FILE_OFFSET_BITS=64"),
                *("-Isrc", "-Iinclude", "-Iinclude/uapi"),
                *sorted(source.glob("src/*.c")),
                "-Wl,--version-script=src/libbpf.map,-soname,libbpf.so.1,-rpath,$ORIGIN,-z,defs",
                *("-lelf", "-lz", "-o", folder / "libbpf.so.1"),
            ],
            cwd=source,
        )
        shutil.copy(libraries / "libelf.so.1", folder)
        shutil.copy(source / "LICENSE.BSD-2-Clause", folder / "libbpf.copyright")
        deb = Archive(OLDEST_SUITE, ARCH, work / "elf").download("libelf1")
        run_tool(["dpkg-deb", "-x", deb, work / "elf"])
        shutil.copy(work / "elf/usr/share/doc/libelf1/copyright", folder / "libelf.copyright")


def platform_tag(libraries: Path) -> str:
    """From the newest C library symbol that they use. The benchmarks are static."""
    code = b"".join(path.read_bytes() for path in libraries.glob("*.so.*"))
    newest = max(17, *map(int, re.findall(rb"GLIBC_2\.(\d+)", code)))
    return f"manylinux_2_{newest}_{ARCH}"


def _python(*words: str | Path, **environment: str) -> bytes:
    return subprocess.check_output(
        [sys.executable, "-m", *words], env={**os.environ, **environment}
    )


def copy_source(source: Path) -> None:
    """A copy of the project to build in, with libbpf under extras/lib."""
    libraries = cached(f"libbpf-{SOURCE_SUITE}-{OLDEST_SUITE}-{ARCH}", build_libraries)
    shutil.copytree(ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(*NOT_SOURCE))
    shutil.copytree(libraries, source / "extras/lib")


def build(out: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        copy_source(source := Path(name, "src"))
        libraries = source / "extras/lib"
        for place, command in GENERATED.items():
            (source / "extras" / place).parent.mkdir(parents=True)
            (source / "extras" / place).write_bytes(_python("auditlens", *command))
        (source / "setup.cfg").write_text(f"[bdist_wheel]\nplat_name = {platform_tag(libraries)}\n")
        _python(
            "pip", "wheel", "--quiet", "--no-deps", "-w", name, source, AUDITLENS_EXTRAS="extras"
        )
        out.mkdir(parents=True, exist_ok=True)
        wheel = shutil.copy(next(Path(name).glob("*.whl")), out)
    collector = out / "auditlens.pyz"
    entry = ("--entry-point", "auditlens.start:main", "--python", "/usr/bin/env python3")
    _python("shiv", *entry, "--reproducible", "-o", collector, "--no-deps", wheel)
    print(wheel, collector, sep="\n")


if __name__ == "__main__":
    build(Path(sys.argv[1]))
