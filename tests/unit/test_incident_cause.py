"""Whom an incident's record names, and whom it must not."""

import pytest

from auditlens.analysis.incidents import sources
from auditlens.analysis.incidents.account import account_of
from auditlens.analysis.incidents.cause import no_evidence
from auditlens.analysis.incidents.changes import Policy, difference, in_words
from auditlens.analysis.profile.verdict import judge
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.ruleset import read_rules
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
