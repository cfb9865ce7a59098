"""The lab's cache model, against loops whose misses are known, and the verdict against it."""

import os
import shlex

import pytest

from auditlens.analysis import load_boots, load_records
from auditlens.analysis.geometry import Geometry
from auditlens.lab.cache import cached
from auditlens.lab.guest import Guest
from auditlens.lab.image import unpack_packages
from auditlens.lab.machine import Machine
from support.guests import LOOP, QUICK

pytestmark = pytest.mark.usefixtures("own_guests")


def use_qemu_of(suite, folder, monkeypatch):
    """Put that release's QEMU first on the path. It runs with its own libraries."""

    def build(place):
        unpack_packages(suite, "x86_64", ["qemu-system-x86"], place)

    root = cached(f"qemu-{suite}", build) / "root"
    libraries = root / "usr/lib/x86_64-linux-gnu"
    command = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
    command += [root / "usr/bin/qemu-system-x86_64", "-L", root / "usr/share/qemu"]
    command += ["-L", root / "usr/share/seabios"]
    launcher = folder / "qemu-system-x86_64"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    launcher.chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setenv("QEMU_MODULE_DIR", str(libraries / "qemu"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "version", "ways"), [("bookworm", "7.2", 8), ("trixie", "10.", 12)]
)
def test_a_sweep_misses_on_every_line_or_on_none(tmp_path, monkeypatch, suite, version, ways):
    use_qemu_of(suite, tmp_path, monkeypatch)
    with Guest(Machine(icount=True, append=QUICK, cache_model=Geometry(ways=ways))) as guest:
        assert guest.monitor("info version").startswith(version)
        for pages in (ways - 2, ways + 1):  # each page has one line in every set
            guest.check(f"{LOOP} -w {4096 * pages} -l 128 modelled 100 work work work")
        windows = guest.modelled_windows()
    fitting, thrashing = (min(sum(w["misses"]) for w in windows[n : n + 3]) for n in (0, 3))
    assert (fitting, thrashing) == (0, pytest.approx(128 * 100, rel=0.01))
    assert all(128 < w["loads"] / w["calls"] < 150 for w in windows[:3] if not any(w["misses"]))


def test_the_verdict_and_the_cure_are_borne_out(cli, tmp_path):
    """With seven ways, most draws are bad."""
    options = ["--boots", 1, "--draws", 2, "--churn", "--place", "--append", QUICK]
    done = cli("lab", "run", *options, "--cache-model", "--ways", 7, "-o", tmp_path, "--json")
    assert len(done.json["records"]) == 4
    boots = load_boots(tmp_path)
    assert (boots["boot_id"].nunique(), boots["layout"].nunique()) == (1, 4)
    for line in ("", "_second_line"):
        modelled, expected = (boots[f"{kind}_misses{line}"] for kind in ("modelled", "expected"))
        assert list(expected) == pytest.approx(list(modelled), rel=0.25, abs=3)
    placed = boots[boots["label"].str.endswith("placed")]
    assert list(placed["verdict"]) == ["fits"] * 2 and placed["modelled_misses"].max() < 4
    assert boots["l1d_misses"].isna().all() and boots["modelled_loads"].between(400, 700).all()
    for record in load_records(tmp_path).values():
        assert (record["cache_model"]["source"], record["l1d"][0]["ways"]) == ("modelled", 7)


@pytest.mark.slow
def test_draws_without_the_model_are_whole_records(cli, tmp_path):
    words = ["lab", "run", "--boots", 1, "--draws", 2, "--churn", "-o", tmp_path]
    assert cli(*words).status == 0
    first, second = load_records(tmp_path).values()
    assert first["boot_id"] == second["boot_id"] and first["entries"] != second["entries"]
    assert second["latency"]["samples"] and "cache_model" not in second
    assert cli(*words, "--json").json["resumed"] == 1
    assert "other settings (place)" in cli(*words, "--place").stderr
