"""Each obstacle, staged for real, gets the same words from `doctor` and from the commands."""

import json

import pytest

from support.guests import on

NEVER_TASK = "auditctl -a never,task"
# Name: how to run a command behind the obstacle, the check that fails, and its words.
OBSTACLES = {
    "not root": ("setpriv --reuid 1000 --regid 1000 --clear-groups {}", "privileges", "not root"),
    "audit off": ("auditctl -e 0 >/dev/null; {}", "audit", "audit is off"),
    "no rules": ("auditctl -D >/dev/null; {}", "rules", "no rules are loaded"),
    "never,task": (f"{NEVER_TASK} 2>/dev/null; {{}}", "rules", "never,task rule hides"),
    "no context": (
        f"{NEVER_TASK} -F uid=0 2>/dev/null; {{}}; exit $?",
        "contexts",
        "has no audit context",
    ),
    "no BTF": ("unshare -m sh -c 'mount -t tmpfs none /sys/kernel/btf; {}'", "btf", "has no BTF"),
    "kptr_restrict": (
        "sysctl -qw kernel.kptr_restrict=2; {}; s=$?; sysctl -qw kernel.kptr_restrict=0; exit $s",
        "symbols",
        "kptr_restrict is 2",
    ),
    "pid namespace": ("unshare -pf --mount-proc {}", "container", "this is a container"),
    "user namespace": ("unshare -Ur {}", "container", "this is a container"),
}
COMMON = ("not root", "no rules", "no BTF", "pid namespace")


def checks_of(result):
    return {check["name"]: check for check in json.loads(result.stdout)["checks"]}


def assert_refused(guest, template, name, words):
    doctor = guest.run(template.format("auditlens doctor --json"))
    finding = checks_of(doctor)[name]
    assert (doctor.status, finding["status"]) == (1, "fail")
    assert words in finding["detail"] and finding["fix"]
    for command in ("record -o -", "latency -- true"):
        done = guest.run(template.format(f"auditlens {command}"))
        assert (done.status, done.stdout) == (2, "")
        assert done.stderr == f"auditlens: {finding['detail']}\n  fix: {finding['fix']}\n"


@on("5.10")
@pytest.mark.parametrize(
    "obstacle",
    [pytest.param(name, marks=() if name in COMMON else pytest.mark.slow) for name in OBSTACLES],
)
def test_an_obstacle_is_named_with_its_fix(guest, obstacle):
    assert_refused(guest, *OBSTACLES[obstacle])


@on("6.12")
def test_lockdown_is_named(guest):
    guest.spoiled = True
    guest.check("echo confidentiality >/sys/kernel/security/lockdown")
    assert_refused(guest, "{}", "lockdown", "confidentiality mode")


@on("7.x")
def test_a_ready_host_and_the_processes_that_audit_cannot_see(guest):
    ready = guest.run("auditlens doctor --json")
    assert ready.status == 0
    assert "fentry on __audit_filter_op" in checks_of(ready)["probes"]["detail"]
    hidden = guest.check(f"{NEVER_TASK}; for n in 1 2 3; do sleep 99 & echo $!; done").split()
    guest.check("auditctl -d never,task")
    finding = checks_of(guest.run("auditlens doctor --json"))["contexts"]
    guest.check(f"kill {' '.join(hidden)}")
    assert finding["status"] == "warn"
    assert finding["detail"].startswith("3 of ") and f"process {hidden[0]}" in finding["detail"]
