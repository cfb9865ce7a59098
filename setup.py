"""Build the parts of auditlens that are not Python: BPF objects, native code, syscall tables."""

from __future__ import annotations

import importlib
import json
import os
import platform
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from setuptools import Distribution, find_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

SOURCE_DIRS = {"auditlens": "tools", "auditlens.analysis": "analysis", "auditlens.bpf": "bpf"}
BPF_TARGETS = {"x86_64": "x86", "aarch64": "arm64"}
SYSCALL_TABLES = {
    **{abi: abi for abi in ("x86_64", "i386", "arm", "s390x", "s390")},
    "aarch64": "arm64",
    "ppc64le": "powerpc64",
    "ppc": "powerpc",
}
CC = shlex.split(os.environ.get("CC", "cc"))
CLANG = os.environ.get("CLANG", "clang")
# scripts/build_wheel.py names a folder with libbpf under lib/ and the manual under share/.
EXTRAS = Path(os.environ["AUDITLENS_EXTRAS"]) if "AUDITLENS_EXTRAS" in os.environ else None
INSTALL_HINT = """
    Debian, Ubuntu:  sudo apt-get install clang gcc libbpf-dev libc6-dev
    Fedora, RHEL:    sudo dnf install clang gcc libbpf-devel glibc-static"""


def check_toolchain() -> None:
    missing = [tool for tool in (CLANG, CC[0]) if not shutil.which(tool)]
    if CLANG not in missing:
        probe = subprocess.run(
            [CLANG, "-target", "bpf", "-E", "-xc", "-"],
            input=b"#include <bpf/bpf_helpers.h>\n",
            capture_output=True,
        )
        if probe.returncode:
            missing.append("the libbpf headers")
    if missing:
        raise SystemExit(
            f"auditlens cannot be built without {' and '.join(missing)}:{INSTALL_HINT}"
        )


def run_compiler(command: list[str]) -> None:
    """In an editable install, setuptools would turn any other exception into a warning."""
    if subprocess.run(command).returncode:
        raise SystemExit(f"{shlex.join(command)} failed")


def compile_bpf(out: Path) -> None:
    for arch, target in BPF_TARGETS.items():
        (out / arch).mkdir(parents=True, exist_ok=True)
        for source in sorted(Path("bpf").glob("*.bpf.c")):
            flags = ["-target", "bpf", "-O2", "-g", "-Wall", f"-D__TARGET_ARCH_{target}"]
            flags.append(f"-fdebug-prefix-map={Path.cwd()}=.")
            obj = out / arch / source.with_suffix(".o").name
            run_compiler([CLANG, *flags, "-c", str(source), "-o", str(obj)])


def compile_benchmarks(out: Path) -> None:
    """Link statically where the C library allows it, so that a binary runs in any guest."""
    out = out / platform.machine()
    out.mkdir(parents=True, exist_ok=True)
    for source in sorted(Path("tools/bench").glob("*.c")):
        command = [*CC, "-O2", "-Wall", "-s", str(source), "-o", str(out / source.stem)]
        if subprocess.run([*command, "-static"]).returncode:
            run_compiler(command)


def compile_libraries(out: Path) -> None:
    """The cache model is a plugin for QEMU, and Python loads the log scanner through ctypes."""
    out, flags = out / platform.machine(), ["-O2", "-Wall", "-s", "-shared", "-fPIC"]
    run_compiler([*CC, *flags, "tools/lab/cache_model.c", "-o", f"{out}/cache_model.so", "-ldl"])
    run_compiler([*CC, *flags, "tools/log/scanner.c", "-o", f"{out}/log_scanner.so"])


def write_syscall_tables(path: Path) -> None:
    """Freeze the tables of the system-calls package, which `record` may not import."""
    tables = {}
    for abi, name in SYSCALL_TABLES.items():
        module = importlib.import_module(f"system_calls.tables.{name}")
        tables[abi] = getattr(module, f"syscalls_{name}")
    path.write_text(json.dumps(tables, sort_keys=True))


class BuildNative(build_py):
    def output_dir(self, package: str) -> Path:
        if self.editable_mode:
            return Path(SOURCE_DIRS[package])
        return Path(self.build_lib, *package.split("."))

    def run(self) -> None:
        check_toolchain()
        super().run()
        compile_bpf(self.output_dir("auditlens.bpf") / "objects")
        compile_benchmarks(self.output_dir("auditlens") / "bench" / "bin")
        compile_libraries(self.output_dir("auditlens") / "bench" / "bin")
        write_syscall_tables(self.output_dir("auditlens.analysis") / "syscalls.json")
        shutil.copytree("packaging", self.output_dir("auditlens") / "shipped", dirs_exist_ok=True)
        if EXTRAS:
            shutil.copytree(EXTRAS / "lib", self.output_dir("auditlens") / "probes" / "lib")


class AnyPythonWheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        """Nothing native links to Python."""
        return "py3", "none", super().get_tag()[2]


def shared_files() -> list[tuple[str, Sequence[str]]]:
    found = sorted(path for path in EXTRAS.glob("share/**/*") if path.is_file()) if EXTRAS else []
    return [(os.path.relpath(path.parent, EXTRAS), [str(path)]) for path in found]


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


def packages() -> list[str]:
    """tools/ has links to the other two folders, for editors. They are not packages of its own."""
    found = []
    for package, folder in SOURCE_DIRS.items():
        inside = find_packages(folder, exclude=["analysis*", "bpf*"])
        found += [package, *(f"{package}.{name}" for name in inside)]
    return found


setup(
    packages=packages(),
    package_dir=SOURCE_DIRS,
    package_data={
        "": ["py.typed", "*.bt", "*.c", "*.h", "*.html", "*.rules", "*.sh", "bpftrace/*"]
    },
    data_files=shared_files(),
    cmdclass={"build_py": BuildNative, "bdist_wheel": AnyPythonWheel},
    distclass=NativeDistribution,
)
