"""the gain that `optimize` predicts from a profile, against the measured one (instruction clock)"""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from auditlens.lab.audit import set_usual_backlog, start_auditd
from auditlens.lab.guest import Guest
from auditlens.lab.machine import Machine
from benchmarks.harness import SHARED, TOOLCHAIN, Figure, run_auditlens, two_at_a_time

WITHIN = 0.25
KNOWN_MISSES = {"build-job.sh, default": 2.0}  # the highest ratio that noise explains
# It runs a command, and prints the CPU seconds that this and its children took.
CPU_TIME = """python3 -Sc 'import os, resource, sys; assert not os.system(sys.argv[1] + " >&2")
print(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))'"""


@dataclass(frozen=True)
class Job:
    name: str
    rules: Path
    command: str
    source: Path | None = None  # it is copied into the guest
    set_up: str = "true"
    watching: str = ""  # options for `top`
    rounds: int = 1


JOBS = (
    Job(
        "build-job.sh",
        SHARED / "data/rules/neo23x0-audit.rules",
        "sh build-job.sh",
        SHARED / "cases/guest/build-job.sh",
        "mkdir -p /srv/ci; tar cf /srv/ci/src.tar -C /usr include",
        "--continuous",  # it is over in a second, and makes other calls in each of its phases
        rounds=41,  # its runs differ among themselves by more than the exact guard gains
    ),
    Job(
        "db.c",
        SHARED / "cases/rules/proposed-30.rules",
        "./db 30000",
        SHARED / "cases/guest/db.c",
        "mkdir -p /var/lib/pgsql /etc/cron.d /etc/pam.d /etc/systemd; gcc -O2 db.c -o db",
    ),
    Job(
        "the walk-through",
        Path(__file__).parents[1] / "docs/walkthrough.rules",
        "dd if=/dev/zero of=/dev/null bs=1 count=500000",
    ),
)


def _cpu_seconds(guest: Guest, job: Job, drop_in: str) -> float:
    guest.put("/etc/audit/rules.d/00-auditlens.rules", drop_in.encode())
    guest.run("augenrules --load; : >/var/log/audit/audit.log")
    return float(guest.check(f"{CPU_TIME} '{job.command}'"))


def _drop_in(job: Job, profile: str, mode: str) -> dict[str, Any]:
    words = ["rules", "optimize", str(job.rules), "--drop-in", *mode.split(), "--json"]
    return dict(json.loads(run_auditlens(*words, "--record", "-", stdin=profile)))


def _figures(case: str, measured: float, predicted: float) -> list[Figure]:
    ratio, known = predicted / measured, KNOWN_MISSES.get(case)
    return [
        Figure(case, "measured gain, percent", measured),
        Figure(case, "predicted gain, percent", predicted),
        Figure(case, "predicted / measured", ratio, 1 - WITHIN, 1 + WITHIN, known_high=known),
    ]


def _measure(job: Job) -> list[Figure]:
    files = {"policy.rules": job.rules, **({job.source.name: job.source} if job.source else {})}
    with Guest(Machine("6.12", icount=True, packages=TOOLCHAIN, files=files), 1800) as guest:
        set_usual_backlog(guest)
        start_auditd(guest)
        guest.check(f"{job.set_up}; rm -f /etc/audit/rules.d/*")
        guest.check("(echo -D; cat policy.rules) >/etc/audit/rules.d/50-policy.rules")
        _cpu_seconds(guest, job, "")  # a first run leaves the files that later ones find
        guest.check(f"auditlens top {job.watching} -o profile.json -- {job.command}")
        profile = guest.check("cat profile.json")
        written = {mode: _drop_in(job, profile, mode) for mode in ("", "--fast")}
        texts = ["", *(result["text"] for result in written.values())]
        rounds = [[_cpu_seconds(guest, job, text) for text in texts] for _ in range(job.rounds)]
    before, *after = map(median, zip(*rounds))
    return [
        figure
        for (mode, result), seconds in zip(written.items(), after)
        for figure in _figures(
            f"{job.name}, {mode or 'default'}",
            100 * (1 - seconds / before),
            result["gain"]["cpu_percent"],
        )
    ]


def run() -> list[Figure]:
    here = [job for job in JOBS if job.rules.is_file()]
    if len(here) < len(JOBS):
        print(
            "Some jobs are left out, since their files are not here; name their folder in SHARED."
        )
    return two_at_a_time(_measure, here)
