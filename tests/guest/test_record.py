import json

from auditlens.analysis.records import parse_record
from auditlens.lab.audit import AUDIT_LOG
from support.guests import on

RECORD = "auditlens record --duration 0.05"


@on("6.12")
def test_the_record_describes_this_boot(guest):
    path = guest.check(f"SUDO_UID=1234 {RECORD} -o records --label 'a b'").strip()
    record = parse_record(guest.check(f"cat {path}"))

    assert guest.check("ls -A records; stat -c '%a %u' records/*").split()[1:] == ["600", "1234"]
    assert record["boot_id"] == guest.check("cat /proc/sys/kernel/random/boot_id").strip()
    assert record["kernel"]["release"] == guest.check("uname -r").strip()
    assert (record["host"], record["label"]) == ("lab", "a b")
    assert record["l1d"] == [{"sets": 64, "ways": 8, "line": 64, "cpus": [0, 1]}]
    assert record["machine"] == {
        "emulated": True,
        "clock": "emulated",
        "hypervisor": "TCGTCGTCGTCG",
    }
    assert record["audit"]["pid"] == int(guest.check("pidof auditd"))
    assert "meltdown" in record["mitigations"]
    assert len(record["entries"]) == 37
    assert sum(int(entry["mask"], 16) >> 39 & 1 for entry in record["entries"]) == 5
    assert record["latency"]["syscalls"][0]["name"] == "getpid"
    assert record["bench"]["per_call"]["ns"] > 0
    assert record["bench"]["per_call"]["cycles"] is None
    assert record["not_measured"]["bench.per_call.cycles"] == "perf stat: not supported"


@on("6.1", slow=["7.x"])
def test_record_is_small_and_imports_only_the_standard_library(guest, record_property):
    # The guest has no third-party package, so importing one would fail.
    peak = (
        f"import os, resource; print(os.system('{RECORD} -o r.json'), "
        "resource.getrusage(-1).ru_maxrss)"
    )
    status, kilobytes = map(int, guest.check("python3", peak.encode()).split()[-2:])
    record_property("peak_kb", kilobytes)
    assert status == 0 and 5_000 < kilobytes < 40_000


@on("6.1")
def test_redacting_keeps_the_sets_and_drops_the_addresses(guest):
    plain, redacted = (
        json.loads(guest.check(f"{RECORD} -o - {flag}")) for flag in ("", "--redact")
    )
    before, after = ([int(e["address"], 16) for e in r["entries"]] for r in (plain, redacted))
    assert [address % 4096 for address in after] == [address % 4096 for address in before]
    assert len({address >> 12 for address in after}) == len({address >> 12 for address in before})
    assert max(*after, int(redacted["context"], 16)) < 1 << 20
    assert redacted["competitors"]["tasks"] and "0xffff" in json.dumps(plain["competitors"])
    assert "0xffff" not in json.dumps(redacted["competitors"])


@on("6.1")
def test_the_loop_does_not_run_where_it_would_flood_the_log(guest):
    guest.rules("-a always,exit -F arch=b64 -S getpid,sched_get_priority_min -F uid=0 -k flood")
    record = json.loads(guest.check(f"{RECORD} -o -"))
    assert record["bench"] is None
    assert "could flood the audit log" in record["not_measured"]["bench"]
    assert 0 < int(guest.check(f"grep -c 'SYSCALL.*key=.flood' {AUDIT_LOG}")) < 100
