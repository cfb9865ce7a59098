"""arm64, and a kernel that is given as a file."""

import json

import pytest

from auditlens.lab.machine import Machine
from support import FIXTURES
from support.guests import LOOP, QUICK, TestGuest, on
from support.monitor import assert_entries_are_the_kernels
from support.systemd import cloud_kernel

RECORD = "record -o - --duration 0.05"
ARM_RULES = """
-a always,exit -F arch=b64 -S getpid,openat -F uid=7 -k native
-w /etc -p wa -k folder
-w /etc/passwd -p wa -k file
-a never,exit -F arch=b32 -S open -F uid=8
-a always,exit -F arch=b64 -S reboot
"""


@on("6.12-arm64", slow=["6.1-arm64"])
def test_record_on_arm64_and_its_cycles_reach_correlate(guest, cli, tmp_path):
    assert guest.rules(ARM_RULES) == []
    record = guest.json(RECORD)
    assert_entries_are_the_kernels(guest, record["entries"])
    assert (record["kernel"]["arch"], len(record["entries"])) == ("aarch64", 4)
    assert record["latency"]["probe"] == ("kprobe" if guest.machine.kernel == "6.1" else "fentry")
    row = guest.json(f"latency --json --probe kprobe -- {LOOP} getpid 2000")["syscalls"][0]
    assert (row["name"], row["number"], row["samples"]) == ("getpid", 172, 2000)

    # QEMU's cycle counter runs at 1 GHz, so cycles must be about the loop's own nanoseconds.
    per_call = record["bench"]["per_call"]
    assert 0.5 < per_call["cycles"] / per_call["ns"] < 2
    (tmp_path / "arm.json").write_text(json.dumps(record))
    pairs = cli("correlate", tmp_path, "--json").json["pairs"]
    assert {(p["y"], p["source"], p["verdict"]) for p in pairs} == {
        ("cycles", "emulated", "undefined")
    }
    assert cli("report", tmp_path).status == 0


@pytest.mark.slow
def test_record_on_a_cloud_kernel_given_as_a_file(own_guests):
    with TestGuest(Machine(str(cloud_kernel()), append=QUICK)) as guest:
        guest.rules((FIXTURES / "mixed.rules").read_text())
        record = guest.json(RECORD)
        assert_entries_are_the_kernels(guest, record["entries"])
    assert "cloud" in record["kernel"]["release"] and record["latency"]["samples"] > 0
