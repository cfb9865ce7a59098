"""Which way the gate takes. tests/guest/test_hardened.py has kernels judge the same decisions."""

import pytest

from auditlens.analysis.gate.decision import AuditState, Way, Wish, choose
from auditlens.analysis.gate.footprint import Calls, Work, footprint_of
from auditlens.analysis.rules.model import ALL_SYSCALLS, UNSET, Field, Rule, mask_of
from auditlens.analysis.syscalls import ABI_CODES, numbers

ADMIN = {"auid": 1000, "uid": 0, "arch": ABI_CODES["x86_64"], "exe": "/usr/bin/python3"}
SAMPLING = Work((Calls("perf_event_open", 4), Calls("openat", 20, "/proc/self/stat", "r")))
LOADING = Work((Calls("bpf", 1000), Calls("read", 5600)), programs=24)
CALM = {"enabled": 1, "failure": 1, "rate_limit": 0, "backlog_limit": 8192, "backlog": 0}
CALM |= {"lost": 0, "backlog_wait_time": 15000, "backlog_wait_time_actual": 0}


def exit_rule(calls, *fields, action="always"):
    mask = mask_of(numbers("x86_64")[name] for name in calls.split()) if calls else ALL_SYSCALLS
    return Rule("exit", action, mask, tuple(Field(*field) for field in fields))


def exclusion(*fields, action="always"):
    return Rule("exclude", action, ALL_SYSCALLS, tuple(Field(*field) for field in fields))


NO_BPF_RECORDS = exclusion(("msgtype", "=", 1334))
ON_BPF, ON_ADMINS = exit_rule("bpf"), exit_rule("", ("auid", ">=", 1000), ("auid", "!=", UNSET))


def chosen(rules=(), later=(), daemon="running", holds=True, wish=Wish.AUTO, **settings):
    """`later` says what a second reading of the status changes."""
    first = {**CALM, **settings}
    state = AuditState([first, {**first, **dict(later)}], daemon, holds)
    footprints = (footprint_of(w, rules, ADMIN, "x86_64") for w in (SAMPLING + LOADING, SAMPLING))
    return choose(state, *footprints, wish, "x86_64")


WAYS = {
    "a calm host": ({}, Way.BPF, "has room"),
    "the kernel's default backlog": ({"backlog_limit": 64}, Way.BPF, "has room"),
    "a small backlog that has made tasks wait, and is empty at the moment": (
        {"backlog_limit": 64, "backlog_wait_time_actual": 500},
        Way.NO_BPF,
        "has filled up before",
    ),
    "a large backlog that once made tasks wait": (
        {"backlog_wait_time_actual": 500},
        Way.BPF,
        "has room",
    ),
    "no limit": ({"backlog_limit": 0, "backlog": 9000}, Way.BPF, "has room"),
    "a tiny backlog": ({"backlog_limit": 16}, Way.NO_BPF, "holds 16 records"),
    "-f 2, however calm": ({"failure": 2}, Way.NO_BPF, "failure mode is 2"),
    "-f 2, overridden": ({"failure": 2, "wish": Wish.ALLOW_BPF}, Way.BPF, "although"),
    "-f 2, BPF excluded": ({"failure": 2, "rules": [NO_BPF_RECORDS]}, Way.BPF, "no audit record"),
    "-f 2, excluded by `never`": (
        {"failure": 2, "rules": [exclusion(("msgtype", "=", 1334), action="never")]},
        Way.BPF,
        "no audit record",
    ),
    "-f 2, a range excluded": (
        {"failure": 2, "rules": [exclusion(("msgtype", ">=", 1330), ("msgtype", "<=", 1340))]},
        Way.BPF,
        "no audit record",
    ),
    "-f 2, excluded for us alone, though a kernel thread may unload": (
        {"failure": 2, "rules": [exclusion(("msgtype", "=", 1334), ("auid", "=", 1000))]},
        Way.NO_BPF,
        "failure mode is 2",
    ),
    "-f 2, another type excluded": (
        {"failure": 2, "rules": [exclusion(("msgtype", "=", 1307))]},
        Way.NO_BPF,
        "failure mode is 2",
    ),
    "-f 2, BPF excluded, but bpf() is logged under a rate limit": (
        {"failure": 2, "rate_limit": 100, "rules": [NO_BPF_RECORDS, ON_BPF]},
        Way.NO_BPF,
        "rate limit",
    ),
    "a rule on bpf()": ({"rules": [ON_BPF]}, Way.BPF, "has room"),
    "the same with -b 320": ({"rules": [ON_BPF], "backlog_limit": 320}, Way.NO_BPF, "-S bpf"),
    "a rule on every call": ({"rules": [ON_ADMINS], "backlog_limit": 10**6}, Way.NO_BPF, "-S all"),
    "a rate limit": ({"rate_limit": 100}, Way.NO_BPF, "rate limit"),
    "a generous rate limit": ({"rate_limit": 5000}, Way.BPF, "has room"),
    "an empty queue, but tasks have just slept": (
        {"later": {"backlog_wait_time_actual": 30}},
        Way.NO_BPF,
        "under pressure",
    ),
    "a queue that was half full a moment ago": (
        {"backlog": 4000, "later": {"backlog": 0}},
        Way.NO_BPF,
        "under pressure",
    ),
    "losing now": ({"later": {"lost": 1}}, Way.NO_BPF, "losing records"),
    "lost long ago": ({"lost": 500}, Way.BPF, "has room"),
    "a stopped auditd": ({"daemon": "stopped"}, Way.NO_BPF, "auditd is stopped"),
    "no auditd": ({"daemon": "absent"}, Way.NO_BPF, "no audit daemon"),
    "no auditd, and no audit=1": ({"daemon": "absent", "holds": False}, Way.BPF, "has room"),
    "--no-bpf": ({"wish": Wish.NO_BPF}, Way.NO_BPF, "--no-bpf"),
    "every call logged, and auditd stopped": (
        {"rules": [ON_ADMINS], "daemon": "stopped"},
        Way.STATUS_ONLY,
        "auditd is stopped",
    ),
    "every call logged, and no waiting": (
        {"rules": [ON_ADMINS], "backlog_limit": 64, "backlog_wait_time": 0},
        Way.STATUS_ONLY,
        "backlog_wait_time is 0",
    ),
}


@pytest.mark.parametrize("case", WAYS)
def test_ways(case):
    host, way, words = WAYS[case]
    choice = chosen(**host)
    assert choice.way is way and words in choice.reason


DENIED = exit_rule("openat", ("exit", "=", (1 << 32) - 13), ("auid", ">=", 1000))
RECORDS = {
    "no rule": ([], 0),
    "a call that we make": ([exit_rule("perf_event_open")], 4 * 3),
    "for another user": ([exit_rule("perf_event_open", ("auid", "=", 7))], 0),
    "for 32-bit programs": ([exit_rule("perf_event_open", ("arch", "=", ABI_CODES["i386"]))], 0),
    "on a label, which might be ours": (
        [exit_rule("perf_event_open", ("subj_type", "=", "t"))],
        12,
    ),
    "behind a never rule": ([exit_rule("", ("uid", "=", 0), action="never"), ON_ADMINS], 0),
    "behind one that may not match": (
        [exit_rule("", ("subj_type", "=", "t"), action="never"), exit_rule("perf_event_open")],
        12,
    ),
    "opens that are denied": ([DENIED], 0),
    "a watch on another file": ([exit_rule("", ("path", "=", "/etc/shadow"), ("perm", "=", 4))], 0),
    "a watch for reads": ([exit_rule("", ("dir", "=", "/proc"), ("perm", "=", 4))], 20 * 7),
    "a watch for writes": ([exit_rule("", ("dir", "=", "/proc"), ("perm", "=", 10))], 0),
    "always,task": ([Rule("task", "always", 0, ())], 4 * 3 + 20 * 7),
}


@pytest.mark.parametrize("case", RECORDS)
def test_what_our_calls_would_log(case):
    rules, records = RECORDS[case]
    assert footprint_of(SAMPLING, rules, ADMIN, "x86_64").records == records
