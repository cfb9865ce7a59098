"""What auditlens itself logs, and the way without BPF, against audit.log and QEMU's monitor."""

import json

import pytest

from auditlens.analysis.records import parse_record
from support import FIXTURES
from support.guests import AS_ADMIN, LOOP, on
from support.monitor import assert_entries_are_the_kernels

EVERY_CALL = "-a always,exit -F arch=b64 -S all -F auid>=1000 -F auid!=unset -k all"
MOST_RECORDS_OF_ONE_TOP = 9024


@on("6.1", slow=["5.10", "6.12", "7.x"])
def test_without_bpf_nothing_is_logged_and_the_addresses_are_the_same(guest, cli, tmp_path):
    guest.rules("-a always,exit -F arch=b64 -S reboot\n-w /etc/shadow -p rwa\n-w /root -p wa")
    for command in ("top --duration 1", "doctor", "record -o -"):
        done, logged = guest.logged_by(f"auditlens {command} --no-bpf")
        assert (done.status, logged) == (0, []), command
    guest.rules((FIXTURES / "mixed.rules").read_text())
    usual = guest.json("record -o - --duration 0.05")
    record = parse_record(text := guest.check("auditlens record -o - --no-bpf"))
    assert record["entries"] == usual["entries"]
    assert record["layout"]["offsets"] == usual["layout"]["offsets"]  # those are from BTF
    assert_entries_are_the_kernels(guest, record["entries"])
    assert record["latency"] is record["context"] is None
    assert {"latency", "context"} <= record["not_measured"].keys()
    (path := tmp_path / "r.json").write_text(text)
    assert cli("skew", path, "--json").json["layout_source"] == "assumed"


@on("6.1", slow=["6.12"])
def test_under_a_rule_on_every_call_top_is_small_and_does_not_blame_itself(guest, record_property):
    guest.rules(EVERY_CALL)
    done, logged = guest.logged_by(f"{AS_ADMIN} auditlens top --json --duration 10")
    profile = json.loads(done.stdout)
    record_property("records", len(logged))
    assert len(logged) <= MOST_RECORDS_OF_ONE_TOP
    assert (profile["verdict"], profile["way"]["name"]) == ("none", "no-bpf")
    assert not any(row["matches"] for row in profile["rules"])


@on("6.12", slow=["6.1"])
@pytest.mark.parametrize(
    ("rule", "way"),
    [
        pytest.param("-a always,exit -F arch=b64 -S reboot", "bpf", marks=pytest.mark.slow),
        ("-a always,exit -F arch=b64 -S bpf,perf_event_open,execve -F auid=1000", "bpf"),
        pytest.param(
            "-a always,exit -F arch=b64 -S pread64,ioctl,clock_nanosleep,socket -F auid=1000",
            "bpf",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_gate_foresees_what_top_logs(guest, rule, way, record_property):
    """Less what Python's start logs, which `--help` shows, since nothing can foresee that."""
    guest.rules(rule)
    before_the_gate = len(guest.logged_by(f"{AS_ADMIN} auditlens top --help")[1])
    done, logged = guest.logged_by(f"{AS_ADMIN} auditlens top --json --duration 10")
    profile = json.loads(done.stdout)
    caused, foreseen = len(logged) - before_the_gate, profile["way"]["own_records"]
    record_property("caused_and_foreseen", (caused, foreseen))
    assert profile["way"]["name"] == way and foreseen / 5 < caused <= foreseen
    assert profile["verdict"] == "none"


@on("6.12")
def test_top_works_without_btf(guest):
    top = f"auditlens top --json -- {LOOP} getpid 1000 1.5"
    profile = json.loads(guest.check(f"unshare -m sh -c 'mount -t tmpfs x /sys/kernel/btf; {top}'"))
    assert (profile["verdict"], profile["culprit"]["comm"]) == ("rule-walk", "loop")
    assert "no BTF" in profile["way"]["reason"] and profile["culprit"]["rule"] is None
    assert profile["syscalls"] == [] and "walks" in profile["not_measured"]


@on(slow=["6.1"])
def test_without_bpf_a_scope_leaves_the_rest_out(guest):
    guest.check(f"mkdir -p /sys/fs/cgroup/shop/web; cp {LOOP} inside")
    inside = "sh -c 'echo $$ >/sys/fs/cgroup/shop/web/cgroup.procs; exec ./inside getpid 100 600'"
    with guest.running(inside) as pid, guest.running(f"{LOOP} read 100 600"):
        for scope in ("--cgroup shop", f"--pid {pid}"):
            rows = guest.json(f"top --json --no-bpf --duration 1 {scope}")["processes"]
            assert [(r["pid"], r["comm"], r["cgroup"]) for r in rows] == [
                (pid, "inside", "/shop/web")
            ]


@on(slow=["6.1"])
@pytest.mark.parametrize("way", ["", "--no-bpf"])
def test_our_own_benchmark_is_not_the_culprit(guest, way):
    with guest.running("auditlens bench -w getpid --calls 1000000000"):
        guest.check("until grep -qx auditlens-loop /proc/[0-9]*/comm; do sleep 0.5; done")
        profile = guest.json(f"top --json --duration 2 {way}")
    assert profile["verdict"] == "none"
    assert "own-load" in {finding["code"] for finding in profile["findings"]}
