"""`watch` on real kernels, against scripts whose deeds are known, and against audit.log."""

import io
import json
import re
import subprocess
import tarfile

import prometheus_client
import pytest
from prometheus_client.parser import text_string_to_metric_families

from auditlens.lab.audit import AUDIT_LOG
from benchmarks.incidents import (
    FLOODED_RULE,
    FOLDER,
    POD,
    RULE_FILE,
    RULES,
    UNIT,
    make_node,
    names_its_cause,
    records_in,
    unattended,
)
from support import ROOT
from support.guests import LOOP, on
from support.hardened import DEAF_PLUGIN
from support.prometheus import program

KINDS = ("stop_auditd", "flood", "push")
NO_KCORE = 'launcher="/usr/bin/setpriv --bounding-set -sys_rawio"'
HOSTS = {"-f 1": "", "-f 2": "auditctl -f 2 >/dev/null", "no kcore": NO_KCORE}
PROBES = "cat /sys/kernel/tracing/enabled_functions /sys/kernel/debug/kprobes/list | wc -l"
OWN_RECORDS = f"grep -c 'type=BPF\\|comm=\"auditlens' {AUDIT_LOG}"
EVERYWHERE = on("6.12-icount", slow=["6.1-icount"])


@pytest.fixture
def node(guest):
    make_node(guest)
    guest.clear_log()
    return guest


def incidents_in(node):
    return [record["incident"] for record in records_in(node)]


@EVERYWHERE
@pytest.mark.parametrize("host", ["-f 1", "-f 2", pytest.param("no kcore", marks=pytest.mark.slow)])
def test_three_unattended_incidents_leave_a_record_each_and_calm_leaves_none(node, host):
    night = "; ".join(f"{kind} 3; sleep 15" for kind in KINDS)
    script = f"""{HOSTS[host]}
        begin; {OWN_RECORDS}; {PROBES}; sleep 120; ls {FOLDER} | wc -l
        {night}; {OWN_RECORDS}; {PROBES}; finish"""
    at_start, idle_probes, in_calm, at_end, probes_left = map(int, unattended(node, script).split())
    records = records_in(node)
    assert (in_calm, len(records), idle_probes, probes_left) == (0, 3, 0, 0)
    assert [names_its_cause(*pair) for pair in zip(KINDS, records)] == [True] * 3
    assert at_end == at_start and (at_start == 0) == (host == "-f 2")
    assert node.status()["lost"] == 0 and node.loaded_programs() == 0
    for record in records:
        incident, steps = record["incident"], record["incident"]["timeline"]
        assert incident["state"] == "over" and 2 <= incident["duration_s"] <= 4.5
        assert steps[0]["from_s"] < -120 and steps[-1]["to_s"] >= incident["duration_s"] + 10
        assert all(abs(a["to_s"] - b["from_s"]) < 0.02 for a, b in zip(steps, steps[1:]))
        assert record["profile"]["way"]["name"] == ("no-bpf" if host == "-f 2" else "bpf")
    stopped, flood, _ = (record["incident"] for record in records)
    assert stopped["cause"]["rule"] is None  # the steady job only waited
    assert (flood["cause"]["cgroup"], flood["cause"]["file"]) == (POD, RULE_FILE)
    assert "key=cache" in RULES.splitlines()[flood["cause"]["line"] - 1]
    assert flood["sources"][0]["per_s"] == pytest.approx(1000, rel=0.3)
    assert flood["sources"][1]["before_per_s"] == pytest.approx(5, rel=0.3)
    logged = int(node.check(f"grep -c 'type=SYSCALL.*key=\"cache\"' {AUDIT_LOG}"))
    if host != "no kcore":
        near = (step for step in flood["timeline"] if step["from_s"] > -3)
        counted = sum((s["events_per_s"] - 5) * (s["to_s"] - s["from_s"]) for s in near)
        assert counted == pytest.approx(logged, rel=0.03)


@EVERYWHERE
def test_a_steady_twin_that_logs_a_lot_is_not_blamed_for_a_flood_that_ends_at_once(node):
    """It is the same program under the same rule, and it is all that the profile gets to see."""
    script = f"""
        within {UNIT} churner /srv/cache 100 1e6 >/dev/null 2>&1 &
        begin --after 4; flood 0.3 20000; sleep 10; finish"""
    unattended(node, script)
    (incident,) = incidents_in(node)
    cause = incident["cause"]
    assert (cause["rule"], cause["path"]) == (FLOODED_RULE, "/srv/cache/thumbnails")
    assert cause["cgroup"] in (POD, None) and "spooler" not in incident["summary"]
    assert cause["cgroup"] or incident["not_measured"]["cause.cgroup"]


@EVERYWHERE
def test_replacing_a_watched_file_is_no_change_of_the_rules_and_a_reload_is(node):
    node.check("touch /work/passwd; auditctl -w /work/passwd -p wa")
    reload = "auditctl -W /work/passwd -p wa; auditctl -w /work/passwd -p wa"
    script = f"""begin --after 2; touch /work/new; mv /work/new /work/passwd; sleep 5
        ls {FOLDER} | wc -l; {reload}; sleep 8; finish"""
    assert int(unattended(node, script)) == 0
    (incident,) = incidents_in(node)
    assert "were reloaded" in incident["summary"] and incident["cause"]["rule"] is None


@EVERYWHERE
def test_a_jump_in_cpu_share_that_logs_nothing_names_the_caller(node):
    """The loop that `record` times, as its timer does after each boot, is no such jump."""
    script = f"""begin --after 2; auditlens record --duration 0.5 -o /work/boot.json; sleep 6
        within {POD} {LOOP} getpid 1000 2; sleep 6; finish"""
    unattended(node, script)
    (incident,) = incidents_in(node)
    cause = incident["cause"]
    assert (incident["trigger"], cause["comm"], cause["cgroup"]) == ("cpu", "loop", POD)
    assert "-S all" in cause["rule"]


@EVERYWHERE
def test_a_record_is_on_disk_while_auditd_is_still_stopped_and_the_backlog_is_full(node):
    node.spoiled = True
    script = f"""auditctl -b 1024 >/dev/null; begin
        flood 4 >/dev/null 2>&1 & kill -STOP $auditd; sleep 40; cat {FOLDER}/*.json >/work/early
        kill -CONT $auditd; sleep 150; finish"""
    unattended(node, script)
    (incident,), status = incidents_in(node), node.status()
    assert (incident["trigger"], incident["state"]) == ("lost", "over")
    assert sum(step["lost"] for step in incident["timeline"]) == status["lost"] > 0
    assert incident["cause"]["consumer"] == "auditd was stopped"
    assert incident["cause"]["rule"] == FLOODED_RULE
    # The kernel counts in ticks of 4 ms, and counts each sleep when it ends, however late.
    slept = sum(step["asleep_s"] for step in incident["timeline"]) + incident["late_sleep_s"]
    assert slept == pytest.approx(status["backlog_wait_time_actual"] * 0.004, rel=0.02)
    early = json.loads(node.check("cat /work/early"))["incident"]
    assert (early["state"], early["cause"]["cgroup"]) == ("open", POD)
    assert early["cause"]["rule"] == FLOODED_RULE  # from the probes, since the log had nothing


@EVERYWHERE
def test_a_plugin_that_does_not_read_is_named(node):
    node.spoiled = True
    node.put("/etc/audit/plugins.d/deaf.conf", DEAF_PLUGIN.replace("999", "999999").encode())
    script = """cp /bin/sleep /usr/local/bin/deaf; chmod 750 /usr/local/bin/deaf
        chmod 640 /etc/audit/plugins.d/deaf.conf; auditctl -b 1024 >/dev/null
        sed -i 's/^q_depth.*/q_depth = 50/' /etc/audit/auditd.conf
        kill $auditd; sleep 2; auditd; sleep 2; begin
        flood 8 >/dev/null 2>&1 & sleep 12; finish"""
    unattended(node, script)
    (incident,) = incidents_in(node)
    assert re.fullmatch(r"auditd waits for its plugin deaf \(\d+\)", incident["cause"]["consumer"])


@EVERYWHERE
def test_under_f_2_it_unloads_and_holds_back_a_write_that_would_be_logged_in_a_stall(node):
    node.check("auditctl -a always,exit -F arch=b64 -S rename,renameat -F auid=1000 -k renames")
    script = f"""echo 1000 >/proc/self/loginuid; begin --after 2
        ls -l /proc/$watch/fd | grep -c bpf-prog
        auditctl -f 2 >/dev/null; sleep 10; ls -l /proc/$watch/fd | grep -c bpf-prog
        kill -STOP $auditd; sleep 5; ls {FOLDER} | wc -l; kill -CONT $auditd; sleep 10; finish"""
    loaded, afterwards, in_the_stall = map(int, unattended(node, script).split())
    assert loaded and (afterwards, in_the_stall) == (0, 1)
    hardening, stall = incidents_in(node)
    assert hardening["rule_changes"][0]["settings"] == {"failure": [1, 2]}
    assert hardening["changed_by"] == [{"program": "/usr/sbin/auditctl", "auid": 1000}]
    assert stall["cause"]["consumer"] == "auditd was stopped"
    assert "waits in memory" in node.check("cat /work/said")


@EVERYWHERE
def test_it_outlives_a_restart_of_auditd_a_rotation_and_a_full_disk(node):
    node.spoiled = True
    script = f"""begin --after 2; mount -t tmpfs -o size=1m tmpfs {FOLDER}
        dd if=/dev/zero of={FOLDER}/filler 2>/dev/null
        kill $auditd; sleep 2; auditd; sleep 10; ls {FOLDER} | wc -l; rm {FOLDER}/filler; sleep 30
        flood 3 & sleep 1.5; kill -USR1 $(auditctl -s | sed -n 's/^pid //p'); sleep 8; finish"""
    assert int(unattended(node, script)) == 1
    outage, flood = records_in(node)
    assert outage["incident"]["cause"]["consumer"] == "auditd was absent"
    assert names_its_cause("flood", flood) and node.check(f"ls {AUDIT_LOG}.1")
    assert "No space left" in node.check("cat /work/said")


@EVERYWHERE
def test_the_metrics_leave_no_gap_and_point_at_the_incident(node):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        python = lambda member: None if "__pycache__" in member.name else member  # noqa: E731
        tar.add(prometheus_client.__path__[0], "prometheus_client", filter=python)
    node.check("tar xzf - -C /work", archive.getvalue())
    scrape = "busybox wget -qO- http://127.0.0.1:9877/metrics"
    script = f"""ip link set lo up; export PYTHONPATH=/opt:/work; begin --listen --top 1 --after 2
        end_steady; sleep 2; {scrape} >/work/before; wc -c <{AUDIT_LOG}
        flood 1; sleep 20; {scrape} >/work/after; wc -c <{AUDIT_LOG}; finish"""
    first_size, last_size = map(int, unattended(node, script).split())
    texts = [node.check(f"cat /work/{name}") for name in ("before", "after")]
    before, after = (
        {
            (sample.name.removeprefix("auditlens_"), *sorted(sample.labels.values())): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        }
        for text in texts
    )
    (incident,) = incidents_in(node)
    assert after["log_bytes_total",] - before["log_bytes_total",] == last_size - first_size
    assert after["events_total",] - before["events_total",] == pytest.approx(1000, abs=10)
    assert (before["incidents_total", "volume"], after["incidents_total", "volume"]) == (0, 1)
    assert ("incident_timestamp_seconds", incident["id"], "volume") in after
    assert [name for name in after if name[0].endswith("_log_bytes_per_second")] == [
        ("key_log_bytes_per_second", "cache"),
        ("program_log_bytes_per_second", "/usr/local/bin/churner"),
    ]
    alerts = (ROOT / "packaging/alerts.yml").read_text()
    assert set(re.findall(r"auditlens_(\w+)", alerts)) <= {name[0] for name in after}
    checked = subprocess.run([program("promtool"), "check", "metrics"], input=texts[1], text=True)
    assert checked.returncode == 0
