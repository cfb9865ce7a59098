"""On the instruction clock times are counts, so the audit rules' cost must show exactly."""

import pytest

from auditlens.lab.audit import AUDIT_LOG
from support.guests import on

QUICK = "bench --json --calls 2000 --repeats 2"


def costs(guest, options=""):
    result = guest.json(f"{QUICK} {options}")
    return {row["workload"]: row["ns"]["median"] for row in result["workloads"]}, result


@on("6.12-icount")
def test_rules_cost_each_syscall_and_not_the_vdso(guest):
    loaded, result = costs(guest)
    guest.rules("-a always,exit -F arch=b64 -S reboot")
    bare, _ = costs(guest)
    added = {name: loaded[name] - bare[name] for name in loaded}
    assert added.pop("getcpu-vdso") == pytest.approx(0, abs=10)
    added["open-close"] /= 2
    assert added == pytest.approx(
        dict.fromkeys(["getpid", "getcpu", "read", "open-close", "stat"], 1030), rel=0.2
    )
    first = result["workloads"][0]
    assert (first["source"], first["cycles"]) == ("instruction clock", None)
    assert first["not_measured"]["cycles"] == "perf stat: not supported"


@on("6.12-icount")
def test_a_command_and_a_host_without_perf(guest):
    guest.check("mv /usr/bin/perf /usr/bin/perf.away")
    (row,) = guest.json("bench --json --repeats 1 -- sleep 2")["workloads"]
    guest.check("mv /usr/bin/perf.away /usr/bin/perf")
    assert row["ns"]["median"] == pytest.approx(2e9, rel=0.01)
    assert "perf is not installed" in row["not_measured"]["cycles"]


@on(slow=["6.12-icount"])
def test_overhead_follows_the_syscall_rate(guest):
    """The clock counts the guest's background work too, which moves a point by up to 0.4.

    The reference is a run of full length, since the highest rate magnifies its error twelvefold.
    """
    (reference,) = guest.json("bench --json --repeats 2 -w getpid")["workloads"]
    getpid = reference["ns"]["best"]
    for point in guest.json("bench --json --sweep --repeats 3")["sweep"]:
        share = point["syscalls_per_s"] * getpid / 1e9
        assert point["overhead_percent"] == pytest.approx(
            100 * share / (1 - share), rel=0.1, abs=0.5
        )


@on("6.1")
def test_a_workload_that_would_be_logged_is_skipped(guest):
    guest.rules("-w /tmp -p r -k tmp-reads")
    measured, result = costs(guest, "-w open-close -w getpid")
    assert list(measured) == ["getpid"] and "-w /tmp" in result["skipped"]["open-close"]
    assert guest.run(f"grep -c 'comm=.loop.*tmp-reads' {AUDIT_LOG}").stdout == "0\n"


@on("6.1")
def test_a_saved_run_goes_into_the_record(guest):
    guest.put("saved", b"8000,,cycles,1,100.00\n66,,L1-dcache-load-misses:u,1,100.00\n")
    record = guest.json("record -o - --duration 0.05 --perf-stat saved --calls 10")
    assert (record["bench"]["per_call"]["cycles"], record["bench"]["per_call"]["l1d_misses"]) == (
        800,
        None,
    )
