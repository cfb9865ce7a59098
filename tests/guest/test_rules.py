"""The rule reader and the optimiser, against the real auditctl and kernel."""

import json
import re

import pytest

from auditlens.analysis import syscalls
from auditlens.analysis.rules import calls
from auditlens.analysis.rules.call_names import call_table
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.message_types import MESSAGE_TYPES, first_release
from auditlens.analysis.rules.optimize import optimize
from auditlens.analysis.rules.ruleset import read_rules
from auditlens.lab.audit import start_auditd
from auditlens.lab.trial.plan import loadable_text, scene_for, staged_rules
from auditlens.lab.trial.run import auditctl_version, compare_events, run_passes
from support import FIXTURES, shared
from support.guests import on
from support.rulesets import PUBLIC_SETS, WRONG_REWRITES, random_rules, rules_of

BOTH_AUDITCTLS = on("6.12", "7.x")


@pytest.fixture
def version(guest):
    """Of the guest's auditctl. The guest has no rules and no daemon meanwhile."""
    guest.check("auditctl -D; kill $(pidof auditd); while pidof auditd; do sleep 0.1; done")
    yield auditctl_version(guest)
    start_auditd(guest)


def assert_read_as_the_kernel_has_it(guest, path, host):
    rules = read_rules(path, host)
    (done,) = run_passes(guest, scene_for([rules]), [loadable_text(rules)])
    tried = [line for line in rules.lines if line not in rules.unread]
    assert [rules.lines[n - 2].text for n in done.failed] == [n.text for n in tried if n.complaint]
    assert done.loaded == staged_rules(rules)


def assert_logs_the_same(guest, old, fast=False):
    new = rules_of(optimize(old, fast).text, **vars(old.host))
    trial = compare_events(guest, old, new)
    assert (trial.mismatches, trial.misread) == ([], [])
    return trial


@BOTH_AUDITCTLS
def test_awkward_lines_are_read_as_auditctl_reads_them(guest, version):
    assert_read_as_the_kernel_has_it(guest, FIXTURES / "awkward.rules", RuleHost(auditctl=version))


@pytest.mark.slow
@BOTH_AUDITCTLS
def test_public_sets_are_read_as_auditctl_reads_them(guest, version):
    for name in PUBLIC_SETS:
        host = RuleHost(auditctl=version, keep_going=True)
        assert_read_as_the_kernel_has_it(guest, shared(f"rules/{name}"), host)


@pytest.mark.slow
@BOTH_AUDITCTLS
@pytest.mark.parametrize("name", PUBLIC_SETS)
def test_public_sets_log_the_same_once_optimised(guest, version, name, record_property):
    host = RuleHost(auditctl=version, keep_going=True)
    trial = assert_logs_the_same(guest, read_rules(shared(f"rules/{name}"), host))
    record_property(
        "trial", f"{trial.calls} calls, {trial.events} events, {len(trial.exercised)} rules"
    )
    record_property("unexercised", "\n".join(line.text for line in trial.unexercised))
    assert len(trial.exercised) >= 9 * len(trial.unexercised)


@on("6.12", slow=["7.x"])
@pytest.mark.parametrize(
    "first", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 200, 4))]
)
def test_random_sets_log_the_same_once_optimised(guest, version, first, record_property):
    """Each auditctl takes every other seed, and half of the sets are optimised with --fast."""
    for seed in range(first + (version > (4,)), first + 4, 2):
        trial = assert_logs_the_same(
            guest, rules_of(random_rules(seed), auditctl=version), seed % 4 > 1
        )
        record_property(
            "exercised", f"{len(trial.exercised)} {len(trial.unexercised)} {trial.events}"
        )
        assert trial.events and trial.exercised


@on("6.12")
@pytest.mark.parametrize("fault", WRONG_REWRITES)
def test_the_lab_catches_a_wrong_rewrite_with_no_hint(guest, version, fault):
    old, new, culprit = WRONG_REWRITES[fault]
    trial = compare_events(guest, rules_of(old), rules_of(new))
    events = [event for found in trial.mismatches for event in found.only_old + found.only_new]
    assert {Call(e["number"], e["compat"]).label("x86_64") for e in events} == {culprit}


@on("5.10", "6.1", "6.12", "7.x")
def test_the_permission_classes_bound_the_kernels_on_both_sides(guest):
    """QEMU's monitor reads the kernel's own bitmaps: 2 to 7 are attribute, read and write."""

    def words(address, count, size):
        text = guest.monitor(f"x/{count}{size}x {address:#x}")
        return [int(word, 16) for word in re.findall(r" 0x(\w+)", text)]

    tables = [
        int(line.split()[0], 16)
        for line in guest.check("grep ' [bB] classes$' /proc/kallsyms").splitlines()
    ]
    guest.monitor("cpu 0")
    (pointers,) = [found for table in tables if all(found := words(table, 10, "g"))]
    for letter, native, compat in (("a", 2, 3), ("r", 4, 5), ("w", 6, 7)):
        bits = sum(
            word << 32 * n + shift
            for index, shift in ((native, 0), (compat, calls.COMPAT_SHIFT))
            for n, word in enumerate(words(pointers[index], 64, "w"))
        )
        missing = bits & ~calls.named(calls.CLASSES[letter], "x86_64")
        assert bits and not missing, f"{letter}: {calls.listed(missing, 'x86_64')}"
        # The kernel classes these by their arguments, and has no bit for them.
        by_argument = calls.named("open openat socketcall", "x86_64")
        sure = calls.named(calls.CLASSES[letter], "x86_64") & ~calls.in_some_classes("x86_64")
        lacking = sure & ~by_argument & ~bits
        assert not lacking, f"{letter}: {calls.listed(lacking, 'x86_64')}"


@BOTH_AUDITCTLS
def test_names_of_syscalls_and_record_types_are_libaudits(guest, version):
    script = (
        "import ctypes, json, sys; lib = ctypes.CDLL('libaudit.so.1'); print(json.dumps([\n"
        "lib.audit_name_to_syscall(n.encode(), lib.audit_name_to_machine(abi.encode())) if abi\n"
        "else lib.audit_name_to_msg_type(n.encode()) for abi, n in json.load(sys.stdin)]))"
    )
    ours = {
        ("", name): n if first_release(name) <= version else -1 for name, n in MESSAGE_TYPES.items()
    }
    for abi in syscalls.ABI_CODES:
        ours |= {(abi, name): -1 for name in syscalls.numbers(abi)}
        known = call_table(abi).items()
        ours |= {(abi, name): number for name, (number, since) in known if since <= version}
    asked = json.dumps(list(ours)).encode()
    theirs = json.loads(guest.check(f'python3 -Sc "{script}"', asked))
    assert {key: n for key, n in zip(ours, theirs) if ours[key] != n} == {}


@on("6.1")
def test_lint_compares_the_files_with_the_kernel(guest):
    files = "-w /etc -p wa -k etc\n-a always,exit -F arch=b64 -S reboot -F uid=daemon\n"
    guest.put("/etc/audit/rules.d/50-test.rules", files.encode())
    guest.rules("-w /etc -p wa -k etc\n-w /etc/passwd -k extra")
    done = guest.run(
        "auditlens rules lint --ignore every-syscall; s=$?; rm /etc/audit/rules.d/50-*; exit $s"
    )
    assert done.status == 1 and "auditctl is 3.0.9, as on this host" in done.stdout
    assert "50-test.rules:2: warning [not-loaded]" in done.stdout
    assert "[not-in-files] the kernel also has: -w /etc/passwd -p rwxa -k extra" in done.stdout


def test_verify_in_the_lab(own_guests, cli, tmp_path):
    (old := tmp_path / "old.rules").write_text("-w /srv/ -p x -k run\n-e 2\n")
    assert cli("rules", "optimize", old, "-o", tmp_path / "new", "--paths", "guess").status == 0
    done = cli("rules", "verify", old, tmp_path / "new", "--lab", "--json", "--paths", "guess")
    lab = done.json["lab"]
    assert (done.status, lab["mismatches"], lab["exercised"]) == (0, [], [f"{old}:1"])
    assert lab["events"] >= 4 and lab["per_call"].keys() == {"one_rule", "old", "new"}
