"""The exclusions that `log` suggests. tests/guest/test_log.py loads them into real kernels."""

import random

import pytest

from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.ruleset import parse_rules
from support.logs import Log, folder, path

NEVER = "-a never,exit -F arch=b64 -S"
DAEMON = "-F auid=-1 -F uid=0 -F success=1"


@pytest.fixture
def suggest(cli, tmp_path):
    return lambda log, *options: cli("log", log.saved(tmp_path), "--json", *options).json


def rules_in(result):
    return [row["rule"] for row in result["exclusions"]]


def writes(log, where, count=100, **more):
    for n in range(count):
        log.write(f"{where}/file-{n}", **more)
    return log


def test_the_narrowest_rule_and_exactly_what_it_saves(suggest):
    log = writes(Log(), "/var/lib/app/cache", key="fim")
    flood = len(log.text)
    log.write("/var/lib/app/secret", key="fim").write(
        "/var/lib/app/cache/x", key="fim", exe="/bin/vi"
    )
    (row,) = (result := suggest(log))["exclusions"]
    assert row["rule"] == f"{NEVER} openat {DAEMON} -F dir=/var/lib/app/cache/ -F exe=/usr/bin/job"
    assert (row["bytes"], row["events"], row["keys"]) == (flood, 100, {"fim": 100})
    assert row["blind_spots"] == [] and "equivalent" not in str(result).lower()


def test_a_folder_that_comes_and_goes_or_has_a_made_up_name_is_not_named(suggest):
    made = Log().call(
        number=83, a0="7ffc0000", paths=[folder("/srv/ci/"), folder("/srv/ci/b", "CREATE", 41)]
    )
    for log in (writes(made, "/srv/ci/b/src"), writes(Log(), "/srv/ci/0123456789abcdef/src")):
        assert "-F dir=/srv/ci/ " in rules_in(suggest(log))[0]


def test_no_folder_is_named_where_the_log_does_not_place_the_files(suggest, tmp_path):
    log = writes(Log(), "/srv/data/x", key="fim").call("fim", a0="3", paths=[path("y")], times=60)
    (row,) = suggest(log)["exclusions"]
    assert "dir=" not in row["rule"] and "names no folder" in row["blind_spots"][0]
    (rules := tmp_path / "audit.rules").write_text("-w /etc -k etc\n-w /srv/data -p wa -k fim\n")
    result = suggest(log, "--rules", rules)
    assert "-F dir=/srv/data/ " in rules_in(result)[0] and result["exclusions"][0]["percent"] == 100
    assert result["rules"][0]["rule"] == f"{rules}:2: -w /srv/data -p wa -k fim"


def test_a_watch_cannot_match_a_file_that_was_not_found(suggest):
    log = Log().call(paths=[path("/srv/a/b", "UNKNOWN", None)], success="no", times=50)
    assert rules_in(suggest(log)) == [
        f"{NEVER} openat -F auid=-1 -F uid=0 -F success=0 -F exe=/usr/bin/job"
    ]


@pytest.mark.parametrize(
    ("log", "warning"),
    [
        (writes(Log(), "/srv/a", exe="/usr/bin/bash"), "bash is a shell"),
        (writes(Log(), "/srv/a", exe="/usr/bin/python3.11"), "runs other code"),
        (writes(Log(), "/tmp"), "/tmp is world-writable"),
        (writes(Log(), "/var/tmp/app"), "inside /var/tmp"),
        (
            Log().call(
                paths=[folder("/srv/drop/", mode="041777"), path("/srv/drop/x", "CREATE")], times=30
            ),
            "world-writable",
        ),
        (writes(Log(), "/etc/app"), "mean to watch"),
        (writes(Log(), "/srv/a", exe="/tmp/job"), "replace it"),
        (writes(Log(), "/srv/a", auid=1000), "what a person does"),
        (writes(Log(), "/srv/a").write("/srv/a/key", key="secrets"), "other keys: secrets"),
        (Log().message("USER_AUTH", times=30), "trail of logins"),
        (Log().message("USER_TTY", times=30), "keystrokes"),
        (Log().message("ADD_USER", times=30), "names no program"),
        (writes(Log(), "/srv/a", exe="/usr/sbin/php-fpm8.2"), "runs other code"),
        (writes(Log(), "/var/lib/jenkins/.ssh"), "mean to watch"),
        (Log().call(number=313, times=30), "finit_module"),
        (Log().call(success="no", times=30), "denied"),
    ],
    ids=range(16),
)
def test_blind_spots(suggest, log, warning):
    result = suggest(log)
    assert warning in " ".join(result["exclusions"][0]["blind_spots"])
    assert "Blind spot" in result["drop_in"]


def test_many_programs_share_a_rule_only_under_an_account_of_their_own(suggest):
    def agent(uid):
        log = Log()
        for n in range(30):
            log.call("exec", f"/usr/bin/tool{n}", 59, uid=uid, times=25)
        return rules_in(suggest(log))

    assert agent(990) == [f"{NEVER} execve -F auid=-1 -F uid=990 -F success=1"]
    assert agent(0) == []


def test_events_of_no_rule_get_a_line_for_the_exclude_list(suggest):
    record = ("NETFILTER_CFG", "table=nat family=2 entries=9")
    log = Log().call(None, "/usr/sbin/iptables", 54, first=[record], times=40)
    (row,) = suggest(log)["exclusions"]
    who = "-F auid=-1 -F uid=0 -F exe=/usr/sbin/iptables"
    assert (row["rule"], row["percent"]) == (
        f"-a always,exclude -F msgtype=NETFILTER_CFG {who}",
        100,
    )


def test_a_rule_that_no_exclusion_outranks_gets_none(suggest, tmp_path):
    (rules := tmp_path / "audit.rules").write_text("-a always,task -F uid=0\n")
    assert rules_in(suggest(Log().call(None, times=50), "--rules", rules)) == []


@pytest.mark.parametrize("seed", range(25))
def test_whatever_a_log_holds_the_file_loads_as_just_the_suggested_rules(suggest, seed):
    rng, log = random.Random(seed), Log()
    names = ["a", "b.c", "x y", "\n-D\n", "\n-e 0", "é", "\udcff", "#", "\\", "a,b", "$(id)"]
    for _ in range(4):
        exe, where = ("/" + "/".join(rng.choices(names, k=2)) for _ in range(2))
        call = {
            "number": rng.choice([2, 263, 452, 3000]),
            "arch": rng.choice(["c000003e", "40000003"]),
        }
        writes(log, where, rng.randrange(20, 60), exe=exe, key=rng.choice(names), **call)
    result = suggest(log)
    loaded = parse_rules(result["drop_in"] or "", RuleHost(auditctl=(3, 0)))
    assert [line.text for line in loaded.lines if line.text != "-i"] == rules_in(result)
    assert len(loaded.rules) == len(rules_in(result)) and all(
        r.action == "never" for r in loaded.rules
    )
    assert sum(row["bytes"] for row in result["exclusions"]) <= result["bytes"]


def test_the_file_is_written_only_when_asked_and_never_over_the_log(cli, tmp_path):
    file = writes(Log(), "/srv/a").saved(tmp_path)
    assert cli("log", file, "-o", file).status == 2
    assert cli("log", file, "-o", out := tmp_path / "00.rules").status == 0
    assert "\n-i\n" in out.read_text() and out.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("program", ["/opt/My App/agent", "/usr/bin/postgres (deleted)"])
def test_one_program_that_no_rule_can_name_does_not_get_all_programs_excluded(suggest, program):
    result = suggest(writes(Log(), "/srv/a", 900, exe=program, uid=33).write("/srv/a/x", uid=33))
    assert result["exclusions"] == [] and program in result["next_step"]


def test_a_small_log_gets_no_exclusion(cli, tmp_path):
    file = Log(gap=60).message("USER_LOGIN", times=90).saved(tmp_path)
    assert "not written" in cli("log", file, "-o", tmp_path / "00.rules").stderr
    assert not (tmp_path / "00.rules").exists()
