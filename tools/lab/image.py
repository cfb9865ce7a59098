"""The guest's root file system.

It is an initramfs, so a guest needs no kernel module and any kernel image will do.
"""

from __future__ import annotations

import hashlib
import os
import platform
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import auditlens
from auditlens.lab.cache import cached, require, run_tool
from auditlens.lab.debian import Archive, unpack

USERLANDS = ("bookworm", "trixie")  # auditctl 3.0 and 4.0
BASE_PACKAGES = (
    *("base-files", "base-passwd", "busybox", "coreutils", "dash", "grep", "sed", "util-linux"),
    *("auditd", "libbpf1", "linux-perf", "python3"),
)
# Every byte of the image is unpacked by an emulated CPU at every boot.
LEFT_OUT = (
    *(f"./usr/share/{name}" for name in ("doc", "info", "locale", "man", "perl", "zoneinfo")),
    *(f"./usr/lib/*/{name}" for name in ("gconv", "perl", "perl-base")),
    "./usr/bin/trace",
    "./usr/lib/python3*/test",
)
IMAGE_REVISION = 1  # raise it when a change here alters what is built


def merged_root(folder: Path) -> Path:
    """An empty root, in which /bin and its like are links into /usr."""
    root = folder / "root"
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    return root


def unpack_packages(suite: str, arch: str, packages: Sequence[str], folder: Path) -> Path:
    root = merged_root(folder)
    for deb in Archive(suite, arch, folder / "apt").download_closure(packages):
        unpack(deb, root, *(f"--exclude={pattern}" for pattern in LEFT_OUT))
    shutil.rmtree(folder / "apt")
    return root


def compile_python(suite: str, folders: Sequence[Path]) -> None:
    """Write bytecode with the guest's version of Python: compiling under emulation is slow."""
    host = platform.machine()

    def build(folder: Path) -> None:
        unpack_packages(suite, host, ["python3"], folder)

    root = cached(f"python-{suite}-{host}", build) / "root"
    libraries = root / "usr/lib" / f"{host}-linux-gnu"
    python: list[str | Path] = [
        next(libraries.glob("ld-linux*")),
        "--library-path",
        libraries,
        root / "bin/python3",
    ]
    options = ["-qq", "--invalidation-mode=unchecked-hash"]
    run_tool(["env", f"PYTHONHOME={root}/usr", *python, "-Sm", "compileall", *options, *folders])


def archive_of(root: Path) -> bytes:
    names = b"".join(
        os.fsencode(path.relative_to(root)) + b"\0" for path in sorted(root.rglob("*"))
    )
    cpio = [require("cpio", "cpio"), "-o0", "--quiet", "-H", "newc", "-R", "0:0"]
    return run_tool(cpio, cwd=root, stdin=names)


def base_image(suite: str, arch: str, extra_packages: Sequence[str] = ()) -> Path:
    """A Debian userland as a cpio archive, built on first use."""
    packages = sorted({*BASE_PACKAGES, *extra_packages})
    digest = hashlib.sha256(repr((packages, LEFT_OUT, IMAGE_REVISION)).encode()).hexdigest()[:10]

    def build(folder: Path) -> None:
        root = unpack_packages(suite, arch, packages, folder)
        for name in ("passwd", "group"):
            shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / "etc" / name)
        compile_python(suite, sorted((root / "usr/lib").glob("python3.*")))
        (folder / "root.cpio").write_bytes(archive_of(root))
        shutil.rmtree(root)

    return cached(f"image-{suite}-{arch}-{digest}", build) / "root.cpio"


def _cross_compile_loop(bench: Path, arch: str) -> None:
    """An installed copy has the benchmark for its own architecture only."""
    compiler = require(f"{arch}-linux-gnu-gcc", f"gcc-{arch.replace('_', '-')}-linux-gnu")
    (bench / "bin" / arch).mkdir(parents=True)
    run_tool([compiler, "-O2", "-static", bench / "loop.c", "-o", bench / "bin" / arch / "loop"])


def write_initramfs(
    bases: Sequence[Path], suite: str, arch: str, files: Mapping[str, Path], folder: Path
) -> Path:
    """Append this copy of auditlens, the init script and `files` to some cpio archives."""
    root = folder / "payload"
    # In a clone, this follows the links to analysis/ and bpf/.
    shutil.copytree(
        auditlens.__path__[0], root / "opt/auditlens", ignore=shutil.ignore_patterns("__pycache__")
    )
    compile_python(suite, [root / "opt"])
    if not (root / "opt/auditlens/bench/bin" / arch).exists():
        _cross_compile_loop(root / "opt/auditlens/bench", arch)
    shutil.copy(Path(__file__).with_name("init.sh"), root / "init")
    (root / "init").chmod(0o755)
    (root / "work").mkdir()
    for name, source in files.items():
        if source.is_dir():
            shutil.copytree(source, root / "work" / name)
        else:
            shutil.copy(source, root / "work" / name)
    initramfs = folder / "initramfs"
    with initramfs.open("wb") as stream:
        for base in bases:
            with base.open("rb") as part:
                shutil.copyfileobj(part, stream)
        stream.write(archive_of(root))
    return initramfs
