"""The wheel and the units on a host like one of a fleet, from install to report."""

import json
import subprocess
import sys
from pathlib import Path

import prometheus_client
import pytest

from auditlens.lab.audit import DEFAULT_RULES
from support import ROOT
from support.guests import TestGuest
from support.hardened import STATES
from support.systemd import DiskMachine, make_disk, reboot

UNITS = "/etc/systemd/system/auditlens-*"
LEAST_CAPABILITIES = sum(1 << bit for bit in (30, 34, 38, 39))
SCRAPE = b"""
import time, urllib.request as u
for _ in range(400):
    try:
        if "auditlens_up" in (text := u.urlopen("http://127.0.0.1:9877/metrics").read().decode()):
            break
    except OSError:
        pass
    time.sleep(1)
print(text)
"""


def install(guest):
    guest.check("systemctl is-system-running --wait; test -z $(command -v cc clang)")
    assert "libbpf" not in guest.check("ls /usr/lib/*/") and "3.9" in guest.check("python3 -V")
    guest.check("python3 -m pip install --no-deps --no-index /dist/*.whl")
    assert guest.json("doctor --json")["ready"]
    assert len(json.loads(guest.check("/dist/auditlens.pyz record -o -"))["entries"]) == 37
    assert guest.json("top --json --no-bpf --duration 1")["way"]["name"] == "no-bpf"
    assert "auditlens record" in guest.check("cat /usr/local/share/man/man1/auditlens.1")
    guest.check("auditlens service --install --exporter; systemctl enable auditlens-record.timer")
    verified = guest.run(f"systemd-analyze verify --man=no {UNITS}")
    assert (verified.status, verified.stderr) == (0, "")


def await_record(guest, count):
    guest.check(f"until [ $(ls /var/lib/auditlens/*.json | wc -l) = {count} ]; do sleep 1; done")
    assert guest.check("systemctl is-system-running --wait").strip() == "running"
    return guest.check("cat /proc/sys/kernel/random/boot_id").strip()


def check_the_rest(guest):
    active = "systemctl is-active -q auditlens-record"
    guest.check(f"while {active}; do sleep 1; done; systemctl start auditlens-record")
    guest.check(f"while {active}; do sleep 1; done; systemctl start auditlens-export")
    metrics = guest.check("python3", SCRAPE)
    assert "auditlens_exit_list_entries 37.0" in metrics and "auditlens_cpu_cores" in metrics
    assert "auditlens_walk_duration_seconds_count" in metrics
    status = guest.check("cat /proc/$(systemctl show -P MainPID auditlens-export)/status")
    assert f"CapEff:\t{LEAST_CAPABILITIES:016x}" in status and "Seccomp:\t0" in status
    assert "unchanged since" in guest.check("journalctl -u auditlens-record")


@pytest.mark.parametrize("reboots", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_each_reboot_gives_one_record(own_guests, cli, tmp_path, reboots):
    subprocess.check_output([sys.executable, ROOT / "scripts/build_wheel.py", tmp_path / "dist"])
    files = {
        "dist": tmp_path / "dist",
        # The kernel's own backlog of 64 can fill during a boot, and then the gate refuses BPF.
        "etc/audit/rules.d/audit.rules": f"{DEFAULT_RULES.read_text()}\n-b 8192\n-e 2\n",
        "etc/sysctl.d/99-perf.conf": "kernel.perf_event_paranoid = 2\n",
        "usr/lib/python3/dist-packages/prometheus_client": Path(prometheus_client.__path__[0]),
    }
    machine, boots = DiskMachine(disk=make_disk(tmp_path, files)), []
    with TestGuest(machine, 200) as guest:
        install(guest)
        reboot(guest)
    for count in range(1, reboots + 1):
        with TestGuest(machine, 200) as guest:
            boots.append(await_record(guest, count))
            if count < reboots:
                reboot(guest)
                continue
            check_the_rest(guest)
            texts = guest.check("cat /var/lib/auditlens/*").splitlines()

    records = [json.loads(text) for text in texts]
    assert [record["boot_id"] for record in records] == boots and len(set(boots)) == reboots
    assert {(r["audit"]["enabled"], len(r["entries"])) for r in records} == {(2, 37)}
    assert all(record["latency"]["samples"] and record["bench"] for record in records)
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.json").write_text(text)
    report = cli("report", *tmp_path.glob("*.json"), "--json").json
    assert sorted(boot["boot_id"] for boot in report["boots"]) == sorted(boots)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
def test_the_units_on_a_host_that_panics_on_a_loss(own_guests, tmp_path, kernel):
    subprocess.check_output([sys.executable, ROOT / "scripts/build_wheel.py", tmp_path / "dist"])
    files = {
        "dist": tmp_path / "dist",
        "etc/audit/rules.d/audit.rules": f"{DEFAULT_RULES.read_text()}\n-b 8192\n-f 2\n",
        "etc/sysctl.d/99-perf.conf": "kernel.perf_event_paranoid = 2\n",
        "usr/lib/python3/dist-packages/prometheus_client": Path(prometheus_client.__path__[0]),
    }
    machine = DiskMachine(kernel, disk=make_disk(tmp_path, files))
    with TestGuest(machine, 300) as guest:
        guest.check("systemctl is-system-running --wait")
        guest.check("python3 -m pip install --no-deps --no-index /dist/*.whl")
        guest.check("auditlens service --install --exporter")
        assert guest.run(f"systemd-analyze verify --man=no {UNITS}").stderr == ""
        reboot(guest)
    for state, setup in STATES.items():
        with TestGuest(machine, 900) as guest:
            guest.check("systemctl is-system-running --wait; rm -rf /work /var/lib/auditlens")
            guest.check(f"mkdir /work; {setup}")
            started = guest.run("systemctl start auditlens-record").status == 0
            assert started == (state != "no-auditd")
            guest.check("while systemctl is-active -q auditlens-record; do sleep 1; done")
            if started:
                record = json.loads(guest.check("cat /var/lib/auditlens/*.json"))
                assert record["collector"]["backend"] == "kcore" and len(record["entries"]) >= 37
            guest.check("systemctl start auditlens-export")
            metrics = guest.check("python3", SCRAPE)
            assert (
                'auditlens_way{way="no-bpf"} 1' in metrics and "auditlens_cache_spread" in metrics
            )
            assert f'verdict="{"flood" if state == "flood" else "none"}"}} 1' in metrics
            pid = guest.check("systemctl show -P MainPID auditlens-export").strip()
            guest.check("systemctl kill -s KILL auditlens-export")
            guest.check(f"while [ -d /proc/{pid} ]; do sleep 0.2; done")
            status = guest.status()
            assert (status["failure"], status["lost"]) == (2, 0), state
