"""auditlens-load.service under systemd, on a host that locks its rules and panics on a loss."""

import json
import random
import re
import time

import pytest

from auditlens.lab.audit import DEFAULT_RULES
from support import ROOT
from support.guests import TestGuest
from support.listing import audit_state
from support.systemd import DiskMachine, make_disk, reboot

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("own_guests")]

# It has no -D, so loading it again over what a kill left would stop at the first line.
RULES = f"-b 8192\n-f 2\n-w /etc/passwd -p wa\n{DEFAULT_RULES.read_text()}-w /etc/group -p wa\n"
LAUNCHER = "#!/usr/bin/python3\nimport sys\nfrom auditlens.start import main\nsys.exit(main())\n"
SETTLED = "systemctl is-system-running --wait"
START, KILL = "systemctl start auditlens-load", "systemctl kill -s KILL auditlens-load"
JOURNAL = "journalctl -b -o cat -u auditlens-load"
KILLER = """[Unit]
DefaultDependencies=no
[Service]
ExecStart=/bin/sh -c 'until auditctl -l | grep -q placeholder; do :; done; %s'
[Install]
WantedBy=sysinit.target
"""


def host(tmp_path, suite, rules):
    files = {
        "usr/lib/python3/dist-packages/auditlens": ROOT / "tools",
        "usr/local/bin/auditlens": LAUNCHER,
        "etc/audit/rules.d/audit.rules": rules,
    }
    return DiskMachine(disk=make_disk(tmp_path, files, suite))


def install(guest):
    """Returns the state in which the host's own loader left audit."""
    guest.run(SETTLED)
    state = audit_state(guest)
    guest.check("chmod 755 /usr/local/bin/auditlens; auditlens service --install --load")
    guest.check("auditlens rules load --dry-run; systemctl daemon-reload")
    verified = guest.run("systemd-analyze verify --man=no auditlens-load.service auditd.service")
    assert (verified.status, verified.stderr) == (0, "")
    return state


@pytest.mark.parametrize("suite", ["bullseye", "trixie"])  # audit 3.0, and 4.0 with its own unit
def test_every_boot_is_placed_and_then_locked(tmp_path, suite, record_property):
    machine = host(tmp_path, suite, f"{RULES}-e 2\n")
    with TestGuest(machine, 300) as guest:
        wanted = install(guest)
        assert (len(wanted[0]), wanted[1]["enabled"], wanted[1]["failure"]) == (39, 2, 2)
        reboot(guest)
    for boot in range(3):
        with TestGuest(machine, 300) as guest:
            guest.run(SETTLED)
            assert (audit_state(guest), guest.status()["lost"]) == (wanted, 0)
            said = " ".join(guest.check(JOURNAL).split())
            assert re.search(r"they are locked\. A syscall is expected .* \(fits\), against", said)
            guest.check("auditlens record --no-bpf --partial -o /r.json")
            record = json.loads(guest.check("cat /r.json"))
            sets = [int(entry["address"], 16) // 64 % 64 for entry in record["entries"]]
            record_property("sets", [sets.count(index) for index in range(0, 64, 8)])
            assert sets.count(0) <= 5 and max(map(sets.count, sets)) <= 7
            if boot == 2:
                guest.check("rm /usr/local/bin/auditlens")
            reboot(guest)
    with TestGuest(machine, 300) as guest:  # without the program, and then without its unit
        guest.run(SETTLED)
        assert audit_state(guest) == wanted
        guest.check("rm /etc/systemd/system/auditlens-load.service")
        reboot(guest)
    with TestGuest(machine, 300) as guest:
        guest.run(SETTLED)
        assert audit_state(guest) == wanted


def test_a_kill_during_a_boot_still_ends_locked(tmp_path):
    extra = "".join(f"-a always,exit -S reboot -F auid={8000 + n}\n" for n in range(50))
    machine = host(tmp_path, "bullseye", f"{RULES}{extra}-e 2\n")
    with TestGuest(machine, 300) as guest:
        wanted = install(guest)
        guest.put("/etc/systemd/system/killer.service", (KILLER % KILL).encode())
        guest.check("systemctl enable killer")
        reboot(guest)
    with TestGuest(machine, 300) as guest:
        guest.run(SETTLED)
        assert "The kernel has" not in guest.check(JOURNAL)
        assert (audit_state(guest), guest.status()["lost"]) == (wanted, 0)


def test_thirty_kills(tmp_path, record_property):
    moments, interrupted, cut_short = random.Random(1), 0, 0
    with TestGuest(host(tmp_path, "bullseye", RULES), 300) as guest:
        wanted = install(guest)
        guest.check(f"auditctl -D; {START}; auditctl -D")
        start = time.monotonic()
        guest.check(START)
        seconds = time.monotonic() - start
        while interrupted < 30:
            # Half of a load is Python's start, where a kill finds nothing to harm.
            moment = seconds * moments.random() ** 0.5
            guest.check("auditctl -D")
            guest.clear_log()
            finished = guest.check(JOURNAL).count("The kernel has")
            guest.run(f"{START} & sleep {moment:.2f}; {KILL}; wait")
            assert (audit_state(guest), guest.status()["lost"]) == (wanted, 0), moment
            if guest.check(JOURNAL).count("The kernel has") == finished:
                interrupted += 1
                cut_short += any("op=remove_rule" in line for line in guest.log())
    record_property("kills_after_the_first_rule_loaded", cut_short)
    assert cut_short >= 5
