"""A real augenrules and a real kernel, as the judge of whether two rules.d folders are equal."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from auditlens.lab.guest import Guest
from auditlens.lab.machine import Machine
from support import FIXTURES
from support.guests import QUICK

# By the version of auditctl: its kernel and userland.
JUDGES = {"3.0.9": ("6.12", "bookworm"), "4.0.2": ("7.x", "trixie")}
# It runs in the guest's root, and in a folder here for `--root`. /srv/late and /gone are missing.
SCENE = """
mkdir -p srv/app/sub srv/data srv/spare opt etc
for file in srv/app/conf srv/app/sub/page srv/app/secret srv/data/db opt/tool; do : >$file; done
chmod -R 777 srv opt; chmod 600 srv/app/secret
ln -s data srv/link; ln -s tool opt/link
printf 'root:x:0:0::/:\\nchrony:x:123:123::/:\\nweb:x:1001:1001::/:\\n' >etc/passwd
printf 'root:x:0:\\nchrony:x:123:\\nweb:x:1001:\\n' >etc/group
"""
_JOBS_AT_ONCE = 100


def make_scene(folder):
    folder.mkdir()
    subprocess.run(["sh", "-ec", SCENE], cwd=folder, check=True)
    return folder


@contextmanager
def judging(version, scratch):
    """Gives a function from jobs, each with "files" and "awk", to what the kernel made of them."""
    program = scratch / "probing_calls"
    subprocess.run(
        ["cc", "-O1", "-static", FIXTURES / "probing_calls.c", "-o", program], check=True
    )
    files = {program.name: program, "judge.py": Path(__file__).with_name("judge_in_guest.py")}
    machine = Machine(*JUDGES[version], append=QUICK, packages=("gawk", "mawk"), files=files)
    with Guest(machine, timeout=900) as guest:
        assert guest.check("auditctl -v").split()[-1] == version
        guest.check(f"set -e; cd /; {SCENE}")

        def judge(jobs):
            for first in range(0, len(jobs), _JOBS_AT_ONCE):
                batch = json.dumps(jobs[first : first + _JOBS_AT_ONCE]).encode()
                yield from map(json.loads, guest.check("python3 -S judge.py", batch).splitlines())

        yield lambda jobs: list(judge(jobs))
