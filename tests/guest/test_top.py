"""The counts of `top`, against audit.log and the kernel's own tracer."""

import json
import re
from collections import Counter

from auditlens.analysis.records import parse_record
from auditlens.lab.audit import AUDIT_LOG
from support.guests import KERNELS, LOOP, on, until_measuring

RULES = """
-a never,exit -F arch=b64 -S chmod -F a1=0x1c0
-w /work/d/watched -p wa -k file
-a always,exit -F arch=b64 -S chmod -F success=0 -k failed
-w /work/d -p wa -k folder
-a always,exit -F arch=b64 -S getppid -F a0=0x77
-a always,exit -F arch=b64 -S all -F auid=7000 -k nobody
"""
JOB = b"""
import ctypes
libc = ctypes.CDLL(None)
calls = ("watched", 0o600, 11), ("other", 0o600, 23), ("other", 0o700, 7), ("../no", 0, 5)
for name, mode, times in calls:
    for _ in range(times):
        libc.chmod(f"/work/d/{name}".encode(), mode)
for _ in range(37):
    libc.syscall(110, 0x77)
"""
# This job waits, so that the tool and the tracer count from the same moment.
ON_SIGNAL = b"import signal; signal.signal(10, lambda *_: 0); signal.pause()%bsignal.pause()" % JOB
# The tracer counts calls of audit_filter_rules in the job's own process.
TRACED = b"""
T=/sys/kernel/tracing
symbol=$(grep -o 'audit_filter_rules[^ ]*' /proc/kallsyms | grep -v cold | head -1)
echo "p:evaluate $symbol" >$T/kprobe_events
echo 'comm == "job"' >$T/events/kprobes/evaluate/filter
echo 8192 >$T/buffer_size_kb; echo >$T/trace; echo 1 >$T/events/kprobes/evaluate/enable
"""


def interrupt(guest, top):
    wait = f"while [ -s /proc/{top}/exe ]; do sleep 0.2; done"
    return json.loads(guest.check(f"kill -INT {top}; {wait}; cat /tmp/background"))


def stage(guest, rules):
    guest.check("mkdir d; touch d/watched d/other; ln -s /usr/bin/python3 job")
    guest.put("job.py", JOB)
    assert guest.rules(rules) == []
    guest.clear_log()


@on(*KERNELS)
def test_matches_equal_the_events_in_the_log(guest):
    stage(guest, RULES)
    profile = guest.json("top --json --continuous -- ./job -S job.py")
    whole = "\n".join(guest.log())  # loading BPF programs is logged too
    stamps = set(re.findall(r'type=SYSCALL (\S+) .* comm="job"', whole))
    log = "\n".join(line for line in whole.splitlines() if line.split()[1] in stamps)
    logged = Counter(
        key or None for key in re.findall(r'type=SYSCALL .* key=(?:"(\w+)"|\(null\))', log)
    )
    always = {
        r["key"]: r["matches"] for r in profile["rules"] if r["action"] == "always" and r["matches"]
    }
    assert always == logged == {"file": 11, "folder": 23, "failed": 5, None: 37}
    assert [r["matches"] for r in profile["rules"] if r["action"] == "never"] == [7]
    # Each event also has an EOE record, which auditd does not write.
    assert profile["processes"][0]["records"] == len(log.splitlines()) + logged.total()
    assert next(r for r in profile["rules"] if r["key"] == "file")["evaluations"] >= 11


@on("6.1", slow=["5.10", "6.12", "7.x"])
def test_evaluations_equal_the_tracers_count(guest):
    stage(guest, RULES.replace("-w /work/d/watched -p wa -k file", ""))
    guest.check("sh", TRACED)
    guest.put("job.py", ON_SIGNAL)
    watch = "auditlens top --json --continuous --duration 60 --pid"
    with guest.running("./job -S job.py") as pid, guest.running(f"{watch} {pid}") as top:
        paused = f"until grep -q '^34 ' /proc/{pid}/syscall; do sleep 0.2; done"
        last_call = f"until [ $(grep -c syscall=110 {AUDIT_LOG}) = 37 ]; do sleep 0.2; done"
        guest.check(f"{until_measuring(top)}; {paused}")
        guest.check(f"echo >/sys/kernel/tracing/trace; kill -USR1 {pid}; {last_call}; {paused}")
        traced = int(guest.check("grep -c evaluate: /sys/kernel/tracing/trace"))
        profile = interrupt(guest, top)
    guest.check("cd /sys/kernel/tracing; echo 0 >events/kprobes/enable; echo >kprobe_events")
    assert sum(row["evaluations"] for row in profile["rules"]) == traced > 150


@on(slow=["6.12"])
def test_a_cgroup_and_a_saved_profile(guest, cli, tmp_path):
    guest.check(f"mkdir -p /sys/fs/cgroup/shop/web; cp {LOOP} '<b>[red]'")
    inside = "sh -c 'echo $$ >/sys/fs/cgroup/shop/web/cgroup.procs; exec ./?b* getpid 100 600'"
    with guest.running(inside) as pid, guest.running(f"{LOOP} read 100 600"):
        guest.check("auditlens top --duration 1.5 --cgroup shop -o r.json")
    saved = guest.check("cat r.json")
    profile = parse_record(saved)["profile"]
    assert [(row["pid"], row["cgroup"]) for row in profile["processes"]] == [(pid, "/shop/web")]
    assert [row["name"] for row in profile["syscalls"]] == ["getpid"]
    (tmp_path / "r.json").write_text(saved)
    shown = cli("report", tmp_path, "--html", tmp_path / "page.html").stdout
    assert profile["summary"][:40] in shown and "<b>[red]" in shown
    assert "&lt;b&gt;[red]" in (tmp_path / "page.html").read_text()


@on("6.1")
def test_nothing_stays_attached_after_kill_9(guest):
    with guest.running("auditlens top --continuous --duration 600"):
        guest.check(
            "until [ $(wc -l </sys/kernel/tracing/enabled_functions) -gt 4 ]; do sleep 0.3; done"
        )
    assert guest.attached_probes() == ""


CHURN = b"""
rss() { grep VmRSS /proc/$1/status | tr -dc 0-9; echo; }
# top lists the rules through a child, so its children change when it has noticed the reload.
children() { cat /proc/$1/task/$1/children; cut -d' ' -f11 /proc/$1/stat; }
reload() {
    auditctl -R /tmp/lab.rules >/dev/null; before=$(children $1)
    until [ "$(children $1)" != "$before" ] && grep -q hrtimer /proc/$1/stack; do sleep 1; done
}
for round in 1 2 3 4 5; do
    for n in $(seq 1000); do ./short; done
    rss $1
    [ $round = 2 ] && reload $1
done; true
"""


@on(slow=KERNELS)
def test_2000_rules_5000_processes_and_a_reload(guest, record_property):
    guest.spoiled = True
    rules = [f"-a always,exit -F arch=b64 -S reboot -F auid={7000 + n}" for n in range(1999)]
    guest.check("cp /bin/true short")
    guest.rules("\n".join(["-D", *rules, "-w /work/short -p x -k short"]))
    guest.check(f": >{AUDIT_LOG}")
    with guest.running("auditlens top --json --continuous --duration 3000") as top:
        guest.check(until_measuring(top))
        memory = list(map(int, guest.check(f"sh -s {top}", CHURN, timeout=1500).split()))
        profile = interrupt(guest, top)
    record_property("resident_kb", memory)
    guest.await_log()
    logged = int(guest.check(f"grep -c 'SYSCALL.*key=.short' {AUDIT_LOG}"))
    assert [row["matches"] for row in profile["rules"] if row["key"]] == [logged] == [5000]
    assert len(profile["rules"]) == 2000 and not any(profile["dropped"].values())
    assert len(profile["processes"]) < 50
    assert memory[4] - memory[2] < 512 and memory[4] < 1.25 * memory[0]
