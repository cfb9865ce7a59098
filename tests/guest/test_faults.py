"""Whatever happens to a recording: a clear message, no partial record, and nothing left loaded."""

import json

import pytest

from auditlens.analysis.records import parse_record
from support.guests import on

RECORD = "auditlens record -o records --duration"
PROBES = "/sys/kernel/tracing/enabled_functions"
UNTIL_ATTACHED = f"until grep -q audit_filter {PROBES}; do sleep 0.05; done"
KILL_AT_RANDOM = """
import random, subprocess, time
command = "{} 0.2".split()
for _ in range(2):
    start = time.monotonic()
    subprocess.run(command, check=True)
whole, rng = time.monotonic() - start, random.Random(1)
for n in range({kills}):
    process = subprocess.Popen(command)
    time.sleep(whole * (n + rng.random()) / {kills})
    process.kill()
    print("status", process.wait())
"""


def records(guest):
    """All that the folder shows must be whole."""
    names = guest.check("ls records 2>/dev/null; true").split()
    return [parse_record(guest.check(f"cat records/{name}")) for name in names]


def assert_stopped_cleanly(guest, done, words):
    assert (done.status, done.stdout) == (2, "") and words in done.stderr
    assert "Traceback" not in done.stderr and "fix: " in done.stderr
    assert guest.check("ls -A records 2>/dev/null; true") == ""
    assert_nothing_loaded(guest)


def assert_nothing_loaded(guest):
    assert guest.attached_probes() == "" and guest.loaded_programs() == 0


def meanwhile(guest, fault):
    return guest.run(f"{RECORD} 3 & {UNTIL_ATTACHED}; {fault}; wait $!")


@on(slow=["6.1"])
def test_kill_9_at_50_random_moments(guest, record_property):
    kills = 50
    output = guest.check("python3", KILL_AT_RANDOM.format(RECORD, kills=kills).encode(), 600)
    record_property("killed", killed := output.count("status -9"))
    assert killed >= kills // 2 and 2 <= len(records(guest)) <= 2 + kills
    assert_nothing_loaded(guest)


@on("6.1")
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("size=4k", "No space left on device"),
        pytest.param("ro", "Read-only file system", marks=pytest.mark.slow),
    ],
)
def test_a_full_or_read_only_folder(guest, options, words):
    guest.check(f"mkdir records; mount -t tmpfs -o {options} none records")
    assert_stopped_cleanly(guest, guest.run(f"{RECORD} 0.05"), words)
    guest.check("umount records")


@on("6.1")
def test_two_recorders_take_turns(guest):
    done = meanwhile(guest, f"{RECORD} 0.05")
    assert done.status == 0 and "another auditlens is recording" in done.stderr
    first, second = records(guest)
    assert first["entries"] == second["entries"]
    assert_nothing_loaded(guest)


@on("6.1")
def test_rules_reloaded_mid_record(guest):
    done = meanwhile(guest, "(auditctl -D; auditctl -R /tmp/lab.rules) >/dev/null")
    assert_stopped_cleanly(guest, done, "the rules were reloaded during the recording")


@on(slow=["6.1"])
def test_a_cpu_taken_offline(guest):
    done = meanwhile(guest, "echo 0 >/sys/devices/system/cpu/cpu1/online")
    assert_stopped_cleanly(guest, done, "the online CPUs changed from 0-1 to 0")
    record = json.loads(guest.check("auditlens record -o - --duration 0.05"))
    assert (record["cpu"]["count"], record["bench"]["cpu"]) == (1, 0)
    assert guest.json("top --json --duration 0.5")["overhead"]["probes"]
    guest.check("echo 1 >/sys/devices/system/cpu/cpu1/online")


@on(slow=["6.1"])
def test_a_new_layout_gets_a_new_record_and_old_ones_go(guest):
    command = f"{RECORD} 0.05 --if-changed --keep 1"
    first = guest.check(command)
    assert guest.check(command) == f"unchanged since {first}"
    guest.check("auditctl -a always,exit -F arch=b64 -S reboot -F uid=9")
    assert guest.check(command) != first
    assert [len(record["entries"]) for record in records(guest)] == [38]
