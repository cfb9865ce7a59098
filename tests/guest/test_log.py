"""`log` against aureport, and its exclusions and those of `top` against a real kernel."""

import json
import re

import pytest

from auditlens.lab.audit import AUDIT_LOG
from benchmarks import floods
from support.guests import AS_ADMIN, on

RULES = """
-w /etc/passwd -p rwa -k identity -k two
-w /work -p wa -k work
-a always,exit -F arch=b64 -S execve -k exec
-a always,exit -F arch=b64 -S kill,connect
"""
ACTIVITY = """
head -1 /etc/passwd; mkdir -p "a b/c"; echo x >"a b/c/f"; ln -s f "a b/c/l"; mv "a b/c/f" g
cp /bin/true "my tool"; "./my tool" "an argument"; rm -r "a b" g; kill -0 1; auditctl -m hello
for n in 1 2 3; do (for m in $(seq 30); do echo >$n-$m; done) & done; wait
"""


def set_format(guest, name):
    guest.check(
        f"sed -i 's/^log_format.*/log_format = {name}/' /etc/audit/auditd.conf; : >{AUDIT_LOG};"
        f"kill -HUP {guest.status()['pid']};"
        f"until grep -q DAEMON_CONFIG {AUDIT_LOG}; do sleep 0.1; done"
    )


def summary(guest, option):
    text = guest.check(f"aureport --input copy.log {option} --summary --interpret")
    return {name: int(count) for count, name in re.findall(r"(?m)^(\d+)  (.+?) *$", text)}


@on("6.12", "7.x")  # auditd 3.0 and 4.0
@pytest.mark.parametrize("log_format", ["RAW", "ENRICHED"])
def test_counts_are_aureports_and_the_bytes_add_up(guest, log_format, cli, tmp_path):
    set_format(guest, log_format)
    guest.rules(RULES)
    guest.check("sh", ACTIVITY.encode())
    (file := tmp_path / "audit.log").write_bytes(data := floods.fetch_log(guest))
    guest.put("copy.log", data)
    set_format(guest, "RAW")
    assert (b"\x1d" in data) == (log_format == "ENRICHED")
    found = cli("log", file, "--json").json
    assert found["bytes"] == found["event_bytes"] == len(data)
    assert f"Number of events: {found['events']}\n" in guest.check("aureport --input copy.log")
    for option, table, title in (
        ("--key", "keys", "key"),
        ("--executable", "programs", "program"),
        ("--syscall", "syscalls", "syscall"),
    ):
        assert {row[title]: row["events"] for row in found[table] if row[title]} == summary(
            guest, option
        )
        assert sum(row["bytes"] for row in found[table]) == len(data)
    assert found["losses"]["missing_serials"] == 0 and found["changes"][-1]["added"] == 4


@on("6.12", slow=["5.10", "6.1", "7.x"])
@pytest.mark.parametrize(
    ("flood", "live"),
    [
        (floods.RUNTIME, True),
        (floods.AGENT, False),
        pytest.param(floods.RUNTIME, False, marks=pytest.mark.slow),
        pytest.param(floods.AGENT, True, marks=pytest.mark.slow),
    ],
    ids=["runtime-top", "agent-log", "runtime-log", "agent-top"],
)
def test_the_first_suggestion_removes_what_it_says(guest, flood, live):
    guest.check("cp -r /etc/audit/rules.d kept.d")
    floods.stage(guest, flood)
    found = floods.try_first_suggestion(guest, live)
    guest.check("rm /etc/audit/rules.d/*; cp kept.d/* /etc/audit/rules.d")
    assert found.removed_bytes == pytest.approx(found.predicted_bytes, rel=0.1)
    assert (found.outside, found.decoys_kept) == (0, flood.decoys) and found.suggestion[
        "percent"
    ] > 50


@on("6.12")
def test_the_users_rules_still_load_when_an_exclusions_folder_is_missing(guest, cli, tmp_path):
    guest.check("mkdir -p /work/gone")
    guest.rules("-w /work -p wa -k work")
    _, lines = guest.logged_by("for n in $(seq 50); do echo >/work/gone/$n; done")
    (file := tmp_path / "audit.log").write_text("\n".join(lines))
    drop_in = cli("log", file, "--json").json["drop_in"]
    assert "dir=/work/gone/" in drop_in
    guest.put("all.rules", f"-D\n{drop_in}-w /work -p wa -k work\n".encode())
    listing = guest.check(
        "auditctl -D >/dev/null; rm -r gone; auditctl -R all.rules >&2; auditctl -l"
    )
    assert listing == "-w /work -p wa -k work\n"


@on("6.12", slow=["6.1", "7.x"])
@pytest.mark.parametrize("way", [pytest.param("", marks=pytest.mark.slow), "--no-bpf"])
def test_top_gives_each_rule_its_line_bytes_program_and_path(guest, way):
    guest.check("mkdir -p loud/deep calm")
    rules = "# two watches of one key\n-w /work/calm/ -p wa -k fim\n-w /work/loud/ -p wa -k fim\n"
    guest.put("my.rules", rules.encode())
    guest.rules(rules)
    job = "for n in $(seq 900); do echo >loud/deep/$n; done; touch $(seq -f calm/%g 100)"
    guest.put("job.sh", job.encode())
    done, lines = guest.logged_by(
        f"{AS_ADMIN} auditlens top --json --rules my.rules {way} -- sh job.sh"
    )
    profile = json.loads(done.stdout)
    loud, calm = sorted(profile["rules"], key=lambda row: -row["bytes_per_day"])
    assert (loud["file"], loud["line"], calm["line"]) == ("my.rules", 3, 2)
    assert (loud["program"], loud["path_prefix"]) == ("/usr/bin/dash", "/work/loud/deep")
    stamps = {line.split()[1] for line in lines if 'name="loud/deep/' in line}
    size = sum(len(line) + 1 for line in lines if line.split()[1] in stamps)
    assert loud["bytes_per_day"] * profile["duration_s"] / 86400 == pytest.approx(size, rel=0.25)
    assert profile["changes"][0]["kind"] == "exclusion" and "exclusion" in profile["next_step"]


@on("6.12", slow=["5.10", "7.x"])
@pytest.mark.parametrize(
    ("step", "field"),
    [
        ("ip link set lo promisc on; ip link set lo promisc off", "msgtype=ANOM_PROMISCUOUS"),
        ("read line </etc/passwd", "path=/etc/passwd"),
    ],
    ids=["a record type", "one file"],
)
def test_the_other_forms_of_exclusion_remove_what_they_say(guest, step, field, cli, tmp_path):
    rules = "-w /etc/passwd -p r -k identity\n-w /etc/group -p r -k identity\n"
    job = f"for n in $(seq 30); do {step}; done; read line </etc/group"
    guest.rules(rules)
    (file := tmp_path / "audit.log").write_text(before := "\n".join(guest.logged_by(job)[1]))
    found = cli("log", file, "--json").json
    (first,) = found["exclusions"]
    assert field in first["rule"] and guest.rules(found["drop_in"] + rules) == []
    after = "\n".join(guest.logged_by(job)[1])
    assert len(before) - len(after) == pytest.approx(first["bytes"], rel=0.1)
    assert 'name="/etc/group"' in after


@on("6.12", slow=["5.10", "7.x"])
def test_the_kernels_own_log_shows_a_loss(guest):
    guest.rules("-w /etc/passwd -p r -k identity")
    guest.check("dmesg -c; auditctl -r 5; for n in $(seq 50); do read line </etc/passwd; done")
    guest.check("sleep 1.1; auditctl -r 0")  # the limit is for each second
    found = json.loads(guest.check("dmesg | auditlens log - --json"))
    assert found["verdict"] == "backlog"
    assert "the rate limit was reached" in [row["meaning"] for row in found["losses"]["messages"]]
    assert 0 < found["losses"]["lost_since_boot"] <= guest.status()["lost"]
