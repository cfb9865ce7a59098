"""`rules impact`, against what the kernel logs once the same rules are loaded."""

import json
import re
from collections import Counter

import pytest

from support.guests import LOOP, on

SET_UP = """
mkdir -p watched/deep other/inner volume outside box; ln -s watched/deep link
touch watched/deep/file secret outside/file; chmod 600 secret; cp /bin/true tool; ln -s tool alias
printf '#!/bin/sh\\n' >script; chmod +x script; touch target; ln -s target pointer
"""
# Each line is a way in which a name differs from the place, or a field that is easily got wrong.
JOB = """
for n in 1 2 3 4 5; do echo >link/through-a-link; done
mkdir -p other/inner/tree/a; touch other/inner/tree/a/1 other/inner/tree/a/2; rm -r other/inner/tree
(cd watched/deep; chmod 644 file; cat file ../../outside/file absent 2>/dev/null)
mv outside/file watched/moved; mv watched/moved outside/file
setpriv --reuid 1234 cat secret secret 2>/dev/null
./alias; ./tool; ./script; /work/script; chmod 600 pointer
sh -c 'echo 1000 >/proc/self/loginuid; kill -0 1; kill -0 1'
unshare -m sh -c 'mount --bind /work/volume /work/box; echo >/work/box/1; echo >/work/box/2
    mount -t tmpfs none /work/watched; echo >/work/watched/not-the-hosts'
rm volume/1 volume/2 link/through-a-link
"""
RULES = """
-a never,exit -F arch=b64 -S fchmodat -F dir=/work/watched
-w /work/watched -p wa -k watched
-w /work/watched -p r -k reads
-w /work/other/inner -p w -k inner
-w /work/volume -p wa -k volume
-w /work/secret -p r -k secret
-w /work/script -p x -k script
-w /work/target -p a -k target
-w /work/link -p wa -k inert
-a always,exit -F arch=b64 -S execve -F exe=/work/tool -k tool
-a always,exit -F arch=b64 -S kill -F auid>=1000 -F auid!=unset -F a1=0 -k signals
-a always,exit -F arch=b64 -S openat -F exit=-EACCES -F uid=0 -k never-happens
"""
CALLER = "/opt/auditlens/bench/bin/x86_64/caller"


def logged_by_key(lines):
    keys = {
        line.split()[1]: found[1]
        for line in lines
        if (found := re.search(r'^type=SYSCALL .* key="(.*)"', line))
    }
    sizes = Counter()
    for line in lines:
        sizes[keys.get(line.split()[1])] += len(line) + 1
    return Counter(keys.values()), sizes


@on("6.12", "7.x", slow=["5.10", "6.1", "6.12-arm64"])
def test_each_rule_gets_the_events_that_the_kernel_logs_for_it(guest, cli, tmp_path):
    rules, job = RULES, JOB
    if guest.machine.arch == "x86_64":
        rules += "-a always,exit -F arch=b32 -S getpid -k compat\n"
        job += f"{CALLER} 1 20 0 0 {'0 ' * 14}; true"
    guest.rules("")
    guest.check(SET_UP)
    guest.put("job.sh", job.encode())
    guest.put("new.rules", rules.encode())
    found = guest.json(
        "rules impact new.rules --json --continuous -o sample.json -- sh -c 'sleep 1; sh job.sh'"
    )
    assert guest.check("auditctl -l") == "No rules\n" and found["way"]["name"] == "bpf"
    assert guest.rules(rules) == []
    events, sizes = logged_by_key(guest.logged_by("sh job.sh")[1])
    rows, seconds = [row for row in found["rules"] if row["key"]], found["duration_s"]
    assert len(events) == len(rows) - 2
    for row in rows:
        sure, logged = round(row["events_per_s"] * seconds), events[row["key"]]
        if (row["key"], guest.machine.kernel) == ("reads", "7.x"):  # kernels differ on stat
            assert sure < logged <= sure + round(row["undecided_per_s"] * seconds)
            continue
        assert (sure, row["undecided_per_s"]) == (logged, 0), row
        size = row["bytes_per_day"] * seconds / 86400
        assert size == pytest.approx(sizes[row["key"]], rel=0.25), row

    # Elsewhere, with no kernel and none of those folders, the saved sample gives the same.
    (tmp_path / "sample.json").write_text(guest.check("cat sample.json"))
    (tmp_path / "new.rules").write_text(rules)
    again = cli(
        "rules", "impact", tmp_path / "new.rules", "--sample", tmp_path / "sample.json", "--json"
    ).json
    assert {row["key"]: row["events_per_s"] for row in again["rules"]} == {
        row["key"]: row["events_per_s"] for row in found["rules"]
    }


@on("6.1", slow=["5.10", "6.12", "7.x"])
def test_on_a_locked_host_that_panics_it_logs_nothing_and_still_sees_a_flood(guest):
    guest.spoiled = True
    guest.put(
        "new.rules", b"-a always,exit -F arch=b64 -S getpid -k loop\n-w /work -p wa -k work\n"
    )
    guest.check("auditctl -D; auditctl -f 2; auditctl -e 2")
    command = f"auditlens rules impact new.rules --json --fail-over 1GB -- {LOOP} getpid 1000 3"
    done, logged = guest.logged_by(command)
    found = json.loads(done.stdout)
    assert (done.status, logged, found["way"]["name"]) == (1, [], "no-bpf")
    assert found["verdict"] == "backlog" and "-k loop" in found["culprit"]


@on(slow=["6.12-icount"])
def test_a_job_that_works_in_bursts_lies_within_the_interval(guest):
    """The probe leaves during each burst, so what it saw is mostly the pauses."""
    guest.rules("")
    guest.put("new.rules", b"-a always,exit -F arch=b64 -S getpid -k loop\n")
    job = f"for n in $(seq 8); do {LOOP} getpid 200000; sleep 1; done"
    done = guest.run(f"auditlens rules impact new.rules --json -o sample.json -- sh -c '{job}'")
    found = json.loads(done.stdout)
    calls = sum(json.loads(line)["calls"] for line in done.stderr.splitlines() if line[0] == "{")
    assert found["coverage"] < 1 and found["verdict"] != "fits"
    assert found["rules"][0]["events_per_s_ci95"][1] >= calls / found["duration_s"]


@on("6.12")
@pytest.mark.parametrize("way", ["", "--no-bpf"])
def test_a_watch_that_floods_never_fits_beside_a_loaded_one(guest, way):
    """The doubt about the loaded watch must not cancel the doubt about the new one."""
    loaded, new = "-w /etc/passwd -p wa -k old\n", "-w /work/busy -p wa -k new\n"
    guest.check("mkdir busy")
    guest.rules(loaded)
    guest.put("new.rules", new.encode())
    with guest.running("sh -c 'while :; do echo >/work/busy/file; done'"):
        done = guest.run(
            f"auditlens rules impact new.rules --json --duration 3 --fail-over 1GB {way}"
        )
    found = json.loads(done.stdout)
    assert done.status == 1 and found["verdict"] != "fits"
    assert found["added"]["bytes_per_day_ci95"][1] > 1e9
    guest.rules(loaded + new)
    assert logged_by_key(guest.logged_by("echo >/work/busy/file")[1])[0] == {"new": 1}
