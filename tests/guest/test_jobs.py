"""The user's command and other runs are left alone, and real hosts' limits get clear words."""

import json

import pytest

from auditlens.analysis.records import parse_record
from auditlens.lab.audit import DEFAULT_RULES, set_usual_backlog, start_auditd
from auditlens.lab.machine import Machine
from support.guests import LOOP, QUICK, TestGuest, on

# It runs until the file `go` appears, so it is certain to outlast the observation.
JOB = "sh -c 'ulimit -n >limit; touch began; until [ -e go ]; do sleep 0.2; done; touch finished'"
UNTIL_BEGUN = "until [ -e began ]; do sleep 0.2; done"
# A terminal that is closed while top observes a job, as when an ssh connection drops.
HANG_UP = f"""
import os, pty, time
pid, terminal = pty.fork()
if not pid:
    os.execvp("sh", ["sh", "-c", {"exec auditlens top -- " + JOB!r}])
os.system({UNTIL_BEGUN!r})
os.close(terminal)
os.system("until ls /var/lib/auditlens/*.json >/dev/null 2>&1; do sleep 0.3; done; touch go")
print(os.waitpid(pid, 0)[1])
""".encode()


@on("6.12")
@pytest.mark.parametrize("command", ["top", "latency"])
def test_when_the_duration_ends_the_result_comes_and_the_job_goes_on(guest, command):
    guest.check(
        f"ulimit -Sn 20; auditlens {command} --json --duration 0.5 -- {JOB} >result 2>notes &"
        " until grep -q waiting notes; do sleep 0.3; done; echo $! >pid"
    )
    assert json.loads(guest.check("cat result"))["duration_s"] < 3
    assert guest.attached_probes() == "" and guest.check("cat limit") == "20\n"
    guest.check("touch go; while [ -s /proc/$(cat pid)/exe ]; do sleep 0.2; done; test -e finished")


@on("6.12")
def test_a_hang_up_keeps_the_result_and_the_job(guest):
    assert guest.check("python3", HANG_UP) == "0\n"
    text = guest.check("test -e finished && cat /var/lib/auditlens/*; rm -r /var/lib/auditlens")
    assert parse_record(text)["profile"]["scope"] == "the command"


@on(slow=["6.12"])
@pytest.mark.parametrize("name", ["HUP", "TERM"])
def test_a_signal_to_top_alone_prints_the_result(guest, name):
    guest.check(
        f"auditlens top --json -- {JOB} >result 2>notes & {UNTIL_BEGUN}; kill -{name} $!;"
        " until grep -qE 'waiting|goes on' notes; do sleep 0.3; done; touch go; wait $!;"
        " until [ -e finished ]; do sleep 0.2; done"
    )
    assert json.loads(guest.check("cat result"))["scope"] == "the command"


@on("6.1")
def test_record_waits_for_another_runs_probes(guest):
    with guest.running("auditlens top --continuous --duration 600") as top:
        done = guest.run(
            "until grep -q audit_filter /sys/kernel/tracing/enabled_functions; do sleep 0.3; done;"
            " auditlens record -o - --duration 0.05 2>notes &"
            f" until grep -q waiting notes; do sleep 0.2; done; kill {top}; wait $!"
        )
    record = json.loads(done.stdout)
    assert record["bench"] and record["latency"] and "disturbed_by" not in record


@on(slow=["6.1"])
def test_record_drops_timings_that_a_foreign_probe_inflates(guest):
    tracing = "cd /sys/kernel/tracing;"
    guest.check(
        f"{tracing} echo p:p __audit_syscall_exit >kprobe_events; echo 1 >events/kprobes/enable"
    )
    record = guest.json("record -o - --duration 0.05")
    guest.check(f"{tracing} echo 0 >events/kprobes/enable; echo >kprobe_events")
    assert record["bench"] is record["latency"] is None and len(record["entries"]) == 37
    assert "a probe on __audit_syscall_exit" in record["not_measured"]["bench"]


@on("6.1")
def test_a_noexec_mount_is_named_and_top_still_answers(guest):
    noexec = "unshare -m sh -c 'mount --bind /opt /opt; mount -o remount,bind,noexec /opt; {}'"
    for command in ("record -o -", "bench -w getpid"):
        done = guest.run(noexec.format(f"auditlens {command}"))
        assert done.status == 2 and "mounted noexec" in done.stderr and "fix: " in done.stderr
    profile = json.loads(guest.check(noexec.format("auditlens top --json --duration 1")))
    assert profile["verdict"] == "none" and "mounted noexec" in profile["way"]["reason"]


@on("6.1")
def test_a_low_descriptor_limit_is_named(guest):
    for command in ("top --duration 0.2", "record -o -"):
        done = guest.run(f"ulimit -n 16; auditlens {command}")
        assert done.status == 2 and "the limit is 16" in done.stderr and "ulimit -n" in done.stderr


@pytest.mark.slow
def test_512_possible_cpus_fit_in_a_quarter_of_the_units_memory(own_guests, record_property):
    """The kernel makes a per-CPU map for every CPU that could come online."""
    with TestGuest(Machine("6.1", cpus=2, append=f"{QUICK} possible_cpus=512"), 400) as guest:
        set_usual_backlog(guest)
        start_auditd(guest)
        guest.rules(DEFAULT_RULES.read_text())
        assert guest.check("cat /sys/devices/system/cpu/possible") == "0-511\n"
        guest.check("cd /sys/fs/cgroup; echo +memory >cgroup.subtree_control; mkdir unit")
        inside = "echo $$ >/sys/fs/cgroup/unit/cgroup.procs; auditlens"
        timed = json.loads(guest.check(f"{inside} latency --json -- {LOOP} getpid 3000"))
        assert (timed["syscalls"][0]["name"], timed["syscalls"][0]["samples"]) == ("getpid", 3000)
        assert json.loads(guest.check(f"{inside} record -o -"))["latency"]["samples"]
        assert json.loads(guest.check(f"{inside} top --json --duration 1"))["way"]["name"] == "bpf"
        peak_mb = int(guest.check("cat /sys/fs/cgroup/unit/memory.peak")) >> 20
    record_property("peak_mb", peak_mb)
    assert peak_mb < 128
