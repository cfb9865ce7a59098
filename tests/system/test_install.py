import os
import shutil
import subprocess
import sys

import pytest

from support import FIXTURES, ROOT


@pytest.fixture
def source(tmp_path):
    ignore = shutil.ignore_patterns(
        ".*", "build", "out", "objects", "bin", "dist", "shipped", "syscalls.json", "*.egg-info"
    )
    return shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=ignore)


def install(source, target, **environment):
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", target, source]
    return subprocess.run(pip, env={**os.environ, **environment}, capture_output=True, text=True)


def test_an_installed_copy_is_whole_and_runs_outside_the_checkout(source, tmp_path):
    site = tmp_path / "site"
    assert install(source, site).returncode == 0
    assert {path.name for path in site.iterdir() if "." not in path.name} == {"auditlens", "bin"}
    for pattern in (
        "bpf/objects/*/latency.bpf.o",
        "bench/bin/*/loop",
        "lab/init.sh",
        "lab/*.rules",
    ):
        assert list((site / "auditlens").glob(pattern))
    command = [sys.executable, "-m", "auditlens", "skew", FIXTURES / "record-format-1.json"]
    assert "37 entries can reach 8 sets" in subprocess.check_output(command, cwd=site, text=True)


def test_a_missing_compiler_is_named_with_its_package(source, tmp_path):
    done = install(source, tmp_path / "site", CLANG="no-such-clang")
    assert done.returncode != 0
    assert "apt-get install clang gcc libbpf-dev" in done.stderr


def test_without_apt_the_missing_packages_are_named(tmp_path):
    script = ["/bin/sh", ROOT / "scripts/system-packages", "dash:/bin/sh", "qemu:no-such-program"]
    done = subprocess.run(script, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert (done.returncode, done.stderr.split(":")[-1]) == (2, " qemu\n")
