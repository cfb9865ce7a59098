"""what `watch` costs and catches, in guests on the emulator's instruction clock"""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import prometheus_client

from auditlens.lab.audit import AUDIT_LOG, set_usual_backlog, start_auditd
from auditlens.lab.guest import Guest
from auditlens.lab.machine import Machine
from benchmarks.harness import LOOP, SHARED, Figure, per_call, replace_rules, two_at_a_time
from benchmarks.incidents import FOLDER, make_node, names_its_cause, records_in, unattended

LOOP_SECONDS = 31  # the rules are listed every 30 s
INCIDENTS, CYCLE_SECONDS = 200, 18
KINDS = ("stop_auditd", "flood", "push")
RESIDENT_KB = "sed -n 's/^VmRSS://p' /proc/$watch/status | tr -dc 0-9; echo"
AS_ADMIN = "echo 1000 >/proc/self/loginuid"
# How the host is set up, and the options of `watch`.
HOSTS = {
    "-f 1": ("", ""),
    "-f 2": ("auditctl -f 2 >/dev/null", ""),
    "no /proc/kcore": ('launcher="/usr/bin/setpriv --bounding-set -sys_rawio"', ""),
    "--listen --top 5": ("ip link set lo up; export PYTHONPATH=/opt:/work", "--listen --top 5"),
}
REAL_RULES = ("cis-stig-rhel9-large.rules", "neo23x0-audit.rules")


@contextmanager
def _node(kernel: str) -> Iterator[Guest]:
    library = {"prometheus_client": Path(prometheus_client.__path__[0])}
    with Guest(
        Machine(kernel, icount=True, append="mitigations=off", files=library), 7200
    ) as guest:
        set_usual_backlog(guest)
        start_auditd(guest)
        make_node(guest)
        yield guest


def _overhead(host: str) -> list[Figure]:
    """The loop runs from before the start, since its own start would be a jump in CPU share."""
    setting, options = HOSTS[host]
    timed = f"{LOOP} getpid 1000"
    script = f"""{setting}
        steady >/dev/null 2>&1 & sleep 1; {timed} 2; end_steady
        {timed} 1e6 >/dev/null & usual=$!
        begin {options}; kill $usual; {timed} {LOOP_SECONDS}; {RESIDENT_KB}; finish"""
    with _node("6.12") as guest:
        bare, watched, resident = unattended(guest, script).splitlines()
        records = len(records_in(guest))
    case, slowdown = f"6.12, {host}", 100 * (per_call(watched) / per_call(bare) - 1)
    most_mb = 30 if "--listen" not in options else float("inf")
    return [
        Figure(case, "slowdown of a getpid loop, percent", slowdown, high=0.5),
        Figure(case, "resident memory, MB", int(resident) * 1024 / 1e6, high=most_mb),
        Figure(case, "incidents meanwhile", records, high=0),
    ]


def _quiet_hour(name: str, failure: int) -> list[Figure]:
    """It runs as an administrator, whose calls such rules log most, and nothing else runs."""
    lines = (SHARED / "data/rules" / name).read_text().splitlines()
    rules = "\n".join(line for line in lines if line.startswith(("-a", "-A", "-w")))
    script = f"""auditctl -f {failure} >/dev/null; {AS_ADMIN}
        begin; end_steady; python3 -Sc '
import os, time
time.sleep(20); before = os.stat("{AUDIT_LOG}").st_size
time.sleep(3600); print(os.stat("{AUDIT_LOG}").st_size - before)'
        {RESIDENT_KB}; finish"""
    with _node("6.12") as guest:
        replace_rules(guest, rules)
        logged, resident = unattended(guest, script).split()
        records = len(records_in(guest))
    case = f"quiet hour, {name}, -f {failure}"
    return [
        Figure(case, "bytes of audit records after start-up", int(logged), high=0),
        Figure(case, "incident records", records, high=0),
        Figure(case, "resident memory, MB", int(resident) * 1024 / 1e6, high=30),
    ]


def _three_incidents(kernel: str, failure: int) -> list[Figure]:
    """After a quiet hour, in which only the steady job runs."""
    night = "; ".join(f"{kind} 3; sleep 60" for kind in KINDS)
    script = f"auditctl -f {failure} >/dev/null; begin; sleep 3600; ls {FOLDER}; {night}; finish"
    with _node(kernel) as guest:
        in_the_quiet_hour = unattended(guest, script).split()
        records, lost = records_in(guest), guest.check("auditctl -s | grep ^lost").split()[1]
    case = f"{kernel}, -f {failure}"
    return [
        Figure(case, "records of a quiet hour", len(in_the_quiet_hour), high=0),
        Figure(case, "records of three incidents", len(records), 3, 3),
        Figure(case, "that name the cause", sum(map(names_its_cause, KINDS, records)), 3),
        Figure(case, "audit records lost", int(lost), high=0),
    ]


def _busy_hour() -> list[Figure]:
    """The shell's `sleep` sets the pace, so the hour lasts at least that long."""
    kinds = [KINDS[number % len(KINDS)] for number in range(INCIDENTS)]
    cycles = "\n".join(
        f"{kind} 3; sleep {CYCLE_SECONDS - 3}; {RESIDENT_KB}; ls /proc/$watch/fd | wc -l;"
        f" : >{AUDIT_LOG}"  # the guest's files are in its memory
        for kind in kinds
    )
    with _node("6.12") as guest:
        numbers = list(map(int, unattended(guest, f"begin\n{cycles}\nfinish").split()))
        records = records_in(guest)
        on_disk = int(guest.check(f"cat {FOLDER}/* | wc -c"))
    resident, descriptors = [kb * 1024 / 1e6 for kb in numbers[::2]], numbers[1::2]
    # Its five minutes of readings are full after the first twenty incidents.
    early, late = statistics.median(resident[20:40]), statistics.median(resident[-20:])
    case = f"an hour with {INCIDENTS} incidents"
    return [
        Figure(case, "records", len(records), INCIDENTS, INCIDENTS),
        Figure(case, "that name the cause", sum(map(names_its_cause, kinds, records)), INCIDENTS),
        Figure(case, "resident memory after the first, MB", resident[0]),
        Figure(case, "at most, MB", max(resident), high=30),
        Figure(case, "last twenty / second twenty", late / early, high=1.01),
        Figure(case, "descriptors gained", descriptors[-1] - descriptors[0], high=0),
        Figure(case, "on disk, MB", on_disk / 1e6, high=50),
    ]


def run() -> list[Figure]:
    cases: list[Callable[[], list[Figure]]] = [
        _busy_hour,
        *(partial(_overhead, host) for host in HOSTS),
        *(partial(_quiet_hour, *case) for case in zip(REAL_RULES, (2, 1))),
        *(
            partial(_three_incidents, kernel, mode)
            for kernel in ("5.10", "6.12")
            for mode in (1, 2)
        ),
    ]
    return two_at_a_time(lambda case: case(), cases)
