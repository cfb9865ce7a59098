"""`top` in the middle of a stall, and on hosts that lose records or log a lot without one."""

import errno
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from auditlens.lab.audit import AUDIT_LOG, start_auditd
from auditlens.lab.machine import Machine
from support.guests import AS_ADMIN, LOOP, QUICK, TestGuest, on, until_measuring
from support.hardened import DEAF_PLUGIN
from support.systemd import cloud_kernel

ICOUNT = on("6.12-icount", slow=["6.1-icount"])
FLOODER = f"{LOOP} -d /work/tree open-close 100 6000"
STOP, RESUME = "kill -STOP $(pidof auditd)", "kill -CONT $(pidof auditd)"
UNTIL_FLOODERS_SLEEP = (
    "until [ \"$(sed -n 's/.*(loop) \\(.\\).*/\\1/p' /proc/[0-9]*/stat | sort -u)\" = D ];"
    " do sleep 0.1; done 2>/dev/null"
)
# It stalls the host before, while or after top loads, and times the verdict and the end.
TIME_THE_VERDICT = f"""
import json, os, subprocess, sys, time
when, stall, *options = sys.argv[1:]
if when == "before":
    os.system(stall)
    os.system({UNTIL_FLOODERS_SLEEP!r})
start, logged = time.monotonic(), os.path.getsize("/var/log/audit/audit.log")
top = subprocess.Popen(["auditlens", "top", *options], stdout=subprocess.PIPE, text=True)
if when == "after":
    os.system(f"top={{top.pid}}; " + {until_measuring("$top")!r})
while when == "loading" and "type=BPF" not in open("/var/log/audit/audit.log").read()[logged:]:
    time.sleep(0.005)
if when != "before":
    start = time.monotonic()
    os.system(stall)
text = top.stdout.readline()
first = time.monotonic() - start
text += top.stdout.read()
print(json.dumps([first, top.wait(), time.monotonic() - start, text]))
""".encode()
TRICKLE = """
import os, sys, time
start, rate = time.monotonic(), int(sys.argv[1])
for n in range(10**9):
    os.close(os.open("/work/tree/src/0/0.c", os.O_RDONLY))
    time.sleep(max(start + n / rate - time.monotonic(), 0))
"""
DEAF_LISTENER = """
import socket, time
link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 9)
link.bind((0, 1))
time.sleep(999)
"""


def watch_tree(guest):
    guest.check("mkdir -p tree/src/0; touch tree/src/0/0.c; ln -s /usr/bin/python3 trickle")
    guest.put("trickle.py", TRICKLE.encode())
    guest.rules("-w /work/tree -p r -k tree")


def codes(profile):
    return {finding["code"]: finding["text"] for finding in profile["findings"]}


@ICOUNT
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_stopped_auditd_is_named_within_5_s(guest, when, record_property):
    """The instruction clock counts, so these times do not depend on this machine."""
    watch_tree(guest)
    guest.check("auditctl -b 64")
    stall = f"{STOP}; for n in 1 2 3; do setsid {FLOODER} >/dev/null 2>&1 & done"
    seconds, status, until_exit, text = json.loads(
        guest.check(f"python3 - {when} '{stall}' --json", TIME_THE_VERDICT)
    )
    guest.spoiled = True
    record_property("verdict_and_exit_seconds", (round(seconds, 2), round(until_exit, 2)))
    profile = json.loads(text)
    assert status == 0 and seconds < 5
    assert profile["verdict"] == "backlog" and "auditd is stopped" in profile["summary"]
    assert sum(name.startswith("loop (") for name in profile["backlog"]["asleep_now"]) >= 2


@on(slow=["6.1-icount", "6.12-icount"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_long_run_gives_the_verdict_first(guest, when, record_property):
    watch_tree(guest)
    guest.check("auditctl -b 64")
    stall = f"{STOP}; setsid {FLOODER} >/dev/null 2>&1 &"
    first, status, _, text = json.loads(
        guest.check(f"python3 - {when} '{stall}' --duration 20", TIME_THE_VERDICT)
    )
    guest.spoiled = True
    record_property("seconds", round(first, 2))
    assert status == 0 and first < 5 and text.startswith("backlog: ") and "20.0 s of" in text


@on(slow=["6.1-icount", "6.12-icount"])
def test_a_stall_that_begins_while_programs_load(guest, record_property):
    """Each load then sleeps on the backlog. The stall begins once the first has been loaded."""
    watch_tree(guest)
    guest.check("auditctl -b 64")
    stall = f"{STOP}; for n in 1 2 3; do setsid {FLOODER} >/dev/null 2>&1 & done"
    first, status, _, text = json.loads(
        guest.check(f"python3 - loading '{stall}'", TIME_THE_VERDICT)
    )
    guest.spoiled = True
    record_property("seconds", round(first, 2))
    assert status == 0 and first < 2 and text.startswith("backlog: ")


@on(slow=["6.1-icount", "6.12-icount"])
def test_when_our_own_calls_are_caught_in_the_stall(guest, record_property):
    """Python's own start is most of the wait, so the time is held against that."""
    guest.spoiled = True
    guest.check(f"auditctl -b 64; auditctl -a always,exit -F arch=b64 -S all -F auid=1000; {STOP}")
    guest.check(f"{AS_ADMIN} python3 -c pass")  # this fills the queues
    seconds, clock = [], "cut -d' ' -f1 /proc/uptime"
    for command in ("python3 -c pass", "auditlens top --duration 2"):
        start, *lines, end = guest.check(f"{clock}; {AS_ADMIN} {command}; {clock}").splitlines()
        seconds.append(round(float(end) - float(start), 1))
    record_property("python_and_top_seconds", seconds)
    assert lines[0].startswith("backlog: ") and "auditd is stopped" in lines[0]
    assert seconds[1] < 2.2 * seconds[0]


HELD_UP_MID_ANSWER = b"""
import time
from auditlens.host import netlink, requests
requests._RECEIVE_BUFFER, receive, pauses = 4096, requests._receive, [1.5]
ports = []
def late(link, sender):
    ports.append(link.getsockname())
    time.sleep(pauses.pop() if pauses else 0)
    return receive(link, sender)
requests._receive = late
try:
    requests._exchange(requests.AUDIT_LIST_RULES)
except OSError as error:
    print(error.errno)
pauses.append(1.5)
print(len(netlink.read_rules()), len(set(ports)))
"""


@on("6.12", slow=["6.1"])
def test_an_answer_that_overruns_the_socket_is_asked_for_again(guest):
    error, rules, ports = map(int, guest.check("python3", HELD_UP_MID_ANSWER).split())
    assert (error, rules) == (errno.ENOBUFS, 37)
    assert ports == 3  # so that the rest of one answer cannot overrun the socket of the next


ON_A_TAKEN_PORT = b"""
import itertools, socket
from auditlens.host import netlink, requests
requests._serials = itertools.count(7)
holder = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, requests.NETLINK_AUDIT)
holder.bind((requests._LOWEST_PORT + 7, 0))
print(len(netlink.read_rules()), next(requests._serials))
"""


@on("6.12")
def test_a_port_that_is_taken_is_passed_over(guest):
    rules, next_serial = map(int, guest.check("python3", ON_A_TAKEN_PORT).split())
    assert (rules, next_serial) == (37, 9)


@on(slow=["6.1", "6.12"])
def test_a_loss_is_backlog_though_nothing_sleeps_and_is_remembered(guest):
    watch_tree(guest)
    guest.check("auditctl -r 20")
    with guest.running("./trickle -S trickle.py 30"):
        profile = guest.json("top --json --duration 2")
    assert profile["verdict"] == "backlog" and "rate limit of 20" in profile["summary"]
    assert profile["backlog"]["lost"] and not profile["backlog"]["asleep_s"]
    guest.check("auditctl -r 0")
    guest.await_log()
    lost, profile = guest.status()["lost"], guest.json("top --json --duration 1 --no-bpf")
    assert (profile["backlog"]["lost"], profile["backlog"]["lost_since_boot"]) == (0, lost)
    assert f"{lost:,} records since boot" in codes(profile)["lost-earlier"]
    assert f"{lost:,} lost since boot" in guest.check("auditlens doctor --no-bpf")


@on(slow=["6.1-icount", "6.12-icount"])
@pytest.mark.parametrize("way", ["", "--no-bpf"])
def test_gigabytes_a_day_beside_a_busy_core_are_a_flood(guest, way):
    watch_tree(guest)
    guest.clear_log()
    with guest.running("./trickle -S trickle.py 60"), guest.running(f"{LOOP} empty 1000000 600"):
        guest.check(f"until grep -q trickle {AUDIT_LOG}; do sleep 0.1; done")
        size = f"cut -d' ' -f1 /proc/uptime; stat -c %s {AUDIT_LOG}"
        start, before, end, after = map(float, guest.check(f"{size}; sleep 1; {size}").split())
        profile = guest.json(f"top --json --duration 3 {way}")
    assert profile["verdict"] == "flood" and profile["audit_cpu_percent"] < 3
    assert (profile["culprit"]["comm"], profile["rules"][0]["key"]) == ("trickle", "tree")
    volume = profile["volume"]
    assert volume["host_bytes_per_day"] == pytest.approx(
        86400 * (after - before) / (end - start), rel=0.1
    )
    assert volume["events_per_s"] == pytest.approx(60, rel=0.05)
    assert volume["host_events_per_s"] == pytest.approx(60, rel=0.05)


@on(slow=["6.1", "6.12"])
def test_with_bpf_the_time_asleep_goes_to_the_process_that_waited(guest):
    watch_tree(guest)
    guest.check("auditctl -b 64")
    job = f"{STOP}; (sleep 2; {RESUME}) & {LOOP} -d /work/tree open-close 3000; wait"
    profile = guest.json(f"top --json --continuous -- sh -c '{job}'")
    row = next(row for row in profile["processes"] if row["comm"] == "loop")
    assert profile["way"]["name"] == "bpf" and guest.status()["backlog_wait_time_actual"]
    assert 0.5 < row["asleep_s"] < profile["duration_s"]


@on("6.1", slow=["6.12"])
def test_a_plugin_that_does_not_read_and_a_listener_that_lags(guest):
    guest.spoiled = True
    watch_tree(guest)
    guest.check("cp /usr/bin/sleep /usr/local/bin/deaf; ln -s /usr/bin/python3 journal")
    guest.check("cp /usr/bin/cat /usr/local/bin/eager")
    guest.put("/etc/audit/plugins.d/deaf.conf", DEAF_PLUGIN.encode())
    eager = DEAF_PLUGIN.replace("deaf", "eager").replace("args = 999\n", "")
    guest.put("/etc/audit/plugins.d/eager.conf", eager.encode())
    guest.put("listen.py", DEAF_LISTENER.encode())
    guest.check("sed -i 's/^q_depth.*/q_depth = 50/' /etc/audit/auditd.conf; kill $(pidof auditd)")
    guest.check("while pidof auditd; do sleep 0.1; done; auditd; auditctl -b 64")
    with guest.running("./journal -S listen.py") as listener, guest.running(FLOODER):
        profile = guest.json("top --json --duration 4")
    assert profile["verdict"] == "backlog"
    assert f"waits for its plugin deaf ({guest.check('pidof deaf').strip()})." in profile["summary"]
    assert codes(profile)["slow-listener"].startswith(f"journal ({listener}) gets a multicast copy")


@dataclass(frozen=True)
class WithDisk(Machine):
    disk: Path = Path()

    def boot_options(self, folder):
        drive = ("-drive", f"id=disk,if=none,format=raw,file={self.disk}")
        return [*super().boot_options(folder), drive, ("-device", "nvme,serial=1,drive=disk")]


@pytest.mark.slow
@pytest.mark.parametrize("version", ["6.1", "6.12"])
def test_a_frozen_log_disk(own_guests, tmp_path, version):
    subprocess.check_output(["/sbin/mke2fs", "-qt", "ext4", disk := tmp_path / "disk", "200M"])
    with TestGuest(WithDisk(str(cloud_kernel(version)), append=QUICK, disk=disk), 200) as guest:
        guest.check("mount -t ext4 /dev/nvme0n1 /var/log/audit; chmod 750 /var/log/audit")
        start_auditd(guest)
        watch_tree(guest)
        guest.check("fsfreeze --freeze /var/log/audit")
        with guest.running(FLOODER):
            profile = guest.json("top --json")
    assert profile["verdict"] == "backlog" and "auditd waits for its disk" in profile["summary"]
    assert profile["duration_s"] < 5
