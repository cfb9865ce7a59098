"""A node on which incidents happen while nobody looks, for the benchmark and the tests of `watch`.

An emulator's instruction clock skips idle time, so a whole night is one shell script.
"""

from __future__ import annotations

import tempfile
from pathlib import Path

from auditlens.analysis.records import parse_record
from auditlens.analysis.schema import Record
from auditlens.lab.audit import DEFAULT_RULES
from auditlens.lab.guest import Guest
from benchmarks.harness import JOBS, compiled, replace_rules

FOLDER = "/work/incidents"
FLOODED_RULE = "-a always,exit -F arch=b64 -S unlink -F dir=/srv/cache -F key=cache"
STEADY_RULE = "-a always,exit -F arch=b64 -S unlink -F dir=/srv/spool -F key=spool"
PUSHED_RULE = "-a always,exit -F arch=b64 -S sethostname -F key=pushed"
RULES = f"{DEFAULT_RULES.read_text()}\n{STEADY_RULE}\n{FLOODED_RULE}\n"
RULE_FILE = "/work/node.rules"
POD_UID, CONTAINER_ID = "0f3c2a1e-5b7d-4c89-a6e2-91d04b7c3f58", "c0ffee12" * 8
POD = (
    "/kubepods.slice/kubepods-burstable.slice"
    f"/kubepods-burstable-pod{POD_UID.replace('-', '_')}.slice/cri-containerd-{CONTAINER_ID}.scope"
)
UNIT = "/system.slice/spooler.service"
_NODE = f"""
mkdir -p /srv/cache/thumbnails /srv/spool /sys/fs/cgroup{POD} /sys/fs/cgroup{UNIT}
mkdir -p /var/log/pods/shop_web-7d9f8c6b54-x2k4q_{POD_UID}/app /var/log/containers
touch /var/log/containers/web-7d9f8c6b54-x2k4q_shop_app-{CONTAINER_ID}.log
chmod +x /usr/local/bin/churner
"""
# The steady job is the same program as the flood, under a like rule, so only the pod tells them
# apart. `begin` takes the options of `watch`, and returns once it knows what is usual.
FUNCTIONS = f"""
auditd=$(auditctl -s | sed -n 's/^pid //p')
within() {{ sh -c 'echo $$ >/sys/fs/cgroup$0/cgroup.procs; exec "$@"' "$@"; }}
steady() {{ within {UNIT} churner /srv/spool 5 1e6; }}
end_steady() {{ kill $(cat /sys/fs/cgroup{UNIT}/cgroup.procs) 2>/dev/null; }}
begin() {{
    rm -rf {FOLDER}; : >/work/said
    steady >/dev/null 2>&1 &
    $launcher auditlens watch -o {FOLDER} --rules {RULE_FILE} "$@" >/work/said 2>&1 & watch=$!
    until grep -q ^watching /work/said; do kill -0 $watch || exit; sleep 0.5; done
    sleep 10
}}
finish() {{ end_steady; kill $watch; wait $watch; }}
stop_auditd() {{ kill -STOP $auditd; sleep $1; kill -CONT $auditd; }}
flood() {{ within {POD} churner /srv/cache/thumbnails ${{2:-1000}} $1; }}
push() {{ auditctl {PUSHED_RULE}; sleep $1; auditctl -d {PUSHED_RULE.removeprefix("-a ")}; }}
"""


def make_node(guest: Guest) -> None:
    """The guest runs auditd already."""
    if guest.run("test -x /usr/local/bin/churner").status:  # the serial port is slow
        with tempfile.TemporaryDirectory() as folder:
            program = compiled(JOBS / "churner.c", Path(folder)).read_bytes()
        guest.put("/usr/local/bin/churner", program)
    guest.check(_NODE)
    guest.put(RULE_FILE, RULES.encode())
    replace_rules(guest, RULES)


def unattended(guest: Guest, script: str, timeout: float | None = None) -> str:
    """Run a script that may call the shell functions above. Returns what it printed."""
    return guest.check(f"{FUNCTIONS}\n{script}", timeout=timeout)


def records_in(guest: Guest) -> list[Record]:
    """Oldest first."""
    lines = guest.check(f"cat {FOLDER}/*.json 2>/dev/null; true").splitlines()
    return [parse_record(line) for line in lines]


def names_its_cause(kind: str, record: Record) -> bool:
    """For `stop_auditd`, `flood` and `push`, against what the script is known to have done."""
    incident = record["incident"]
    cause, changes = incident["cause"], incident["rule_changes"]
    if kind == "stop_auditd":
        return incident["trigger"] == "daemon" and cause["consumer"] == "auditd was stopped"
    if kind == "push":
        story = [(change["added"], change["removed"]) for change in changes]
        return (
            story == [([PUSHED_RULE], []), ([], [PUSHED_RULE])]
            and cause["rule"] == PUSHED_RULE
            and cause["program"] == "/usr/sbin/auditctl"
        )
    owner = cause["owner"]
    return (
        (cause["rule"], cause["program"]) == (FLOODED_RULE, "/usr/local/bin/churner")
        and cause["path"] == "/srv/cache/thumbnails"
        and owner is not None
        and (owner["namespace"], owner["pod"]) == ("shop", "web-7d9f8c6b54-x2k4q")
    )
