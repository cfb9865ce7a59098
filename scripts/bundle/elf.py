"""What native files ask of the host."""

from __future__ import annotations

import re
from pathlib import Path

from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection

from auditlens.analysis.errors import AuditlensError
from bundle.runtime import GLIBC_MINOR

_OF_GLIBC = re.compile(r"(lib(c|m|dl|rt|util|pthread)|ld-linux[\w-]*)\.so\.\d")


def is_native(path: Path) -> bool:
    """A program or a shared library, and not a BPF object."""
    if path.is_symlink() or not path.is_file() or path.suffix == ".o":
        return False
    with path.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"


def native_files(folder: Path) -> list[Path]:
    return sorted(filter(is_native, folder.rglob("*")))


def needed_libraries(path: Path) -> list[str]:
    """But for the parts of the C library, which every host has."""
    with path.open("rb") as stream:
        names = [
            tag.needed  # type: ignore[attr-defined]
            for section in ELFFile(stream).iter_sections()
            if isinstance(section, DynamicSection)
            for tag in section.iter_tags("DT_NEEDED")
        ]
    return [name for name in names if not _OF_GLIBC.fullmatch(name)]


def _glibc_versions(path: Path) -> list[str]:
    with path.open("rb") as stream:
        return [
            version.name
            for section in ELFFile(stream).iter_sections()
            if isinstance(section, GNUVerNeedSection)
            for _, versions in section.iter_versions()
            for version in versions
            if version.name.startswith("GLIBC_")
        ]


def require_old_glibc(folder: Path) -> None:
    for path in native_files(folder):
        for version in _glibc_versions(path):
            number = re.match(r"GLIBC_2\.(\d+)", version)
            if not number or int(number[1]) > GLIBC_MINOR:
                raise AuditlensError(
                    f"{path.relative_to(folder)} needs {version}, which glibc 2.{GLIBC_MINOR} lacks"
                )
