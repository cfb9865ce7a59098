"""the gain that `optimize` predicts from a profile, against the measured one (instruction clock)"""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from auditlens.lab.audit import set_usual_backlog, start_auditd
from auditlens.lab.guest import Guest
from auditlens.lab.machine import Machine
from benchmarks.harness import SHARED, Figure, run_auditlens, two_at_a_time

TOOLCHAIN = ("findutils", "gcc", "libc6-dev", "make", "tar")
WITHIN = 0.25
NEXT_TO_NOTHING = 0.5  # percent; a ratio of two smaller gains says nothing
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


JOBS = (
    Job(
        "build-job.sh",
        SHARED / "data/rules/neo23x0-audit.rules",
        "sh build-job.sh",
        SHARED / "cases/guest/build-job.sh",
        "mkdir -p /srv/ci; tar cf /srv/ci/src.tar -C /usr include",
        "--continuous",  # it is over in a second, and makes other calls in each of its phases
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


def _cpu_seconds(guest: Guest, job: Job) -> float:
    guest.run("augenrules --load; : >/var/log/audit/audit.log")
    return min(float(guest.check(f"{CPU_TIME} '{job.command}'")) for _ in range(2))


def _drop_in(job: Job, profile: str, mode: str) -> dict[str, Any]:
    words = ["rules", "optimize", str(job.rules), "--drop-in", *mode.split(), "--json"]
    return dict(json.loads(run_auditlens(*words, "--record", "-", stdin=profile)))


def _measure(job: Job) -> list[Figure]:
    files = {"policy.rules": job.rules, **({job.source.name: job.source} if job.source else {})}
    figures = []
    with Guest(Machine("6.12", icount=True, packages=TOOLCHAIN, files=files), 1800) as guest:
        set_usual_backlog(guest)
        start_auditd(guest)
        guest.check(f"{job.set_up}; rm -f /etc/audit/rules.d/*")
        guest.check("(echo -D; cat policy.rules) >/etc/audit/rules.d/50-policy.rules")
        before = _cpu_seconds(guest, job)
        guest.check(f"auditlens top {job.watching} -o profile.json -- {job.command}")
        profile = guest.check("cat profile.json")
        Path(f"/tmp/profile-{job.name[:2]}.json").write_text(profile)
        for mode in ("", "--fast"):
            written = _drop_in(job, profile, mode)
            guest.put("/etc/audit/rules.d/00-auditlens.rules", written["text"].encode())
            measured = 100 * (1 - _cpu_seconds(guest, job) / before)
            predicted, case = written["gain"]["cpu_percent"], f"{job.name}, {mode or 'default'}"
            figures += [
                Figure(case, "measured gain, percent", measured),
                Figure(case, "predicted gain, percent", predicted),
            ]
            if max(abs(measured), abs(predicted)) < NEXT_TO_NOTHING:
                continue
            figures.append(
                Figure(case, "predicted / measured", predicted / measured, 1 - WITHIN, 1 + WITHIN)
            )
    return figures


def run() -> list[Figure]:
    here = [job for job in JOBS if job.rules.is_file()]
    if len(here) < len(JOBS):
        print(
            "Some jobs are left out, since their files are not here; name their folder in SHARED."
        )
    return two_at_a_time(_measure, here)
