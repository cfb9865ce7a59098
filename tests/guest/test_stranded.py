"""Tasks that sleep on the backlog though it is empty, and what `top` says if it cannot see that.

The kernel wakes one sleeper each time that it has drained the queue. If no more records come, the
others sleep on for a minute, and no counter moves until they wake.
"""

import json
from contextlib import contextmanager

from support.guests import on
from support.hardened import DEAF_PLUGIN

# Each thread writes messages until the kernel puts it to sleep, and writes none once it wakes.
STRAND = b"""
import os, signal, socket, struct, sys, threading, time
auditd, done = int(sys.argv[1]), threading.Event()
message = struct.pack("=IHHII", 16 + 4000, 1121, 1, 0, 0) + b"x" * 3999 + bytes(1)
def write():
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 9)
    begin.wait()
    while not done.is_set():
        link.send(message)
def asleep():
    return sum("audit_" in open(f"/proc/self/task/{t.native_id}/stack").read() for t in threads)
begin, threads = threading.Event(), [threading.Thread(target=write) for _ in range(60)]
for thread in threads:
    thread.start()
os.kill(auditd, signal.SIGSTOP)
begin.set()
while asleep() < 50:
    time.sleep(0.05)
done.set()
os.kill(auditd, signal.SIGCONT)
open("resumed", "w")
"""
FILL_THE_PLUGIN = (
    "until grep -q sock_alloc_send /proc/$(pidof auditd)/task/*/stack;"
    f" do auditctl -m {'x' * 4000}; done"
)
# It waits until a look at the idle daemon is saved, blocks the daemon, and looks three times more.
LOOK_AROUND_A_BLOCK = f"""
import os, time
from auditlens.host.requests import read_status
from auditlens.top.backlog import BacklogWatch
watch = BacklogWatch(read_status(), sparing=False)
while watch._look_at_daemon(even_if_idle=False):
    time.sleep(0.2)
print(watch._look_at_daemon(even_if_idle=True)["kind"])
os.system({FILL_THE_PLUGIN!r})
for _ in range(3):
    time.sleep(0.5)
    print(watch._look_at_daemon(even_if_idle=False)["kind"])
""".encode()
TOP = "auditlens top --json --no-bpf --duration 3"
LIKE_THE_UNIT = "setpriv --bounding-set -sys_ptrace"


def sleepers_of(guest, pid):
    return guest.check(f"cat /proc/{pid}/task/*/stack").count("audit_receive+")


def start_deaf_plugin(guest):
    guest.spoiled = True
    guest.put("/etc/audit/plugins.d/deaf.conf", DEAF_PLUGIN.encode())
    guest.check("cp /usr/bin/sleep /usr/local/bin/deaf; kill $(pidof auditd)")
    guest.check("while pidof auditd; do sleep 0.1; done; auditd")


@contextmanager
def stranded_process(guest):
    guest.put("strand.py", STRAND)
    guest.check("auditctl -b 4 --backlog_wait_time 150000")
    with guest.running("python3 strand.py $(pidof auditd)") as pid:
        guest.check("until [ -e resumed ]; do sleep 0.1; done")
        guest.check("until auditctl -s | grep -qx 'backlog 0'; do sleep 0.1; done")
        yield pid


@on("6.12", slow=["5.10", "6.1", "7.x"])
def test_sleepers_that_cannot_be_seen_do_not_give_none(guest):
    guest.spoiled = True
    assert json.loads(guest.check(f"{LIKE_THE_UNIT} {TOP}"))["verdict"] == "none"
    with stranded_process(guest) as pid:
        blind = json.loads(guest.check(f"{LIKE_THE_UNIT} {TOP}"))
        seeing = json.loads(guest.check(TOP))
        assert sleepers_of(guest, pid) > 0
    assert blind["verdict"] == "unknown" and f"python3 ({pid})" in blind["summary"]
    assert seeing["verdict"] == "backlog" and f"python3 ({pid})" in seeing["backlog"]["asleep_now"]
    assert seeing["backlog"]["hidden_sleepers"] == []


@on(slow=["6.1", "6.12"])
def test_a_blocked_plugin_is_named_though_no_counter_moves(guest):
    start_deaf_plugin(guest)
    # The plugin's socket is filled first, as the kernel drops records while auditd is stopped.
    guest.check(FILL_THE_PLUGIN)
    with stranded_process(guest):
        profile = json.loads(guest.check(TOP))
    assert (profile["verdict"], profile["backlog"]["asleep_s"]) == ("backlog", 0)
    assert profile["backlog"]["stall"] == "blocked"
    assert f"waits for its plugin deaf ({guest.check('pidof deaf').strip()})." in profile["summary"]


@on("6.12", slow=["5.10", "6.1", "7.x"])
def test_an_idle_daemon_is_left_alone_until_it_has_run(guest):
    start_deaf_plugin(guest)
    kinds = guest.check("python3", LOOK_AROUND_A_BLOCK).split()
    assert kinds == ["auditd", "plugin", "plugin", "plugin"]
