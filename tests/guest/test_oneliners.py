"""Each script, and its fitted line, against a workload whose counts are known."""

import json
import re
from collections import Counter

import pytest

from auditlens.lab.audit import AUDIT_LOG
from support.guests import LOOP, on
from support.monitor import walk_by_monitor

CALLS = 5000
QUICK_CASES = {("6.1-tracers", "script")}
EVERY_PAIR = pytest.mark.parametrize(
    ("guest", "trace"),
    [
        pytest.param(name, form, marks=() if (name, form) in QUICK_CASES else pytest.mark.slow)
        for name in ("6.1-tracers", "6.12-tracers", "6.1-trixie-tracers", "6.12-trixie-tracers")
        for form in ("script", "line")
    ],
    indirect=True,
)


@pytest.fixture
def trace(request, guest):
    """Run a script over a shell workload, and give what bpftrace prints."""

    def run(name, workload=f"exec {LOOP} getpid {CALLS}"):
        guest.put("workload", workload.encode())
        command = f"bpftrace /opt/auditlens/bpf/bpftrace/{name}.bt"
        if request.param == "line":
            (command,) = guest.check(f"auditlens oneliners {name}").splitlines()
        done = guest.run(f"{command} -c '/bin/dash workload'")
        assert done.status == 0, done.stderr
        assert request.param == "script" or not done.stderr
        return done.stdout

    return run


def counts(output):
    """By key, from maps of count() or of stats()."""
    rows = re.findall(r"^@\w+\[(.*)\]: (?:count )?(\d+)", output, re.MULTILINE)
    return {key: int(count) for key, count in rows}


@EVERY_PAIR
def test_entries_and_sets_equal_qemus_reading(guest, trace):
    addresses = [hex(node) for node in walk_by_monitor(guest)]
    assert re.findall(r"0x\w+", trace("entries")) == addresses
    assert counts(trace("sets")) == Counter(str(int(a, 16) // 64 % 64) for a in addresses)


@EVERY_PAIR
def test_walks_are_counted_once_each(guest, trace):
    walks, mean = map(
        int, re.search(r"@walks: count (\d+), average (\d+)", trace("latency")).groups()
    )
    assert CALLS <= walks < 1.2 * CALLS and mean > 0
    guest.check("auditctl -w /etc/passwd -p w")  # searching the watches is not a walk
    opens = f"{LOOP} getpid {CALLS}; for n in $(seq 500); do : </etc/passwd; done"
    by_syscall = counts(trace("syscalls", opens))
    assert CALLS <= by_syscall["39"] < CALLS + 10 and 500 <= by_syscall["257"] < 600
    assert CALLS <= counts(trace("processes"))["loop"] < CALLS + 50


@EVERY_PAIR
def test_evaluations_and_records_name_their_cause(guest, trace):
    guest.rules(
        "-a always,exit -F arch=b64 -S getpid -F uid=7 -k tested\n"
        "-a always,exit -F arch=b64 -S reboot -k passed\n"
        "-a always,exit -F arch=b64 -S getcpu -k logged"
    )
    evaluations = counts(trace("keys"))
    assert CALLS <= evaluations["tested"] < CALLS + 100 and "passed" not in evaluations
    guest.check(f": >{AUDIT_LOG}")
    records = counts(trace("records", f"exec {LOOP} getcpu 100"))
    guest.await_log()
    logged = guest.check(f"grep -c 'SYSCALL.*comm=.loop' {AUDIT_LOG}")
    assert (records["loop"], int(logged)) == (300, 100)  # SYSCALL, PROCTITLE and the end mark


@EVERY_PAIR
def test_backlog_names_the_sleeper(guest, trace):
    guest.rules("-b 8\n-a always,exit -F arch=b64 -S getcpu")
    stall = "kill -STOP $(pidof auditd); (sleep 2; kill -CONT $(pidof auditd)) &"
    output = trace("backlog", f"{stall} {LOOP} getcpu 1000; wait")
    assert 500 < int(re.search(r"@ms_asleep\[loop\]: .* total (\d+)", output)[1]) < 20_000


@EVERY_PAIR
def test_share_follows_the_rules(guest, trace):
    def share(rules):
        guest.rules(rules)
        return int(re.search(r"audit: (\d+)%", trace("share", f"{LOOP} getpid 100 1"))[1])

    many = (f"-a always,exit -F arch=b64 -S getpid -F uid={n}" for n in range(1, 101))
    assert share("-a never,task") < 10 and share("\n".join(many)) > 70


@on("6.1-tracers")
def test_run_pipes_into_skew_and_ends_on_time(guest):
    piped = guest.check("auditlens oneliners entries --run | auditlens skew - --json")
    assert json.loads(piped)["entries"] == 37
    assert "@walks: count" in guest.check("auditlens oneliners latency --run --duration 1")
