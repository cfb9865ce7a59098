"""What a guard keeps and gives up, on a real kernel."""

import pytest

from auditlens.analysis.rules.drop_in import drop_in
from benchmarks.kernel_events import kernel_events
from support.guests import on
from support.rulesets import rules_of

POLICY = "-w /srv/ -p wa -k data\n-w /opt/ -p x -k run\n"


def with_guard(policy, fast):
    return "\n".join([*drop_in(rules_of(policy), fast).guard, policy])


def calls_of(events, kind):
    """For each event of that kind, the number of its syscall, or None if it has no such record."""
    numbers = ([r.split()[1] for r in e if r.startswith("SYSCALL")] for e in events if kind in e)
    return [int(found[0].removeprefix("syscall=")) if found else None for found in numbers]


@on("6.12-apparmor")
def test_the_exact_guard_keeps_every_record_and_the_fast_one_keeps_login_whole(guest):
    seen = {}
    for name, text in (("none", POLICY), *((fast, with_guard(POLICY, fast)) for fast in (0, 1))):
        assert guest.rules(text) == []
        seen[name] = kernel_events(guest)
    write, writev, pwrite, openat, read, clock_nanosleep = 1, 20, 18, 257, 0, 230
    assert calls_of(seen["none"], "LOGIN") == [write, write, writev, pwrite, write]
    assert calls_of(seen["none"], "AVC")[:4] == [openat, read, write, clock_nanosleep]
    assert seen[0] == seen["none"]
    assert calls_of(seen[1], "LOGIN") == calls_of(seen["none"], "LOGIN")
    assert calls_of(seen[1], "AVC")[:4] == [openat, None, write, None]  # the write failed

    guest.rules(f"-a never,exit -F arch=b64 -S write\n{POLICY}")
    assert calls_of(kernel_events(guest), "LOGIN")[0] is None


@on("6.12-apparmor")
@pytest.mark.parametrize("guarded", [False, True])
def test_a_write_that_names_a_file_is_logged_under_the_fast_guard(guest, guarded):
    policy = "-a always,exit -F dir=/work -k any\n"
    guest.check("cp /usr/bin/sleep /work/program")
    assert guest.rules(with_guard(policy, fast=True) if guarded else policy) == []
    events = "/sys/kernel/tracing/uprobe_events"
    guest.clear_log()
    guest.check(f"cd /; echo 'p:a_name_that_is_long_enough /work/program:0' >{events}; : >{events}")
    assert any(" syscall=1 " in line and 'key="any"' in line for line in guest.log())


@on("6.1")
def test_the_documented_commands_add_a_drop_in_and_take_it_away(guest):
    guest.spoiled = True
    guest.check("mkdir -p /srv /opt; rm -f /etc/audit/rules.d/*")
    guest.put("/etc/audit/rules.d/50-policy.rules", f"-D\n{POLICY}".encode())
    before = guest.check("augenrules --load >/dev/null; auditctl -l")
    added = "/etc/audit/rules.d/00-auditlens.rules"
    guest.check(f"auditlens rules optimize --drop-in --fast -o {added} && augenrules --load")
    listing = guest.check("auditctl -l")
    assert listing.startswith("-a never,exit -F arch=b64 -S ") and listing.endswith(before)
    assert guest.json("rules lint --json")["findings"] == []  # it compares with the kernel, too
    assert guest.check(f"stat -c %a {added}") == "600\n"
    assert guest.check(f"rm {added}; augenrules --load >/dev/null; auditctl -l") == before
