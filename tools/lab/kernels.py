"""The kernels that the lab can boot."""

from __future__ import annotations

import shutil
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.lab.cache import cached
from auditlens.lab.debian import DEBIAN_ARCH, Archive, unpack
from auditlens.lab.image import archive_of, merged_root

# Point releases leave the mirror, so each name resolves through a meta-package.
KERNELS = {
    "5.10": ("bullseye", "linux-image-{arch}"),
    "6.1": ("bookworm", "linux-image-{arch}"),
    "6.12": ("bookworm", "linux-image-6.12-{arch}"),
    "7.x": ("trixie-backports", "linux-image-{arch}"),
}


def kernel_image(name: str, arch: str) -> Path:
    """The bootable image for one of KERNELS, downloaded on first use, or the user's own."""
    if name not in KERNELS:
        if Path(name).is_file():
            return Path(name).absolute()
        raise AuditlensError(
            f"unknown kernel {name!r}", f"choose one of {', '.join(KERNELS)}, or give an image file"
        )
    return debian_kernel(name, *KERNELS[name], arch)


def debian_kernel(name: str, suite: str, meta: str, arch: str) -> Path:
    """The image that a meta-package stands for, kept in the cache under `name`."""

    def build(folder: Path) -> None:
        archive = Archive(suite, arch, folder / "apt")
        package = meta.format(arch=DEBIAN_ARCH[arch])
        # Newer kernels keep the image one level further down, in linux-binary-*.
        for prefix in ("linux-image-", "linux-binary-"):
            package = next(
                (p for p in archive.dependencies(package) if p.startswith(prefix)), package
            )
        unpack(archive.download(package), folder, "--wildcards", "*/vmlinuz*")
        shutil.rmtree(folder / "apt")

    folder = cached(f"kernel-{name}-{arch}", build)
    return next(path for path in folder.rglob("vmlinuz*") if path.is_file())


def kernel_headers(name: str, arch: str) -> Path:
    """The headers of exactly the cached kernel, as a cpio archive. BCC needs them."""
    if name not in KERNELS:
        raise AuditlensError(f"the lab has headers only for {', '.join(KERNELS)}")
    image = kernel_image(name, arch)
    release = image.name.partition("-")[2] or image.parent.name

    def build(folder: Path) -> None:
        archive, root = Archive(KERNELS[name][0], arch, folder / "apt"), merged_root(folder)
        package = f"linux-headers-{release}"
        for part in (package, *(p for p in archive.dependencies(package) if "-common" in p)):
            unpack(archive.download(part), root)
        (folder / "root.cpio").write_bytes(archive_of(root))
        for spent in (root, folder / "apt"):
            shutil.rmtree(spent)

    return cached(f"headers-{release}", build) / "root.cpio"
