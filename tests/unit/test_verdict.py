"""The verdict, the culprits and the findings, from tables of measurements."""

import json

import pytest

from auditlens.analysis.geometry import Geometry
from auditlens.analysis.profile.verdict import judge
from auditlens.analysis.rules.model import ALL_SYSCALLS, Field, Rule
from auditlens.analysis.skew import analyse_layout
from auditlens.report.profile import profile_lines
from support import FIXTURES
from support.profiles import measured, process_row, rule_row, syscall_row
from support.records import addresses_for, make_record, write_records

WALKING = {"walk": 500, "evaluation": 900, "hooks": 400}
LOGGING = {"formatting": 900, "daemon": 900, "walk": 50}
UNCOUNTED = dict.fromkeys(["events_per_s", "events_per_s_ci95", "unattributed_per_s"])
UNMEASURED = {**UNCOUNTED, "host_events_per_s": None, "host_bytes_per_day": None}
SLEEPING = {"asleep_s": 9.0, "peak": 8193}
SCOPED = {"whole_host": False, "host_events_per_s": 900.0}


def judged(loaded=(), skew=None, **changes):
    return judge(measured(**changes), loaded, skew, "x86_64")


# What was measured, the verdict, and words of its summary.
VERDICTS = {
    "a busy host with little audit": ({"parts": {"hooks": 9}}, "none", "0.3% of busy"),
    "an idle host": ({"busy": 4, "parts": {"hooks": 3}}, "none", "little is running"),
    "a long list": ({"parts": WALKING}, "rule-walk", "61% of busy"),
    "one rule": ({"parts": WALKING, "exit_list_length": 1}, "fixed-cost", "hooks"),
    "hooks": ({"parts": {"hooks": 900, "walk": 100}}, "fixed-cost", "hooks"),
    "logging takes the CPU": ({"parts": LOGGING}, "flood", "62% of busy"),
    "3.6 GB a day beside a busy core": (
        {"parts": {"formatting": 9}, "volume": {"host_bytes_per_day": 3.6e9}},
        "flood",
        "3.6 GB a day",
    ),
    "many events and no log": (
        {"volume": {**UNMEASURED, "host_events_per_s": 60.0}},
        "flood",
        "60 events a second",
    ),
    "many records of no syscall": (
        {"processes": [process_row("sudo", records=3000)]},
        "flood",
        "300 records a second",
    ),
    "a flood beside a long list": (
        {"parts": WALKING, "volume": {"host_bytes_per_day": 2e9}},
        "flood",
        "2.0 GB",
    ),
    "a few events in a blink": (
        {"seconds": 0.5, "busy": 148, "volume": {"host_events_per_s": 30.0}},
        "none",
        "not the problem",
    ),
    "a quiet job on a loud host": ({"volume": SCOPED}, "none", "not the problem"),
    "a job whose part of a loud host is unknown": (
        {"volume": {**SCOPED, **UNCOUNTED}},
        "flood",
        "on this host",
    ),
    "a job whose events may be among the missing": (
        {"volume": {**SCOPED, "events_per_s": None, "events_per_s_ci95": (0.0, 500.0)}},
        "unknown",
        "how much it logs",
    ),
    "one loss, and nothing asleep": ({"backlog": {"lost": 1}}, "backlog", "records are lost"),
    "a loss while auditd is busy": (
        {"parts": LOGGING, "backlog": {**SLEEPING, "lost": 5, "daemon_cores": 0.9}},
        "backlog",
        "records are lost",
    ),
    "the rate limit": ({"backlog": {"lost": 9, "rate_limit": 100}}, "backlog", "rate limit of 100"),
    "no waiting allowed": (
        {"backlog": {"lost": 9, "wait_time": 0}},
        "backlog",
        "backlog_wait_time 0",
    ),
    "no daemon": ({"backlog": {"lost": 9, "auditd": "absent"}}, "backlog", "auditd is absent"),
    "a stopped auditd with nothing queued yet": (
        {"backlog": {"auditd": "stopped", "stall": "stopped"}},
        "backlog",
        "auditd is stopped",
    ),
    "an auditd that was resumed": ({"backlog": {"stall": "stopped"}}, "backlog", "for a while"),
    "its disk": (
        {"backlog": {**SLEEPING, "consumer": {"kind": "disk", "detail": "io_schedule"}}},
        "backlog",
        "its disk (in io_schedule)",
    ),
    "its plugin": (
        {"backlog": {**SLEEPING, "consumer": {"kind": "plugin", "detail": "siem (9)"}}},
        "backlog",
        "its plugin siem (9)",
    ),
    "a task that missed its wake-up": (
        {"backlog": {"asleep_now": ["rsync (9)"]}},
        "backlog",
        "Syscalls sleep",
    ),
    "a task that may have missed it": (
        {"backlog": {"hidden_sleepers": ["rsync (9)"]}},
        "unknown",
        "rsync (9) is in a long sleep",
    ),
    "a hidden sleep where nothing waits for audit": (
        {"backlog": {"hidden_sleepers": ["rsync (9)"], "wait_time": 0}},
        "none",
        "not the problem",
    ),
    "a hidden sleep in a flood": (
        {"parts": LOGGING, "backlog": {"hidden_sleepers": ["rsync (9)"]}},
        "flood",
        "records flood",
    ),
    "sleep while auditd is busy": (
        {"parts": LOGGING, "backlog": {**SLEEPING, "daemon_cores": 0.5}},
        "flood",
        "records flood",
    ),
    "a job that sleeps for another's flood": (
        {"volume": SCOPED, "backlog": {**SLEEPING, "daemon_cores": 0.5}},
        "flood",
        "faster than auditd",
    ),
    "losses before this run": ({"backlog": {"lost_since_boot": 70}}, "none", "not the problem"),
    "too short a run": ({"seconds": 0.02, "busy": 3}, "unknown", "too short"),
    "a handful of samples": (
        {"seconds": 1.0, "busy": 6, "parts": {"walk": 5}},
        "unknown",
        "only 5 samples",
    ),
    "volume not measured": ({"volume": UNMEASURED}, "unknown", "how much it logs"),
    "nothing sampled": ({"busy": 0, "audit_cores": None}, "unknown", "not sampled"),
    "samples dropped": ({"dropped": {"samples": 900}}, "unknown", "dropped"),
}


@pytest.mark.parametrize("case", VERDICTS)
def test_verdicts(case):
    changes, verdict, words = VERDICTS[case]
    profile = judged(**changes)
    assert profile["verdict"] == verdict and words in profile["summary"]
    assert profile_lines(profile)[0].startswith(f"{verdict}: ")


def estimated(text, seen, per_s, samples):
    return rule_row(text, seen, per_s, (0.8 * per_s, 1.2 * per_s), samples, coverage=0.3)


# The rules' rows, and the rule that is named or the words that say why none is.
RULES = {
    "counted throughout": ([rule_row("-w a", 2001), rule_row("-w b", 8001)], "-w b"),
    "counted throughout, and the cheaper event is the commoner": (
        [rule_row("-w a", 2001, samples=90), rule_row("-w b", 2002, samples=30)],
        "-w b",
    ),
    "a tie": ([rule_row("-w a", 500), rule_row("-w b", 500)], "none stands out"),
    "a handful": ([rule_row("-w a", 3), rule_row("-w b", 0)], "too little"),
    "a never rule": (
        [rule_row("-a never,exit", 9000) | {"action": "never"}, rule_row("-w b", 500)],
        "-w b",
    ),
    "bursts that agree with the samples": (
        [estimated("-w a", 900, 300, 40), estimated("-w b", 3000, 900, 160)],
        "-w b",
    ),
    "bursts that saw only the first phase": (
        [estimated("-w a", 2000, 200, 40), estimated("-w b", 0, 800, 160)],
        "disagree",
    ),
    "intervals that overlap": (
        [estimated("-w a", 900, 800, 140), estimated("-w b", 1000, 900, 160)],
        "none stands out",
    ),
    "no counts": ([], "not counted"),
}


@pytest.mark.parametrize("case", RULES)
def test_which_rule_is_named(case):
    rows, expected = RULES[case]
    profile = judged(parts=LOGGING, rules=rows)
    assert profile["culprit"]["rule"] == (expected if expected.startswith("-") else None)
    assert expected in profile["evidence"][0]
    assert ("Narrow that rule" in profile["next_step"]) == expected.startswith("-")


def test_no_rule_is_named_if_more_events_belong_to_none():
    profile = judged(
        parts=LOGGING, rules=[rule_row("-w a", 500)], volume={"unattributed_per_s": 70}
    )
    assert profile["culprit"]["rule"] is None and "cannot be traced" in profile["evidence"][0]


PROCESSES = {
    "by events": (LOGGING, [process_row("a", 2001, 90, 90), process_row("b", 8001, 9, 9)], "b"),
    "by records": (LOGGING, [process_row("a", 5, records=25), process_row("b", records=900)], "b"),
    "by samples": (LOGGING, [process_row("a", None, 30, 20), process_row("b", None, 90, 80)], "b"),
    "close by samples": (LOGGING, [process_row(c, None, 60, 60 + ord(c)) for c in "ab"], None),
    "a handful": (LOGGING, [process_row("a", None, 4, 4)], None),
    "the folded rest": (LOGGING, [process_row("(others)", 900), process_row("b", 20)], None),
    "who pays": (WALKING, [process_row("a", 0, 90), process_row("b", 0, 900)], "b"),
    "not the daemon": (
        WALKING,
        [process_row("auditd", 0, 900, pid=7), process_row("b", 0, 90)],
        "b",
    ),
}


@pytest.mark.parametrize("case", PROCESSES)
def test_which_process_is_named(case):
    parts, rows, expected = PROCESSES[case]
    assert judged(parts=parts, processes=rows, cgroups=[])["culprit"]["comm"] == expected


def sliced(comm, seen, per_s, samples):
    row = process_row(comm, seen, samples, samples)
    rates = {"events_per_s": per_s, "events_per_s_ci95": (0.9 * per_s, 1.1 * per_s)}
    return {**row, **rates, "events_coverage": 0.05}


SLICED = {
    "a slow trickle is read more fully": ([sliced("a", 199, 30, 2), sliced("b", 73, 300, 55)], "b"),
    "the cheaper event is the commoner": (
        [sliced("a", 90, 500, 99), sliced("b", 99, 700, 65)],
        "b",
    ),
    "the log lacks one's events": ([sliced("a", 20, 50, 400), sliced("b", 99, 700, 65)], None),
}


@pytest.mark.parametrize("case", SLICED)
def test_which_process_is_named_from_slices_of_the_log(case):
    rows, expected = SLICED[case]
    profile = judged(parts=LOGGING, processes=rows, cgroups=[], volume={"events_source": "log"})
    assert profile["culprit"]["comm"] == expected


@pytest.mark.parametrize(("calls", "named"), [(5000, "-w a"), (0, None)])
def test_the_costliest_rule_needs_probes_to_have_seen_the_busiest_syscall(calls, named):
    rows = {"rules": [rule_row("-w a", 0, evaluations=50)]}
    profile = judged(parts=WALKING, syscalls=[syscall_row("read", 0, calls, 9e4)], **rows)
    assert profile["culprit"]["rule"] == named


OVERFLOW = analyse_layout(addresses_for((10, 9, 3)), Geometry())
CROWDED = analyse_layout(addresses_for((7, 4, 4)), Geometry())
TOO_LONG = analyse_layout(addresses_for([9] * 8), Geometry())
FOLDER_WATCH = Rule("exit", "always", ALL_SYSCALLS, (Field("dir", "=", "/etc"),))
I386_MKDIR = Rule("exit", "always", 1 << 39, (Field("arch", "=", 0x40000003),))
LISTENER = {"process": "systemd-journal (9)", "queued_bytes": 1 << 20, "dropped": 40}
FINDINGS = {
    None: ({}, ""),
    "cache-overflow": ({"skew": OVERFLOW}, "`auditlens rules load`"),
    "cache-crowded": ({"skew": CROWDED}, "crowds the L1d"),
    "over-capacity": ({"skew": TOO_LONG}, "72 entries"),
    "directory-watches": ({"loaded": [FOLDER_WATCH]}, "1 of them"),
    "abi-collision": (
        {"loaded": [I386_MKDIR], "syscalls": [syscall_row("getpid", 39, 90, 9e4)]},
        "32-bit rules on mkdir",
    ),
    "lost": ({"backlog": {"lost": 3, "lost_since_boot": 9}}, "lost 3 records"),
    "lost-earlier": ({"backlog": {"lost_since_boot": 1200}}, "1,200 records since boot"),
    "no-daemon": ({"backlog": {"auditd": "absent"}}, "No audit daemon"),
    "slow-listener": ({"backlog": {"listeners": [LISTENER]}}, "systemd-journal (9)"),
    "panic-on-loss": ({"backlog": {"failure_mode": "panic"}}, "halts this host"),
    "costly-walk": ({"parts": WALKING, "volume": {"host_events_per_s": 90.0}}, "47% of busy"),
    "host-volume": ({"volume": SCOPED}, "900 events a second"),
    "own-load": ({"overhead": {"sibling_cores": 0.98}}, "0.98 cores"),
    "maps-full": ({"dropped": {"tallies": 4}}, "tallies"),
}


@pytest.mark.parametrize("code", FINDINGS)
def test_findings(code):
    changes, words = FINDINGS[code]
    found = judged(**changes)["findings"]
    assert [finding["code"] for finding in found] == ([code] if code else [])
    assert all(words in finding["text"] for finding in found)


@pytest.mark.parametrize("skew", [OVERFLOW, CROWDED, TOO_LONG])
@pytest.mark.parametrize("case", VERDICTS)
def test_a_locked_host_is_never_told_to_reload(case, skew):
    changes = VERDICTS[case][0]
    profile = judged(
        skew=skew, **{**changes, "backlog": {**changes.get("backlog", {}), "locked": True}}
    )
    assert "rules load" not in " ".join(profile_lines(profile))
    if profile["verdict"] in ("flood", "rule-walk", "fixed-cost"):
        assert "at the next boot" in profile["next_step"]


@pytest.mark.parametrize(("enabled", "advised"), [(1, True), (2, False)])
def test_nor_by_its_record(cli, tmp_path, enabled, advised):
    record = make_record((10, 9, 3))
    record["audit"]["enabled"] = enabled
    path, page = write_records(tmp_path / "r", [record]) / "r00000.json", tmp_path / "page.html"
    texts = [cli("skew", path).stdout, cli("report", path, "--html", page).stdout, page.read_text()]
    assert [("rules load" in " ".join(text.split())) for text in texts] == [advised] * 3
    assert advised or all("--install --load" in " ".join(text.split()) for text in texts)


def test_the_layouts_cost_is_a_share_of_this_workloads_cpu():
    rows = [syscall_row("getpid", 39, 90, 3e5), syscall_row("futex", 202, 30, 1e5)]
    profile = judged(skew=OVERFLOW, parts=WALKING, syscalls=rows)
    misses = 3e5 * OVERFLOW.expected_misses + 1e5 * OVERFLOW.second_line.expected_misses
    cost = profile["layout_cost"]
    assert cost["expected_misses"] == pytest.approx(misses / 4e5, abs=0.01)
    assert cost["cpu_percent"] == pytest.approx(misses * 3e-7 / profile["busy_cores"], abs=0.001)
    assert f"{cost['cpu_percent']:.2g}% of busy CPU time" in profile["findings"][0]["text"]


def test_without_rates_the_layouts_share_is_unknown_and_the_walk_bounds_it():
    profile = judged(skew=OVERFLOW, parts=WALKING, syscalls=[])
    assert profile["layout_cost"]["cpu_percent"] is None
    assert "layout_cost.cpu_percent" in profile["not_measured"]
    assert "part of the walk's 47%" in profile["findings"][0]["text"]


def test_what_was_not_seen_is_not_shown_as_zero():
    rows = [rule_row("-w a", 0, evaluations=50), estimated("-w b", 900, 1000.0, 40)]
    shown = "\n".join(profile_lines(judged(rules=rows)))
    assert "not seen" in shown and "1,000 (800-1,200)" in shown and "evaluations for 1%" in shown


def test_a_profile_of_the_first_release_still_shows():
    profile = json.loads((FIXTURES / "record-format-1-profile.json").read_text())["profile"]
    assert "way" not in profile and profile["summary"][:40] in profile_lines(profile)[0]
