"""what `rules impact` predicts, against the same rules once they are loaded (instruction clock)"""

from __future__ import annotations

import json
import re
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from auditlens.analysis.profile.volume import DAY
from auditlens.lab.audit import AUDIT_LOG, set_usual_backlog, start_auditd
from auditlens.lab.guest import Guest
from auditlens.lab.machine import Machine
from benchmarks.floods import fetch_log
from benchmarks.harness import (
    JOBS,
    LOOP,
    SHARED,
    Figure,
    compiled,
    loop_cost,
    per_call,
    two_at_a_time,
)

WITHIN = 0.25
_SLOWDOWN = "slowdown while sampling, percent"
PROPOSAL = SHARED / "cases/rules/proposed-30.rules"
SET_UP = """mkdir -p /var/lib/pgsql /etc/cron.d /etc/pam.d /etc/systemd /srv/www
    mkdir -p /var/spool/mailq/incoming /var/spool/mailq/active; ln -s spool/mailq /var/mailq
    echo hello >/srv/www/index.html; ip link set lo up"""


@dataclass(frozen=True)
class Job:
    source: Path
    units: int  # of work, which take about ten seconds
    flooding_rule: str  # some of its text
    kernel: str = "6.12"
    log_format: str = "RAW"


DB = Job(SHARED / "cases/guest/db.c", 100_000, "-S semop ")
WEB = Job(JOBS / "web.c", 50_000, "-S connect ", log_format="ENRICHED")
MAIL = Job(JOBS / "mail.c", 6_000, "-w /var/spool/ ")


def _rate_in(output: str) -> float:
    return float(re.findall(r"([\d.]+) tps", output)[0])


def _predicted(guest: Guest, command: str, options: str) -> tuple[dict[str, Any], float]:
    """And the job's rate while it was sampled."""
    done = guest.run(f"auditlens rules impact new.rules --json {options} -- {command}")
    return json.loads(done.stdout), _rate_in(done.stderr)


def _measure(job: Job) -> list[Figure]:
    name, units = job.source.stem, job.units // 4
    with tempfile.TemporaryDirectory() as folder:
        files = {"new.rules": PROPOSAL, name: compiled(job.source, Path(folder))}
        with Guest(Machine(job.kernel, icount=True, files=files), 1800) as guest:
            set_usual_backlog(guest)
            start_auditd(guest, job.log_format)
            guest.check(SET_UP)
            bare = _rate_in(guest.check(f"./{name} {units}"))
            ways = {
                way: _predicted(guest, f"./{name} {job.units}", way) for way in ("", "--no-bpf")
            }
            loaded = _rate_in(
                guest.check(f"auditctl -R new.rules; sleep 1; : >{AUDIT_LOG}; ./{name} {units}")
            )
            log = fetch_log(guest)
    stamps = re.findall(rb"type=SYSCALL msg=(audit\S+) .* exe=\"/(?:work|usr/bin/true)", log)
    sizes = Counter[bytes]()
    for line in log.splitlines(keepends=True):
        sizes[line.split()[1].removeprefix(b"msg=")] += len(line)
    seconds = units / loaded
    truth = {
        "events_per_s": len(stamps) / seconds,
        "bytes_per_day": sum(sizes[stamp] for stamp in stamps) / seconds * DAY,
        "throughput_lost_percent": 100 * (1 - loaded / bare),
    }
    case = f"{job.source.name}, {job.kernel}, {job.log_format}"
    figures = [Figure(case, f"measured {key}", value) for key, value in truth.items()]
    for way, (result, sampled) in ways.items():
        label, added = f"{case} {way}".strip(), result["added"]
        figures.append(Figure(label, _SLOWDOWN, 100 * (1 - sampled / bare), high=2))
        for key, value in truth.items():
            low, high = added[f"{key}_ci95"]
            figures.append(Figure(label, f"{key} is in its interval", low <= value <= high, low=1))
            if not way:
                figures.append(
                    Figure(
                        label,
                        f"{key}, predicted / measured",
                        added[key] / value,
                        1 - WITHIN,
                        1 + WITHIN,
                    )
                )
        if not way:
            figures.append(
                Figure(label, "names the rule", job.flooding_rule in result["culprit"], low=1)
            )
    return figures


def _on_a_loop(way: str) -> list[Figure]:
    """Nothing but syscalls is the worst case, both for the overhead and for the counting."""
    with Guest(Machine("6.12", icount=True), 1800) as guest:
        set_usual_backlog(guest)
        start_auditd(guest)
        guest.put("new.rules", b"-a always,exit -F arch=b64 -S reboot\n")
        bare = loop_cost(guest)
        done = guest.run(f"auditlens rules impact new.rules --json {way} -- {LOOP} getpid 1000 10")
    case, result = f"a getpid loop {way}".strip(), json.loads(done.stdout)
    (low, high), ratio = result["calls_per_s_ci95"], result["calls_per_s"] * bare / 1e9
    return [
        Figure(case, _SLOWDOWN, 100 * (per_call(done.stderr) / bare - 1), high=2),
        Figure(
            case,
            "counted / true call rate",
            ratio,
            1 - WITHIN,
            1 + WITHIN,
            known_low=0.65,
            known_high=1.5,
        ),
        Figure(case, "the true rate is in its interval", low <= 1e9 / bare <= high, low=1),
    ]


def run() -> list[Figure]:
    jobs = [DB, WEB, MAIL, replace(MAIL, kernel="6.1", log_format="ENRICHED")]
    if not PROPOSAL.is_file():
        print("The proposed rules are not here; name their folder in SHARED.")
        jobs = []
    return two_at_a_time(_measure, jobs) + two_at_a_time(_on_a_loop, ["", "--no-bpf"])
