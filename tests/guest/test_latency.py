"""Sample counts against loops of a known length."""

import json

import pytest

from support.guests import KERNELS, LOOP, on

QUICK = {("5.10", "kprobe"), ("6.1", "fentry"), ("6.12", "fentry"), ("7.x", "fentry")}
PREEMPTIBLE = ("6.12", "7.x")  # as the guests boot them


def getpid_row(latency):
    return next(row for row in latency["syscalls"] if row["name"] == "getpid")


@pytest.mark.parametrize(
    ("guest", "probe"),
    [
        pytest.param(kernel, probe, marks=() if (kernel, probe) in QUICK else pytest.mark.slow)
        for kernel in KERNELS
        for probe in ("fentry", "kprobe")
    ],
    indirect=["guest"],
)
def test_n_calls_give_n_samples_for_that_process_only(guest, probe):
    """While a task is preempted inside an fentry probe, its CPU skips it for every other task.

    So the stranger has a CPU of its own. What a daemon misses there still counts as missed.
    """
    stranger = guest.check(f"taskset -c 1 {LOOP} getpid 100 60 >/dev/null & echo $!")
    timing = f"auditlens latency --json --probe {probe} -- {LOOP} getpid 20000"
    done = guest.run(f"taskset -c 0 {timing}")
    guest.check(f"kill {stranger}")
    if (guest.machine.kernel, probe) == ("5.10", "fentry"):  # only a clone, which has no BTF
        assert done.status == 2 and "try --probe auto" in done.stderr
        return
    latency = json.loads(done.stdout)
    row = getpid_row(latency)
    assert (latency["probe"], row["samples"]) == (probe, 20000)
    if probe == "kprobe" or guest.machine.kernel not in PREEMPTIBLE:
        assert latency["missed"] == 0
    assert sum(count for *_, count in row["histogram"]) == 20000 - row["preempted"]
    assert 0 < row["p50_ns"] <= row["p90_ns"] <= row["p99_ns"] <= row["max_ns"]


@on("6.12")
@pytest.mark.parametrize("probe", ["fentry", "kprobe"])
def test_walks_of_the_inode_hash_are_not_samples(guest, probe):
    guest.rules("-w /etc/passwd -p x")
    script = "import os\nfor _ in range(500): os.chdir('/etc')"
    guest.put("chdir.py", script.encode())
    latency = guest.json(f"latency --json --probe {probe} -- python3 -S chdir.py")
    assert [row["samples"] for row in latency["syscalls"] if row["name"] == "chdir"] == [500]


@on("6.12")
@pytest.mark.parametrize("probe", ["fentry", pytest.param("kprobe", marks=pytest.mark.slow)])
def test_every_walk_is_accounted_for_under_preemption_and_migration(guest, probe):
    guest.rules("\n".join(f"-a always,exit -S getpid -F auid={uid}" for uid in range(7000, 7300)))
    script = f"""
        for n in 1 2 3 4 5; do {LOOP} getpid 4000 & loops="$loops $!"; done
        for round in 1 2 1 2 1 2; do for p in $loops; do taskset -p $round $p; done; done
        wait; true"""
    guest.put("crowd.sh", script.encode())
    latency = guest.json(f"latency --json --probe {probe} -- sh crowd.sh 2>/dev/null")
    row = getpid_row(latency)
    assert row["preempted"] > 0
    assert row["samples"] <= 20000 + 10  # the shell asks for its own id too
    assert row["samples"] + latency["missed"] >= 20000
    # A walk that waited out other tasks' time slices would take milliseconds.
    assert row["mean_ns"] < 3 * row["p90_ns"]
