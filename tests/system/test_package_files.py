"""What the packages hold, and their commands that only read files. These need no guest."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pyarrow
import pytest

from auditlens.lab.cache import run_tool
from support import FIXTURES, ROOT
from support.logs import Log
from support.packages import build

pytestmark = pytest.mark.xdist_group("packages")


@pytest.fixture(scope="module")
def single_file(dist):
    return next(dist.glob("auditlens-*-x86_64"))


@pytest.fixture(scope="module")
def unpacked(dist, tmp_path_factory):
    run_tool(
        ["dpkg-deb", "-x", next(dist.glob("*-1_*.deb")), root := tmp_path_factory.mktemp("deb")]
    )
    return root


@pytest.fixture(params=["package", "single file"])
def program(request, unpacked, single_file):
    """To run on this machine, so only for commands that read files."""
    return unpacked / "usr/bin/auditlens" if request.param == "package" else single_file


def run(*words, **options):
    return subprocess.run(words, capture_output=True, text=True, **options)


def test_no_file_needs_a_newer_glibc_or_a_foreign_folder(unpacked, single_file, tmp_path):
    """By binutils' reading, since the build checks with another library."""
    run_tool([sys.executable, "-m", "zipfile", "-e", single_file, tmp_path])
    files = [single_file, *filter(Path.is_file, [*unpacked.rglob("*"), *tmp_path.rglob("*")])]
    native = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    text = run_tool(["readelf", "--wide", "--dynamic", "--version-info", *native]).decode()
    assert len(native) > 100
    assert max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", text))) <= 28
    folders = ":".join(re.findall(r"Library r(?:un)?path: \[(.*)\]", text)).split(":")
    assert all(folder.startswith("$ORIGIN") for folder in folders)


def test_what_the_packages_hold(dist, unpacked):
    assert os.readlink(unpacked / "usr/bin/auditlens") == "../lib/auditlens/bin/auditlens"
    rpm = run_tool(["rpm", "-qlp", next(dist.glob("*-1.*.rpm"))]).decode().split()
    for name in (
        "lib/systemd/system/auditlens-record.timer",
        "lib/systemd/system/auditlens-watch.service",
        "lib/systemd/system/auditlens-export.service",
        "share/man/man1/auditlens.1.gz",
        "share/bash-completion/completions/auditlens",
        "share/doc/auditlens/licenses/libbpf.txt",
    ):
        assert (unpacked / "usr" / name).stat().st_size and f"/usr/{name}" in rpm
    assert (unpacked / "usr/share/zsh/vendor-completions/_auditlens").exists()
    assert "/usr/share/zsh/site-functions/_auditlens" in rpm
    listing = run_tool(["dpkg-deb", "-c", next(dist.glob("*-1_*.deb"))]).decode().splitlines()
    assert all(re.match(r"(l.{9}|....r-.r-.) root/root ", line) for line in listing)


def test_python_takes_nothing_from_its_surroundings(program, tmp_path):
    for name in ("argparse", "sitecustomize", "msvcrt", "auditlens"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('foreign code ran')")
    foreign = dict.fromkeys(("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "HOME"), str(tmp_path))
    before = sorted(tmp_path.iterdir())
    words = ("skew", FIXTURES / "record-format-1.json")
    done = run(program, *words, cwd=tmp_path, env={**foreign, "PYTHONVERBOSE": "1"})
    assert (done.returncode, done.stderr) == (0, "") and "37 entries" in done.stdout
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    "words",
    [
        ("export", "--dashboard"),
        ("oneliners",),
        ("rules", "optimize", FIXTURES / "mixed.rules"),
        ("log", "audit.log", "--json"),
    ],
    ids=lambda words: " ".join(Path(word).name for word in words),
)
def test_it_answers_as_a_clone_does(program, words, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = Log().call(times=500)
    Path("audit.log").write_text("".join(line for event in log.events for line in event))
    done, expected = run(program, *words), cli(*words)
    assert (done.returncode, done.stdout) == (expected.status, expected.stdout) and done.stdout


def test_a_command_that_needs_more_says_where_to_run_it(program):
    done = run(program, "report", FIXTURES / "record-format-1.json")
    assert done.returncode == 2 and "auditlens-report" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_single_file_that_was_cut_short_says_so(single_file, tmp_path):
    (part := tmp_path / "auditlens").write_bytes(single_file.read_bytes()[: 1 << 20])
    part.chmod(0o755)
    done = run(part, "--version")
    assert done.returncode == 2 and "cut short" in done.stderr


def test_units_name_the_copy_that_wrote_them(program):
    assert f"ExecStart=-{program.resolve()} record" in run(program, "service").stdout


def test_without_micromamba_the_build_names_it(tmp_path):
    done = run(
        sys.executable, ROOT / "scripts/build_packages.py", tmp_path, env={"PATH": "/absent"}
    )
    assert done.returncode == 2 and "install micromamba" in done.stderr


@pytest.mark.slow
def test_the_report_package_runs_the_analysis(tmp_path):
    for deb in build(tmp_path / "dist").glob("*.deb"):
        run_tool(["dpkg-deb", "-x", deb, tmp_path])
    program, record = tmp_path / "usr/bin/auditlens", FIXTURES / "record-format-1.json"
    text = "".join(line for event in Log().call(times=500).events for line in event)
    (log := tmp_path / "audit.log.zst").write_bytes(pyarrow.compress(text.encode(), "zstd"))
    for words in (
        ("log", log, "--html", tmp_path / "log.html"),
        ("report", record, "--html", tmp_path / "page.html"),
        ("export", record, "--parquet", tmp_path / "boots.parquet"),
    ):
        done = run(program, *words, env={"HOME": str(tmp_path)})
        assert done.returncode == 0, done.stderr
    assert "data:image/" in (tmp_path / "page.html").read_text()
    assert (tmp_path / "boots.parquet").read_bytes().startswith(b"PAR1")
