"""The lab's cache model, against loops whose misses are known, and the verdict against it."""

import json
import os
import re
import shlex
from collections import Counter
from dataclasses import asdict

import pytest

from auditlens.analysis import load_boots, load_records
from auditlens.analysis.geometry import Geometry
from auditlens.analysis.skew import analyse_record
from auditlens.lab.audit import DEFAULT_RULES, load_rules, start_auditd
from auditlens.lab.cache import cached
from auditlens.lab.cache_model import PROCESSES, WINDOWS
from auditlens.lab.draws import DrawPlan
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
    """Seven ways have room for thirty entries, and hardly for the lab's 37."""
    rules, folder = tmp_path / "thirty.rules", tmp_path / "records"
    rules.write_text("\n".join(re.findall("^-a .*", DEFAULT_RULES.read_text(), re.M)[-30:]))
    options = ["--rules", rules, "--boots", 1, "--draws", 2, "--churn", "--place", "-o", folder]
    done = cli("lab", "run", *options, "--cache-model", "--ways", 7, "--append", QUICK, "--json")
    assert len(done.json["records"]) == 4
    boots = load_boots(folder)
    assert (boots["boot_id"].nunique(), boots["layout"].nunique()) == (1, 4)
    for line in ("", "_second_line"):
        modelled, expected = (boots[f"{kind}_misses{line}"] for kind in ("modelled", "expected"))
        assert list(expected) == pytest.approx(list(modelled), rel=0.25, abs=3)
    placed = boots[boots["label"].str.endswith("placed")]
    # The loader cannot know the later tasks, and they crowd about one of its layouts in forty.
    assert len(placed) == 2 and placed["modelled_misses"].min() < 4
    assert boots["l1d_misses"].isna().all() and boots["modelled_loads"].between(400, 700).all()
    for record in load_records(folder).values():
        assert (record["cache_model"]["source"], record["l1d"][0]["ways"]) == ("modelled", 7)
        if "placing" in record["lab"]:
            record["competitors"]["tasks"] = None
            assert record["lab"]["placing"]["placed"] and analyse_record(record).verdict == "fits"


@pytest.mark.slow
def test_draws_without_the_model_are_whole_records(cli, tmp_path):
    words = ["lab", "run", "--boots", 1, "--draws", 2, "--churn", "-o", tmp_path]
    assert cli(*words).status == 0
    first, second = load_records(tmp_path).values()
    assert first["boot_id"] == second["boot_id"] and first["entries"] != second["entries"]
    assert second["latency"]["samples"] and "cache_model" not in second
    assert cli(*words, "--json").json["resumed"] == 1
    assert "other settings (place)" in cli(*words, "--place").stderr


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["5.10", "6.1", "6.12", "7.x"])
def test_the_competing_lines_are_those_that_the_kernel_touches(kernel):
    with Guest(Machine(kernel, icount=True, cache_model=Geometry())) as guest:
        start_auditd(guest)
        load_rules(guest, DEFAULT_RULES.read_text())
        plan = json.dumps(asdict(DrawPlan("", 1, None, modelled=True, place_command=None)))
        drawn = json.loads(guest.check("python3 -S -m auditlens.lab.draws", plan.encode()))
        windows = guest.modelled_windows()
    found = drawn["record"]["competitors"]
    busy = {at // 64 for w in windows for at, calls in w["lines"] if calls == w["calls"]}
    tasks = found["tasks"]
    assert len(tasks["addresses"]) == PROCESSES
    for task, context, *lines in ([int(at, 16) for at in row] for row in tasks["addresses"]):
        lines += (task + offset for offset in tasks["task_offsets"])
        lines += (context + offset for offset in tasks["context_offsets"])
        assert sum(at // 64 not in busy for at in lines) <= 2 and len(lines) > 14
    # Per-CPU data is known only by its offset in the page.
    sets = {line % 64 for line in busy}
    assert all(int(at, 16) // 64 % 64 in sets for at in found["shared"].values())
    # The first windows are of getpid. None of the kernel image's lines in them may be unknown.
    quietest = min(windows[:WINDOWS], key=lambda window: len(window["lines"]))
    variables = {at // 64 for at, _ in quietest["lines"] if at >= 0xFFFFFFFF80000000}
    assert variables <= {int(at, 16) // 64 for at in found["shared"].values()}
    assert all(int(at, 16) // 64 in busy for at in found["fields"][-5:])
    stacks = Counter(line % 64 for line in busy if line * 64 >> 40 == 0x7F)
    assert len(stacks) >= PROCESSES and max(stacks.values()) <= 2
    rare = [at for at, calls in windows[0]["lines"] if calls < windows[0]["calls"] / 2]
    assert found["stack"] == ("fixed" if kernel == "5.10" else "random")
    assert kernel == "5.10" or len(rare) > 10
