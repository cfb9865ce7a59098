"""the bytes that the first suggested exclusion removes on a real kernel, against its prediction"""

from __future__ import annotations

from auditlens.lab.audit import set_usual_backlog, start_auditd
from auditlens.lab.guest import Guest
from auditlens.lab.machine import Machine
from benchmarks import floods
from benchmarks.floods import Flood
from benchmarks.harness import SHARED, TOOLCHAIN, Figure, two_at_a_time

WITHIN = 0.1
BUILD_JOB = SHARED / "cases/guest/build-job.sh"


def _build() -> Flood:
    return Flood(
        "build-job.sh under neo23x0",
        (SHARED / "data/rules/neo23x0-audit.rules").read_text(),
        "mkdir -p /srv/ci; tar cf /srv/ci/src.tar -C /usr include; touch /srv/decoy-file",
        f"{floods.AS_ADMIN}; sh {BUILD_JOB.name}; chmod 600 /srv/decoy-file",
        decoys=2,
    )


def _measure(flood: Flood) -> list[Figure]:
    files = {BUILD_JOB.name: BUILD_JOB} if BUILD_JOB.is_file() else {}
    figures = []
    with Guest(Machine("6.12", icount=True, packages=TOOLCHAIN, files=files), 900) as guest:
        set_usual_backlog(guest)
        start_auditd(guest)
        floods.stage(guest, flood)
        for command in ("log", "top"):
            case, found = (
                f"{flood.name}, {command}",
                floods.try_first_suggestion(guest, command == "top"),
            )
            print(f"{case}: {found.suggestion['rule']}")
            ratio = found.removed_bytes / found.predicted_bytes
            figures += [
                Figure(case, "predicted share of the bytes, percent", found.suggestion["percent"]),
                Figure(case, "removed / predicted", ratio, 1 - WITHIN, 1 + WITHIN),
                Figure(case, "events removed outside its description", found.outside, high=0),
                Figure(case, "decoys kept", found.decoys_kept, low=flood.decoys),
            ]
    return figures


def run() -> list[Figure]:
    if not BUILD_JOB.is_file():
        print("The build is left out, since its files are not here; name their folder in SHARED.")
    builds = [_build()] if BUILD_JOB.is_file() else []
    return two_at_a_time(_measure, [*builds, floods.RUNTIME, floods.AGENT])
