import json

import pytest

from auditlens.analysis import syscalls
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.cost import ListCost
from auditlens.analysis.rules.drop_in import drop_in
from auditlens.analysis.rules.gain import predict
from auditlens.analysis.rules.optimize import cost_if_fast
from support import FIXTURES
from support.rulesets import random_rules, rules_of, write_folder

POLICY = "-D\n-b 8192\n" + "".join(f"-w /srv/app{n}/ -p wa -k app\n" for n in range(70)) + "-e 2\n"
GUESS = ("--paths", "guess")


def guarded(result, machine="x86_64"):
    """The calls that the guard covers whatever their result."""
    rules = rules_of("\n".join(result.guard), machine=machine).rules
    whole = [rule for rule in rules if len(rule.fields) == 1]
    return {
        name for name, n in syscalls.numbers(machine).items() if any(r.covers(n) for r in whole)
    }


def test_a_drop_in_leaves_the_folder_as_it_is_and_clears_the_warnings(cli, tmp_path):
    folder = write_folder(tmp_path / "rules.d", {"10-policy.rules": POLICY})
    copy = write_folder(tmp_path / "copy", {"10-policy.rules": POLICY})
    assert "[over-capacity]" in cli("rules", "lint", folder, *GUESS).stdout
    added = folder / "00-auditlens.rules"
    done = cli("rules", "optimize", folder, "--drop-in", "-o", added, *GUESS)
    assert done.status == 0 and "reboot, since -e 2 locks" in " ".join(done.stdout.split())
    assert (folder / "10-policy.rules").read_text() == POLICY
    assert cli("rules", "lint", folder, *GUESS).status == 0
    for new in (folder, added):
        assert cli("rules", "verify", copy, new, "--strict", *GUESS).status == 0

    (folder / "20-later.rules").write_text("-a always,exit -F arch=b64 -S futex -F uid=7\n")
    assert (
        "20-later.rules:1: warning [hidden-by-guard]" in cli("rules", "lint", folder, *GUESS).stdout
    )
    assert cli("rules", "optimize", folder, "--drop-in", "-o", added, *GUESS).status == 0
    assert "[hidden-by-guard]" not in cli("rules", "lint", folder, *GUESS).stdout


def test_it_is_refused_where_it_would_load_late_or_twice_or_replace_a_file(cli, tmp_path):
    write_folder(tmp_path, {"00-a.rules": POLICY})

    def written_to(name):
        return cli("rules", "optimize", tmp_path, "--drop-in", "-o", tmp_path / name, *GUESS)

    assert "call it 00auditlens.rules" in written_to("00-auditlens.rules").stderr
    assert written_to("00-a.rules").status == 2
    assert written_to("00auditlens.rules").status == 0
    assert "a drop-in already" in written_to("00aa.rules").stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["00-a.rules", "00auditlens.rules"]
    assert (tmp_path / "00-a.rules").read_text() == POLICY


def test_the_exact_guard_has_only_calls_that_raise_no_event():
    result = drop_in(rules_of(POLICY))
    assert {"futex", "epoll_wait", "poll", "nanosleep", "getpid"} <= guarded(result)
    assert not {"clock_nanosleep", "read", "write", "close", "brk"} & guarded(result)
    assert (result.check.verdict, result.check.given_up) == ("equivalent", [])


def test_the_fast_guard_lists_what_it_gives_up_and_spares_login():
    result = drop_in(rules_of(POLICY), fast=True)
    (loss,) = result.check.given_up
    assert {"read", "write", "close"} <= set(loss.syscalls) and "LOGIN" not in loss.sentence
    assert "read" in guarded(result) and "write" not in guarded(result)
    assert "Given up: " in result.text


def test_a_write_is_not_guarded_from_a_rule_on_any_use_of_a_file(cli, tmp_path):
    (rules := tmp_path / "r.rules").write_text("-D\n-a always,exit -F dir=/opt/w -k w\n")
    done = cli("rules", "optimize", rules, "--drop-in", "--fast", "--json", *GUESS)
    assert done.json["guard"] and not any("write" in line for line in done.json["guard"])
    assert f"leaves out write, which {rules}:2 can match" in done.stderr


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("seed", range(25))
def test_any_set_is_equivalent_with_its_drop_in(seed, fast):
    result = drop_in(rules_of(random_rules(seed), auditctl=None), fast)
    assert result.check.verdict == "equivalent" and (fast or not result.check.given_up)
    assert all(len(line) <= 160 and " -p " not in line for line in result.guard)


@pytest.mark.parametrize("machine", ["aarch64", "ppc64le", "s390x"])
def test_a_drop_in_for_one_machine_loads_on_the_others(machine):
    result = drop_in(rules_of(POLICY), fast=True)
    there = rules_of(result.text, machine=machine, auditctl=(2, 8))
    assert len(there.rules) == len(result.guard)
    assert "futex" in ListCost(there.rules, machine).guarded


def test_without_a_clearing_line_a_reload_gets_past_the_guard():
    assert "\n-i\n" in drop_in(rules_of("-i\n-w /srv/ -p w")).text
    assert "\n-i\n" not in drop_in(rules_of("-i\n-D\n-w /srv/ -p w")).text


def gain_for(calls, fast=False, **changes):
    """Each call is made 100,000 times a second, and walks for 1 microsecond, on one busy core."""
    profile = json.loads((FIXTURES / "record-format-1-profile.json").read_text())["profile"]
    numbers = [syscalls.numbers("x86_64")[name] for name in calls]
    rows = [{"number": n, "compat": False, "per_s": 1e5, "walk_ns": 1000.0} for n in numbers]
    profile |= {"syscalls": rows, "busy_cores": 1.0, "exit_list_length": 70, **changes}
    profile["overhead"]["probes_percent"] = 0
    result = drop_in(rules_of(POLICY), fast, {Call(n, False): 1e5 for n in numbers})
    if_fast = None if fast else cost_if_fast(rules_of(POLICY), result.before)
    return predict(profile, result.before, result.after, if_fast)


def test_the_gain_is_the_guarded_calls_share_of_the_walk():
    gain = gain_for(["futex", "openat"])
    assert gain.walk_percent == 20 and gain.cpu_percent == pytest.approx(10, abs=0.5)
    assert gain.is_small is False and "small" not in gain.sentence
    assert gain_for(["read"]).is_small and "That is small" in gain_for(["read"]).sentence
    assert (
        "With --fast" in gain_for(["read"]).sentence
        and "--fast" not in gain_for(["futex"]).sentence
    )
    assert gain_for(["read"], fast=True).cpu_percent == pytest.approx(10, abs=0.5)
    writes = gain_for(["write"], fast=True)
    assert writes.cpu_percent == pytest.approx(10, abs=1) and writes.least_cpu_percent <= 0
    assert "rough" in gain_for(["futex"], exit_list_length=5).sentence


def test_without_rates_the_gain_is_unknown_and_not_zero():
    gain = gain_for([])
    assert gain.cpu_percent is None and "at most" in gain.sentence


def test_a_drop_in_with_rules_added_to_it_is_never_written_over(cli, tmp_path):
    write_folder(tmp_path, {"10-policy.rules": POLICY})
    words = ("rules", "optimize", tmp_path, "--drop-in", "-o", added := tmp_path / "00-a.rules")
    assert cli(*words, *GUESS).status == 0 and cli(*words, *GUESS).stderr == ""
    added.write_text(edited := added.read_text() + "-w /etc/shadow -p wa\n")
    assert cli(*words, *GUESS).status == 2 and added.read_text() == edited


def test_a_drop_in_is_checked_against_every_rule_of_a_yaml_list(cli, tmp_path):
    watch, futex = "-w /srv/ -p w", "-a always,exit -F arch=b64 -S futex -F uid=7"
    files = {"added": drop_in(rules_of(watch)).text, "a.yaml": f"rules:\n- {futex}\n- {watch}\n"}
    write_folder(tmp_path, files)
    words = (tmp_path / "a.yaml", tmp_path / "added", "--auditctl", "3.0.9", "--json", *GUESS)
    assert cli("rules", "verify", *words).json["verdict"] == "different"


@pytest.mark.parametrize("mode", ["--drop-in", "--fast", "--drop-in --fast"])
@pytest.mark.parametrize("watches, warned", [(1, True), (10, False)])
def test_a_guard_that_costs_more_than_it_saves_is_warned_of(cli, tmp_path, mode, watches, warned):
    text = "-D\n" + "".join(f"-w /srv/app{n}/ -p wa -k app\n" for n in range(watches))
    (rules := tmp_path / "audit.rules").write_text(text)
    done = cli("rules", "optimize", rules, *mode.split(), *GUESS)
    assert done.status == 0
    assert ("costs more than it saves" in done.stderr) == warned
