"""Build a .deb, an .rpm and a single file, each with its own Python, and auditlens-report.

bundle/runtime.py fetches the parts, contents.py gathers them, executable.py writes the program, and
formats.py packs it.
"""

from __future__ import annotations

import argparse
import gzip
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from auditlens import __version__, service
from auditlens.analysis.errors import AuditlensError
from auditlens.lab.cache import run_tool
from build_wheel import GENERATED
from bundle import contents, elf
from bundle.executable import write_executable
from bundle.formats import Package, write_deb, write_rpm
from bundle.runtime import ARCH, HOME, Runtime, fetch_runtime, require_micromamba


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def _settle(root: Path) -> None:
    """Drop empty folders, and let only root write, whatever modes the files came with."""
    for path in sorted(root.rglob("*"), reverse=True):
        if path.is_dir() and not any(path.iterdir()):
            path.rmdir()
        elif not path.is_symlink():
            is_program = elf.is_native(path) and path.stat().st_mode & 0o100
            path.chmod(0o755 if path.is_dir() or is_program else 0o644)
    elf.require_old_glibc(root)


def _main_package(runtime: Runtime, gathered: Path, root: Path) -> Package:
    home = root / HOME.relative_to("/")
    shutil.copytree(gathered / "lib", home / "lib", ignore=shutil.ignore_patterns("*.pyc"))
    shutil.copytree(gathered / "licenses", root / "usr/share/doc/auditlens/licenses")
    write_executable(runtime, gathered, program := home / "bin/auditlens", single_file=False)
    (link := root / "usr/bin/auditlens").parent.mkdir()
    link.symlink_to(os.path.relpath(program, link.parent))
    for place, words in GENERATED.items():  # which also shows that every command imports
        text = run_tool([link, *words])
        if place.startswith("share/man/"):
            place, text = f"{place}.gz", gzip.compress(text, mtime=0)
        _write(root / "usr" / place, text)
    for name, unit in service.units_of_the_packages().items():
        _write(root / "usr/lib/systemd/system" / name, unit.encode())
    _settle(root)
    return Package(
        "auditlens",
        "Find out what Linux audit costs a host, why, and what to change",
        "auditlens shows which audit rule and process slow a host or fill its audit.log. It carries"
        " its own Python and libraries. Installing it starts nothing and changes no audit rule.",
        root,
    )


def _report_package(runtime: Runtime, base: Package, root: Path) -> Package:
    licences = root / "usr/share/doc/auditlens-report/licenses"
    contents.gather_report(runtime, root / HOME.relative_to("/") / "report", licences)
    _settle(root)
    return Package(
        "auditlens-report",
        "Libraries with which auditlens compares and draws many records",
        "With these, auditlens also runs report, correlate and compare, writes tables as CSV or"
        " Parquet, and reads logs that zstd has compressed.",
        root,
        base.release,
        base,
    )


def build(out: Path, releases: list[int], with_report: bool) -> list[Path]:
    require_micromamba()
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(2) as pool:
        work = Path(name)
        runtime = fetch_runtime(work / "runtime")
        gathered = contents.gather(runtime, work)
        main = _main_package(runtime, gathered, work / "main")
        write_executable(runtime, gathered, work / "single", single_file=True)
        run_tool([work / "single", "manual"])
        single = Path(shutil.copy(work / "single", out / f"auditlens-{__version__}-{ARCH}"))
        report = _report_package(runtime, main, work / "report") if with_report else None

        packages = []
        for release in releases:
            packages.append(base := replace(main, release=release))
            if report:
                packages.append(replace(report, release=release, extends=base))
        jobs = [
            pool.submit(write, each, out) for each in packages for write in (write_deb, write_rpm)
        ]
        return [single, *(job.result() for job in jobs)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write them")
    parser.add_argument(
        "--release",
        type=int,
        nargs="+",
        default=[1],
        metavar="N",
        help="the packages' release; raise it to ship the same version with newer libraries",
    )
    parser.add_argument("--no-report", action="store_true", help="leave out auditlens-report")
    args = parser.parse_args()
    os.umask(0o022)
    try:
        print(*build(args.folder, args.release, not args.no_report), sep="\n")
    except AuditlensError as error:
        print(f"{error}\n  fix: {error.fix}" if error.fix else error, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
