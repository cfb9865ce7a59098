"""Whom an incident's record names, and whom it must not."""

from contextlib import closing

import pytest

from auditlens.analysis.incidents import sources
from auditlens.analysis.incidents.account import account_of
from auditlens.analysis.incidents.cause import no_evidence
from auditlens.analysis.incidents.changes import Policy, changers_in, difference, in_words
from auditlens.analysis.profile.verdict import judge
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.ruleset import read_rules
from auditlens.log.scanner import Scanner
from support.incidents import Host
from support.profiles import measured, process_row, rule_row


def source(rule, per_s, before=None, program="/bin/job"):
    found = {"rule": rule, "key": None, "type": "SYSCALL", "program": program, "path": None}
    return {**found, "seen": per_s, "per_s": per_s, "before_per_s": before}


def profile_of(events, host_per_s, rule="-a new"):
    """`events` are those of ten seconds, by the name of a process, which has its own cgroup."""
    rows = [
        {**process_row(comm, count, pid=100 + n), "cgroup": f"/{comm}"}
        for n, (comm, count) in enumerate(events.items())
    ]
    ruled = [{**rule_row(rule, sum(events.values())), "file": None, "line": None}]
    ruled[0].update(program=None, path_prefix=None)
    volume = {"host_events_per_s": host_per_s, "events_per_s": host_per_s}
    return judge(measured(processes=rows, rules=ruled, volume=volume), [], None, "x86_64")


def account(host, profile=None, evidence=None):
    (course,) = host.goes(20).closed
    return account_of(course, evidence or no_evidence(), profile, "", "x86_64")


def test_the_rule_that_rose_is_named_and_not_the_one_that_logs_most():
    found = [source("steady", 900, 900), source("new", 700, 0), source("other", 200, 0)]
    assert sources.leaders(found).rule == "new"


@pytest.mark.parametrize(
    "found",
    [[source("a", 500, 0), source("b", 450, 0)], [source("a", 9, 0)], [source("a", 90, 90)], []],
)
def test_no_rule_is_named_of_equals_or_from_a_few_events_or_without_a_rise(found):
    assert sources.leaders(found).rule is None


def test_a_profile_that_saw_the_flood_names_its_process():
    host = Host(events=50).goes(60).goes(3, events=1000)
    cause = account(host, profile_of({"new": 12_000, "steady": 1000}, 1300))["cause"]
    assert (cause["comm"], cause["cgroup"], cause["rule"]) == ("new", "/new", "-a new")


@pytest.mark.parametrize(("usual", "seen_per_s"), [(50, 100), (0, 3)])
def test_a_profile_that_came_too_late_names_nobody(usual, seen_per_s):
    host = Host(events=usual).goes(60).goes(0.5, events=5000)
    incident = account(host, profile_of({"steady": 10 * seen_per_s}, seen_per_s))
    assert not any(incident["cause"].values())
    assert {"cause.rule", "cause.program", "cause.cgroup"} <= set(incident["not_measured"])


def test_where_records_were_lost_the_probes_outrank_the_log():
    evidence = {**no_evidence(), "sources": [source("-a survivor", 50)]}
    evidence["cause"].update(rule="-a survivor", program="/bin/survivor")
    host = Host().goes(60).goes(3, lost=900)
    cause = account(host, profile_of({"new": 9000}, 900), evidence)["cause"]
    assert (cause["rule"], cause["program"], cause["comm"]) == ("-a new", None, "new")


@pytest.mark.parametrize("trouble", [{"auditd": "stopped"}, {"asleep_s": 60.0}])
def test_a_job_that_only_waited_is_not_blamed(trouble):
    incident = account(Host().goes(60).goes(0.5, **trouble), profile_of({"steady": 60}, 6))
    assert "steady" not in incident["summary"] and incident["cause"]["rule"] is None


@pytest.mark.parametrize(
    ("order", "settings", "words"),
    [
        ((0, 1, 2), {}, "1 rule was added"),
        ((), {}, "2 rules were removed"),
        ((1, 0), {}, "the rules' order changed"),
        ((0, 1), {"failure": 2}, "-f went from 1 to 2"),
        ((0, 1), {}, "the rules were reloaded, or changed and changed back"),
    ],
)
def test_a_change_in_words(tmp_path, order, settings, words):
    (path := tmp_path / "a.rules").write_text(
        "".join(f"-a always,exit -F arch=b64 -S kill -k k{n}\n" for n in range(3))
    )
    rules = [line.rule for line in read_rules(str(path), RuleHost("x86_64")).lines]
    before = Policy(rules[:2], {"failure": 1})
    after = Policy([rules[n] for n in order], {"failure": 1, **settings})
    assert in_words(difference(before, after, 0, "x86_64")) == words


def test_a_profile_of_an_earlier_smaller_flood_lends_no_pod_to_a_later_one():
    evidence = {**no_evidence(), "sources": [source("-a later", 5000, 0)]}
    evidence["cause"].update(rule="-a later", program="/bin/backup")
    host = Host().goes(60).goes(30, events=500).goes(60, events=2500)
    cause = account(host, profile_of({"first": 10_000}, 1000), evidence)["cause"]
    assert (cause["program"], cause["comm"], cause["cgroup"]) == ("/bin/backup", None, None)


def test_a_restart_that_cures_a_stall_is_not_its_cause():
    profile = profile_of({"job": 9000}, 900)
    profile["backlog"]["consumer"] = {"kind": "disk", "detail": ""}
    host = Host().goes(60).goes(100, backlog=8193).goes(1, auditd="absent")
    assert account(host, profile)["cause"]["consumer"] == "auditd waits for its disk"


def test_each_changer_is_named_and_nobody_who_changed_nothing():
    def event(serial, change, auid, exe):
        stamp = f"msg=audit(1800000000.{serial:03}:{serial}):"
        return (
            f"type=CONFIG_CHANGE {stamp} auid={auid} ses=1 {change} res=1\n"
            f"type=SYSCALL {stamp} arch=c000003e syscall=44 success=yes exit=1 items=0 pid=9"
            f' auid={auid} uid=0 euid=0 comm="x" exe="{exe}" key=(null)\n'
        )

    log = (
        event(1, "op=set audit_pid=7 old=0", 4294967295, "/sbin/auditd")
        + event(2, "op=set audit_backlog_limit=8192 old=8192", 1000, "/sbin/auditctl")
        + event(3, 'op=remove_rule key="k" list=4', 1001, "/tmp/other")
        + event(4, "op=set audit_failure=0 old=1", 1002, "/sbin/auditctl")
    )
    with closing(Scanner()) as scanner:
        scanner.feed(log.encode())
        scanner.close_events()
        notes = scanner.take_notes()
    before, after = (Policy([], {"backlog_limit": 8192, "failure": n}) for n in (1, 0))
    assert sorted(found["auid"] for found in changers_in(notes, before, after)) == [1001, 1002]
