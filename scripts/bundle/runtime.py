"""Fetching what the packages carry: Python from conda-forge, and libraries from PyPI."""

from __future__ import annotations

import json
import platform
import shutil
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from auditlens.analysis.errors import AuditlensError
from auditlens.lab.cache import cache_dir, run_tool

PYTHON = "3.12"
GLIBC_MINOR = 28
ARCH = platform.machine()
HOME = Path("/usr/lib/auditlens")  # where the packages install
_CONDA_ARCH = {"x86_64": "64", "aarch64": "aarch64"}
# These serve the analysis of many records. They are some ten times the size of all the rest.
REPORT_LIBRARIES = ("matplotlib", "pandas", "pyarrow", "scipy")
_SOURCE_ONLY = ("argparse-manpage",)  # it is pure Python, and has no wheel


@dataclass(frozen=True)
class Component:
    """Something of others' that a package carries."""

    name: str
    version: str
    licence_files: list[Path]


@dataclass(frozen=True)
class Runtime:
    """A conda environment with Python, and the oldest C library that we support."""

    prefix: Path

    @property
    def python(self) -> Path:
        return self.prefix / f"bin/python{PYTHON}"

    @property
    def standard_library(self) -> Path:
        return self.prefix / f"lib/python{PYTHON}"

    @property
    def sysroot(self) -> Path:
        return self.prefix / f"{ARCH}-conda-linux-gnu/sysroot"

    @property
    def compiler(self) -> list[str]:
        """The host's, set to link against the old C library."""
        libraries = self.sysroot / "usr/lib64"
        return ["cc", f"--sysroot={self.sysroot}", f"-B{libraries}", f"-L{libraries}"]

    def components_of(self, files: Iterable[Path]) -> list[Component]:
        """The conda packages that these files came from."""
        wanted, found = {str(file.relative_to(self.prefix)) for file in files}, []
        for path in sorted(self.prefix.glob("conda-meta/*.json")):
            package = json.loads(path.read_bytes())
            if wanted.intersection(package["files"]):
                folder = Path(package["extracted_package_dir"], "info/licenses")
                texts = sorted(filter(Path.is_file, folder.rglob("*")))
                found.append(Component(package["name"], package["version"], texts))
        return found

    def compile_bytecode(self, folder: Path, installed_at: Path, *options: str) -> None:
        """The bytecode is trusted as it is, so Python never looks at a source file's date."""
        flags = ["-q", "-f", "-j0", "--invalidation-mode=unchecked-hash", *options]
        names = ["-s", str(folder), "-p", str(installed_at)]
        run_tool([self.python, "-I", "-m", "compileall", *flags, *names, folder])


def require_micromamba() -> str:
    if path := shutil.which("micromamba"):
        return path
    raise AuditlensError(
        "building the packages needs micromamba, which fetches their Python from conda-forge",
        "install micromamba, which is one file, and put it on PATH; `make wheel` does without it",
    )


def fetch_runtime(prefix: Path) -> Runtime:
    """Paths that are compiled into its files become HOME, and so never name a user's folder."""
    run_tool(
        [
            *(require_micromamba(), "create", "--yes", "--quiet", "--always-copy", "--no-pyc"),
            *("--root-prefix", cache_dir() / "conda", "--prefix", prefix),
            *("--relocate-prefix", HOME, "--override-channels", "--channel", "conda-forge"),
            *(f"python={PYTHON}", f"sysroot_linux-{_CONDA_ARCH[ARCH]}=2.{GLIBC_MINOR}"),
        ]
    )
    return Runtime(prefix)


def requirements(for_report: bool) -> list[str]:
    """Those of pyproject.toml that go into auditlens-report, or else into auditlens."""
    declared = map(Requirement, metadata.requires("auditlens") or [])
    return [
        str(each)
        for each in declared
        if not each.marker and (each.name in REPORT_LIBRARIES) == for_report
    ]


def fetch_libraries(wanted: list[str], folder: Path) -> list[Component]:
    """Install wheels that suit the runtime into `folder`, with those that they depend on."""
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, GLIBC_MINOR + 1))]
    pip = [sys.executable, "-m", "pip"]
    with tempfile.TemporaryDirectory() as wheels:
        for each in wanted:
            if Requirement(each).name in _SOURCE_ONLY:
                run_tool([*pip, "wheel", "--quiet", "--no-deps", "--wheel-dir", wheels, each])
        run_tool(
            [
                *(*pip, "install", "--quiet", "--no-compile", "--find-links", wheels),
                *("--target", folder, "--only-binary=:all:", "--python-version", PYTHON),
                *(f"--platform={tag}_{ARCH}" for tag in tags),
                *wanted,
            ]
        )
    shutil.rmtree(folder / "bin", ignore_errors=True)
    found = []
    for info in sorted(folder.glob("*.dist-info")):
        library = metadata.PathDistribution(info)
        texts = [path for path in sorted(info.rglob("*")) if _is_licence(path.relative_to(info))]
        texts = list(filter(Path.is_file, texts))
        found.append(Component(library.metadata["Name"], library.version, texts))
    return found


def _is_licence(path: Path) -> bool:
    return path.parts[0].upper().startswith(("LICEN", "COPYING", "NOTICE"))


def write_licences(components: Iterable[Component], folder: Path) -> None:
    """A file for each component, named for its version, with all of its licence texts."""
    folder.mkdir(parents=True, exist_ok=True)
    for each in components:
        if not each.licence_files:
            raise AuditlensError(f"{each.name} {each.version} comes with no licence text")
        text = b"\n\n".join(path.read_bytes() for path in each.licence_files)
        (folder / f"{each.name.lower()}-{each.version}.txt").write_bytes(text)
