"""Once a guard has made a long list harmless, nothing may go on demanding a shorter one."""

import pytest

from auditlens.analysis.profile.verdict import judge
from auditlens.analysis.skew import analyse_record
from support.profiles import measured, rule_row, syscall_row
from support.records import make_record, write_records
from support.rulesets import rules_of

GUARD = "-a never,exit -F arch=b64 -S getpid,futex"
WALKING = {"walk": 500, "evaluation": 900, "hooks": 400}


def too_long(guard):
    record = make_record((9,) * 8)
    record["entries"][0]["rule"] = guard
    return record


@pytest.mark.parametrize(
    ("first_rule", "is_guarded"),
    [
        (GUARD, True),
        ("-a never,exit -S all", True),
        ("-a never,exit -F arch=b64 -S adjtimex", False),
        ("-a never,exit -F arch=b32 -S futex", False),
        (f"{GUARD} -F uid=0", False),
    ],
)
def test_the_report_the_skew_and_the_metrics_know_a_guard(cli, tmp_path, first_rule, is_guarded):
    (path,) = write_records(tmp_path, [too_long(first_rule)]).iterdir()
    for command in ("report", "skew"):
        assert ("optimize --drop-in" in " ".join(cli(command, path).stdout.split())) != is_guarded
    assert cli("skew", path, "--json").json["verdict"] == "over-capacity"
    assert f"\nauditlens_exit_list_guarded {is_guarded:.1f}\n" in cli("export", path).stdout


@pytest.mark.parametrize(
    ("call", "number", "is_harmless"), [("futex", 202, True), ("read", 0, False)]
)
def test_top_prices_only_the_calls_that_get_past_the_guard(call, number, is_harmless):
    profile = judge(
        measured(parts=WALKING, syscalls=[syscall_row(call, number, 1000, 1e6)]),
        rules_of(f"{GUARD}\n-w /etc/").rules,
        analyse_record(too_long(GUARD)),
        "x86_64",
    )
    codes = [finding["code"] for finding in profile["findings"]]
    assert codes == ([] if is_harmless else ["over-capacity"])
    assert (profile["layout_cost"]["cpu_percent"] == 0) == is_harmless
    assert "--fast" in profile["next_step"]


@pytest.mark.parametrize(("ended_per_s", "verdict"), [(1e6, "fixed-cost"), (1e5, "rule-walk")])
def test_top_does_not_blame_a_guard_or_advise_the_one_that_is_there(ended_per_s, verdict):
    guard = f"{GUARD},read"
    row = {**rule_row(guard, 1000, ended_per_s), "action": "never"}
    calls = [syscall_row("read", 0, 1000, 1e6)]
    profile = judge(
        measured(parts=WALKING, syscalls=calls, rules=[row]),
        rules_of(f"{guard}\n-w /etc/").rules,
        None,
        "x86_64",
    )
    assert profile["verdict"] == verdict and "--drop-in" not in profile["next_step"]
