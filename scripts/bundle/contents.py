"""Gathering all that the packages and the single file carry into one folder."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.lab.cache import run_tool
from build_wheel import copy_source
from bundle import elf
from bundle.runtime import (
    ARCH,
    HOME,
    PYTHON,
    Component,
    Runtime,
    fetch_libraries,
    requirements,
    write_licences,
)

LIBPYTHON = f"libpython{PYTHON}.so.1.0"
# Parts of Python that no command uses. Several would bring a large or GPL library along.
_UNUSED_MODULES = (
    *("__pycache__", "config-*", "lib-dynload", "site-packages", "test", "idlelib", "lib2to3"),
    *("ensurepip", "venv", "pydoc_data", "tkinter", "turtle*", "curses", "dbm", "sqlite3"),
    "_sysconfigdata_*conda*",
)
_UNUSED_EXTENSIONS = (
    *("_test*", "_ctypes_test*", "xx*", "_xx*", "_curses*", "_tkinter*", "_sqlite3*", "readline*"),
    *("_crypt*", "nis*", "spwd*", "_uuid*", "*audio*", "_dbm*", "_gdbm*"),
    *("_hashlib*", "_ssl*"),  # hashlib then uses Python's own code; for ssl, see no_tls.py
)
# rich depends on these, for parts of it that auditlens does not use.
_UNUSED_LIBRARIES = ("pygments", "markdown_it", "mdurl")


def _add_auditlens(runtime: Runtime, lib: Path, work: Path) -> None:
    copy_source(source := work / "source")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "-t", lib, "."],
        cwd=source,
        env={**os.environ, "AUDITLENS_EXTRAS": "extras"},
        check=True,
    )
    # setup.py has linked these against this machine's C library.
    for code, name in (
        ("log/scanner.c", "log_scanner.so"),
        ("lab/cache_model.c", "cache_model.so"),
    ):
        built = lib / "auditlens/bench/bin" / ARCH / name
        flags = ("-O2", "-shared", "-fPIC", "-Wl,--as-needed")
        run_tool([*runtime.compiler, *flags, source / "tools" / code, "-o", built, "-ldl"])
    shutil.rmtree(lib / "bin")


def _add_libraries(lib: Path, licences: Path) -> None:
    fetched = fetch_libraries(requirements(for_report=False), lib)
    for name in _UNUSED_LIBRARIES:
        shutil.rmtree(lib / name, ignore_errors=True)
    kept = [
        each
        for each in fetched
        if not each.name.lower().replace("-", "_").startswith(_UNUSED_LIBRARIES)
    ]
    write_licences(kept, licences)


def _add_python(runtime: Runtime, lib: Path, licences: Path) -> None:
    """With each library that it links to."""
    standard = runtime.standard_library
    for folder, unused in (
        (standard, _UNUSED_MODULES),
        (standard / "lib-dynload", _UNUSED_EXTENSIONS),
    ):
        shutil.copytree(folder, lib, ignore=shutil.ignore_patterns(*unused), dirs_exist_ok=True)
    shutil.copy(Path(__file__).with_name("no_tls.py"), lib / "ssl.py")
    taken = [standard / "os.py"]
    wanted = [LIBPYTHON]
    wanted += [name for file in elf.native_files(lib) for name in elf.needed_libraries(file)]
    while wanted:
        name = wanted.pop()
        if any(lib.rglob(name)):
            continue
        if not (original := runtime.prefix / "lib" / name).exists():
            raise AuditlensError(f"the packages need {name}, which the runtime does not have")
        shutil.copy(original, lib)
        taken.append(original)
        wanted += elf.needed_libraries(original)
    write_licences(runtime.components_of(taken), licences)


def _add_other_licences(lib: Path, licences: Path) -> None:
    for text in (lib / "auditlens/probes/lib").glob("*.copyright"):
        shutil.copy(text, licences / f"{text.stem}.txt")
    # libelf is under the LGPL, and so is the C library that the benchmarks link statically.
    common = Path("/usr/share/common-licenses")
    version = os.confstr("CS_GNU_LIBC_VERSION") or ""
    texts = [Path("/usr/share/doc/libc6/copyright"), common / "LGPL-2.1"]
    write_licences([Component("glibc", version.removeprefix("glibc "), texts)], licences)
    with (licences / "libelf.txt").open("ab") as stream:
        stream.writelines((common / name).read_bytes() for name in ("LGPL-3", "GPL-3"))


def gather(runtime: Runtime, work: Path) -> Path:
    """Returns a folder with lib/ and licenses/. Each module is there as a .pyc beside its source.

    Only auditlens keeps its source, which BCC's helper and the lab need.
    """
    root = work / "contents"
    lib, licences = root / "lib", root / "licenses"
    _add_libraries(lib, licences)
    _add_auditlens(runtime, lib, work)
    _add_python(runtime, lib, licences)
    _add_other_licences(lib, licences)
    for info in lib.glob("*.dist-info"):
        shutil.rmtree(info)
    runtime.compile_bytecode(lib, HOME / "lib", "-b")
    for file in filter(Path.is_file, list(lib.rglob("*"))):
        is_ours = file.is_relative_to(lib / "auditlens")
        if not (is_ours or file.suffix == ".pyc" or elf.is_native(file)):
            file.unlink()
    run_tool(["strip", "--strip-unneeded", *elf.native_files(lib)])
    return root


def gather_report(runtime: Runtime, folder: Path, licences: Path) -> None:
    """The libraries of auditlens-report. They stay as pip installs them, less their tests."""
    write_licences(fetch_libraries([*requirements(for_report=True), "tzdata"], folder), licences)
    for unused in (*folder.glob("*/**/tests"), folder / "pyarrow/include"):
        shutil.rmtree(unused, ignore_errors=True)
    runtime.compile_bytecode(folder, HOME / "report")
