"""`rules load`, against the guest's own augenrules, audit.log and QEMU's monitor."""

import json
from collections import Counter

import pytest

from auditlens.lab.audit import DEFAULT_RULES, start_auditd
from support import FIXTURES, shared
from support.guests import MACHINES, TestGuest, on
from support.listing import audit_state
from support.monitor import walk_by_monitor

DEFAULT = f"-D\n{DEFAULT_RULES.read_text()}"
MIXED = f"-D\n{(FIXTURES / 'mixed.rules').read_text()}{DEFAULT_RULES.read_text()}"
NO_KCORE = "unshare -m sh -c 'mount --bind /dev/null /proc/kcore; exec \"$@\"' -"
SHARED_SETS = (
    *("auditctl-l-bottlerocket.txt", "auditctl-l-oracle-linux8.txt"),
    *("auditctl-l-ubuntu2204-never.txt", "bottlerocket-audit.rules", "cis-rhel6-major.rules"),
    *("cis-stig-rhel9-large.rules", "gds-auditd.rules", "neo23x0-audit.rules"),
    *("seed-shape-37.rules", "upstream-30-pci-dss-v31.rules", "upstream-30-stig-v3.rules"),
    *("upstream-30-stig-v4.rules", "upstream-ospp-v42.d"),
)


def load(guest, arguments="new.rules", before=""):
    done = guest.run(f"{before} auditlens rules load --json {arguments}")
    assert done.stdout, done.stderr
    return done.status, json.loads(done.stdout)


def plainly(guest, text):
    """Write new.rules, and give the state that auditctl makes of it."""
    guest.put("new.rules", text.encode())
    guest.run("auditctl -R new.rules")
    return audit_state(guest)


def entries_by_set(guest):
    return Counter(address // 64 % 64 for address in walk_by_monitor(guest))


@on("6.12", slow=["5.10", "6.1", "7.x"])
def test_the_list_is_auditctls_and_each_entry_has_room(guest):
    wanted = plainly(guest, MIXED)
    _, plain_log = guest.logged_by("auditctl -R new.rules")
    done, log = guest.logged_by("auditlens rules load --json new.rules")
    said = json.loads(done.stdout)
    assert (done.status, said["placed"], audit_state(guest)) == (0, True, wanted)

    counts = entries_by_set(guest)
    assert [counts[index] for index in range(64)] == said["after"]["histogram"]
    assert counts[0] <= 5 and max(counts.values()) <= 7 and said["after"]["verdict"] == "fits"
    changes = [sum("type=CONFIG_CHANGE" in line for line in lines) for lines in (plain_log, log)]
    assert changes[1] - changes[0] == said["config_change_records"] > 0
    assert not any("type=BPF" in line for line in log)

    done, log = guest.logged_by("auditlens rules load --json --dry-run new.rules")
    assert (log, entries_by_set(guest), audit_state(guest)) == ([], counts, wanted)
    rehearsal = json.loads(done.stdout)
    assert (rehearsal["rules"], rehearsal["entries"]) == (said["rules"], said["entries"])
    assert rehearsal["config_change_records"] >= said["config_change_records"]


@on(slow=["6.1", "7.x"])
def test_past_capacity_only_one_set_overflows(guest):
    lines = (f"-a always,exit -F arch=b64 -S reboot -F auid={7000 + n}" for n in range(80))
    wanted = plainly(guest, "\n".join(["-D", *lines, ""]))
    status, said = load(guest)
    assert (status, said["placed"], audit_state(guest)) == (0, True, wanted)
    assert sum(count > 8 for count in entries_by_set(guest).values()) == 1
    assert said["after"]["expected_misses"] < said["before"]["expected_misses"]


@on(slow=["6.1"])
@pytest.mark.parametrize(
    ("lines", "before", "reason"),
    [
        ("-r 500", "", "rate limit"),
        ("-b 320\n-f 2", "", "too small for -f 2"),
        ("-f 2", NO_KCORE, "BPF is not safe"),
        ("", NO_KCORE, None),
        ("-f 2", "", None),
        ("--backlog_wait_time 0\n-b 64", "", None),
        ("-A always,exit -F arch=b64 -S setuid -F auid=7000 -k identity", "", "twice"),
        ("-w /etc -p w\n-q /etc,/root", "", "-q"),
    ],
)
def test_where_it_cannot_place_it_loads_plainly_and_says_why(guest, lines, before, reason):
    wanted = plainly(guest, f"{DEFAULT}{lines}\n")
    guest.check("auditctl -D; auditctl --reset-lost; sleep 1.1")
    rehearsal = load(guest, "--dry-run new.rules", before)[1]
    status, said = load(guest, before=before)
    assert (status, audit_state(guest), guest.status()["lost"]) == (0, wanted, 0)
    assert reason in said["reason"] if reason else said["after"]["verdict"] == "fits"
    assert rehearsal["placed"] == said["placed"]


@on(slow=["6.1"])
def test_with_no_daemon_it_loads_plainly(guest):
    guest.spoiled = True
    wanted = plainly(guest, DEFAULT)
    guest.check("kill $(pidof auditd); until auditctl -s | grep -q '^pid 0'; do sleep 0.3; done")
    status, said = load(guest)
    assert (status, audit_state(guest)) == (0, wanted) and "no audit daemon" in said["reason"]


@on(slow=["6.1", "7.x"])
@pytest.mark.parametrize(
    ("start", "status", "locked"), [("", 1, False), ("-i\n", 0, True), ("-c\n", 1, True)]
)
def test_it_locks_last_and_only_if_auditctl_would(guest, start, status, locked):
    guest.spoiled = locked
    text = f"{start}{DEFAULT}-v\n-w /no/such/file\n-w /etc/passwd\n"
    rules, settings = plainly(guest, text)
    guest.put("new.rules", f"{text}-e 2\n-w /etc/group\n".encode())
    done, log = guest.logged_by("auditlens rules load --json new.rules")
    said = json.loads(done.stdout)
    assert (done.status, said["locked"], said["placed"]) == (status, locked, True)
    assert audit_state(guest) == (rules, {**settings, "enabled": 2 if locked else 1})
    if locked:
        made = [line for line in log if "type=CONFIG_CHANGE" in line and "res=1" in line]
        assert "audit_enabled=2" in made[-1]
        again = guest.run("auditlens rules load new.rules")
        assert again.status == 2 and "--install --load" in again.stderr


@on(slow=["6.1"])
def test_a_file_that_auditctl_distrusts_is_not_loaded_through_a_copy(guest):
    guest.put("new.rules", f"{DEFAULT}-w /etc/passwd\n-e 2\n".encode())
    guest.check("chmod 666 new.rules")
    before = audit_state(guest), entries_by_set(guest)
    assert load(guest)[0] == 1
    assert (audit_state(guest), entries_by_set(guest)) == before


@on(slow=["6.1", "7.x"])
def test_another_folder_is_merged_by_augenrules_and_the_systems_file_stays(guest):
    files = {"10-a": "-e 1\n-w /etc/passwd -p w -k a\n-b 4000", "9-b": f"{DEFAULT}-b 5000\n"}
    guest.check("mkdir 'my rules'; rm -f /etc/audit/rules.d/*")
    for name, text in files.items():
        guest.put(f"my rules/{name}.rules", text.encode())
    guest.check("cp 'my rules'/* /etc/audit/rules.d; augenrules --load; rm /etc/audit/audit.rules")
    wanted = audit_state(guest)
    guest.check("auditctl -D; auditctl -b 8192")
    assert load(guest, "'my rules'")[1]["placed"] and audit_state(guest) == wanted
    assert wanted[1]["backlog_limit"] == 4000 and len(wanted[0]) == 38
    assert guest.run("test -e /etc/audit/audit.rules").status == 1


@on(slow=["6.1"])
@pytest.mark.parametrize("signal", ["TERM", "KILL"])
def test_a_signal_while_it_places(guest, signal):
    lines = (f"-a always,exit -F arch=b64 -S reboot -F auid={7000 + n}" for n in range(90))
    wanted = plainly(guest, "\n".join(["-D", *lines, ""]))
    guest.run(
        "auditlens rules load new.rules & until auditctl -l | grep -q placeholder; do :; done;"
        f"kill -{signal} $!; wait"
    )
    if signal == "KILL":
        assert "placeholder" in guest.check("auditctl -l")
        guest.put("other.rules", b"-w /etc/passwd\n")
        load(guest, "other.rules")
        assert "placeholder" not in guest.check("auditctl -l")
        load(guest)
    assert audit_state(guest) == wanted


def outcomes(name, files, command):
    """In a fresh boot: with -i and no lock, so that all that can load does, and then as it is."""
    found = []
    with TestGuest(MACHINES[name], timeout=300) as guest:
        start_auditd(guest)
        guest.check("rm /etc/audit/rules.d/*")
        for number, file in enumerate(files):
            guest.put(f"/etc/audit/rules.d/5{number:02}.rules", file.read_bytes() + b"\n")
        guest.check("cd /etc/audit/rules.d; echo -i >1.rules; echo '-e 1' >999.rules")
        for _ in range(2):
            done = guest.run(command)
            merged = guest.check("cat /etc/audit/audit.rules")
            found.append(((done.status, audit_state(guest), merged), done.stdout))
            guest.run("rm -f /etc/audit/rules.d/1.rules /etc/audit/rules.d/999.rules")
            guest.run("auditctl -D")
    return found


@pytest.mark.slow
@pytest.mark.parametrize("machine", ["6.12", "7.x"], ids=["auditctl 3", "auditctl 4"])
@pytest.mark.parametrize("name", SHARED_SETS)
def test_real_sets_load_as_under_augenrules(own_guests, machine, name, record_property):
    path = shared(f"rules/{name}")
    files = sorted(path.glob("*.rules")) if path.is_dir() else [path]
    theirs = outcomes(machine, files, "augenrules --load")
    ours = outcomes(machine, files, "auditlens rules load --json")
    assert [state for state, _ in ours] == [state for state, _ in theirs]
    for _, output in ours:
        said = json.loads(output)
        assert said["placed"] or not said["entries"] or "not done after" in said["reason"]
        misses = [said[side] and said[side]["expected_misses"] for side in ("before", "after")]
        counts = [said[key] for key in ("rules", "entries", "config_change_records", "locked")]
        record_property("load", (*counts, *misses))
