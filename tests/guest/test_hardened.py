"""Every measuring command, on hosts that panic if one record is lost."""

import json
from contextlib import contextmanager
from pathlib import Path

import prometheus_client
import pytest

from auditlens.analysis import AuditlensError
from auditlens.lab.audit import DEFAULT_RULES, start_auditd
from auditlens.lab.machine import Machine
from support.guests import QUICK, TestGuest, on
from support.hardened import FLOOD, NEW_RATE_WINDOW, STATES

VERDICTS = {"flood": "flood", "no-auditd": "none", "rate-limit": "none"}
# A command, its exit status, and words of its output.
COMMANDS = [
    ("doctor", 0, "without BPF: the failure mode is 2"),
    ("record -o -", 0, '"backend": "kcore"'),
    ("latency --duration 0.2", 2, "not safe here: the failure mode is 2"),
    ("bench -w getpid -w stat --calls 1000 --repeats 1", 0, "getpid"),
    ("export --live --duration 1", 0, 'auditlens_way{way="no-bpf"} 1'),
    ("oneliners latency --run --duration 1", 2, "not safe here: the failure mode is 2"),
]
KILL_AT_RANDOM = b"""
import random, subprocess, sys, time
rng = random.Random(1)
for command in sys.argv[2:]:
    start = time.monotonic()
    subprocess.run(["auditlens", *command.split()], capture_output=True)
    whole, kills = time.monotonic() - start, int(sys.argv[1])
    for n in range(kills):
        process = subprocess.Popen(["auditlens", *command.split()], stdout=subprocess.DEVNULL)
        time.sleep(whole * (n + rng.random()) / kills)
        process.kill()
        print("status", process.wait())
"""


@contextmanager
def host_in(state, kernel, packages=()):
    files = {"prometheus_client": Path(prometheus_client.__path__[0])}
    with TestGuest(Machine(kernel, append=QUICK, packages=packages, files=files), 600) as guest:
        start_auditd(guest)
        guest.rules(DEFAULT_RULES.read_text())
        guest.check("mv prometheus_client /opt")
        guest.check(STATES[state])
        yield guest


def assert_unharmed(guest):
    assert guest.loaded_programs() == 0
    status = guest.status()
    assert (status["failure"], status["lost"]) == (2, 0)


def cases(*quick):
    return pytest.mark.parametrize(
        ("state", "kernel"),
        [
            pytest.param(state, kernel, marks=() if (state, kernel) in quick else pytest.mark.slow)
            for state in STATES
            for kernel in ("6.1", "6.12")
        ],
    )


@cases(("no-auditd", "6.1"))
def test_the_kernel_lives_through_every_command(own_guests, state, kernel):
    with host_in(state, kernel) as guest:
        profile = guest.json("top --json --duration 2")
        assert (profile["verdict"], profile["way"]["name"]) == (VERDICTS[state], "no-bpf")
        assert "panic-on-loss" in {finding["code"] for finding in profile["findings"]}
        for command, status, words in COMMANDS:
            done = guest.run(f"auditlens {command}")
            assert done.status == status and words in done.stdout + done.stderr, done
        assert_unharmed(guest)


@cases()
def test_the_kernel_lives_through_kill_9(own_guests, state, kernel, record_property):
    commands = " ".join(f"'{words}'" for words in ["top --duration 2", *(c[0] for c in COMMANDS)])
    with host_in(state, kernel, ("bpftrace",)) as guest:
        output = guest.check(f"python3 - 3 {commands}", KILL_AT_RANDOM, 4000)
        record_property("killed", killed := output.count("status -9"))
        assert killed >= 14
        assert_unharmed(guest)


@pytest.mark.slow
def test_the_states_are_fatal_to_a_run_that_overrides_the_gate(own_guests):
    with host_in("no-auditd", "6.12") as guest, pytest.raises(AuditlensError) as death:
        guest.run("auditlens doctor --allow-bpf; sleep 60")
    assert any("Kernel panic" in line for line in death.value.details)


@on(slow=["6.1", "6.12"])
def test_excluding_bpf_records_lets_bpf_in_under_f_2(guest):
    guest.check("auditctl -a always,exclude -F msgtype=BPF; auditctl -r 10 -f 2")
    done, logged = guest.logged_by("auditlens top --json --duration 0.5")
    assert (json.loads(done.stdout)["way"]["name"], logged) == ("bpf", [])
    guest.check("auditctl -a always,exit -F arch=b64 -S bpf")
    assert "rate limit" in guest.json("top --json --duration 0.5")["way"]["reason"]
    assert_unharmed(guest)


@on("6.12", slow=["6.1"])
def test_a_rule_on_our_own_calls_leaves_only_the_status_to_read(guest):
    rule = "-a always,exit -F arch=b64 -S perf_event_open,execve,pread -F auid=1000"
    guest.check(f"set -e; auditctl {rule}; auditctl -r 60 -f 2")
    admin = f"echo 1000 >/proc/self/loginuid; {NEW_RATE_WINDOW}; exec auditlens"
    profile = json.loads(guest.check(f"{admin} top --json --duration 1"))
    assert (profile["verdict"], profile["way"]["name"]) == ("unknown", "status-only")
    assert profile["audit_cores"] is None and "audit_cpu_percent" in profile["not_measured"]
    for command in ("record -o -", "bench"):
        done = guest.run(f"{admin} {command}")
        assert done.status == 2 and "rate limit" in done.stderr
    assert_unharmed(guest)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
def test_a_flood_under_f_1_loses_nothing_and_gets_its_rule_named(own_guests, kernel):
    with TestGuest(Machine(kernel, append=QUICK), 600) as guest:
        start_auditd(guest)
        guest.check(FLOOD)
        profile = guest.json("top --json --duration 4")
        assert (profile["verdict"], profile["way"]["name"]) == ("flood", "no-bpf")
        assert profile["culprit"]["rule"] == "-w /work/watched -p r -k reads"
        assert guest.run("auditlens latency --duration 0.1").status == 2
        assert guest.status()["lost"] == 0
