import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from auditlens.analysis import syscalls
from auditlens.analysis.rules.call_names import safe_name
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.cost import ListCost
from auditlens.analysis.rules.guard import is_guard
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.model import UNSET
from auditlens.analysis.rules.optimize import optimize
from auditlens.analysis.rules.ruleset import read_rules
from auditlens.analysis.rules.steps import lines_by_call, outcome, steps_at
from auditlens.analysis.rules.text import format_rule
from auditlens.analysis.rules.verify import verify
from support.rulesets import CALLS, DIRECTORIES, FILES, WRONG_REWRITES, random_rules, rules_of

B64 = "-a always,exit -F arch=b64"
SEEDS = st.integers(0, 10**6)


def optimised(rules, fast=False):
    return rules_of(optimize(rules, fast).text, **vars(rules.host))


def outcomes(rules):
    """What is logged over a grid of events, by trying every rule on each."""
    chosen = [
        Call(syscalls.numbers(abi)[n], abi == "i386") for abi in ("x86_64", "i386") for n in CALLS
    ]
    by_call = lines_by_call(rules, sum(call.bit for call in chosen))
    files = (None, *FILES, *(f"{folder}x" for folder in DIRECTORIES))
    users = (
        {},
        {"uid": 1001, "auid": 1000, "a1": 1, "a2": 1},
        {"euid": 5, "exe": "/usr/bin/agent"},
    )
    for call, lines in by_call.items():
        steps = steps_at(lines, call, "x86_64")
        for file, user, result in itertools.product(files, users, (0, -13 & UNSET)):
            yield outcome(steps, {"file": file, "exit": result, **user})[:2]


@settings(max_examples=60)
@given(SEEDS, st.booleans())
def test_an_optimised_set_logs_the_same_and_is_no_longer(seed, fast):
    old = rules_of(random_rules(seed))
    new = optimised(old, fast)
    assert list(outcomes(old)) == list(outcomes(new))
    assert sum(not is_guard(line) for line in new.loaded) <= len(old.rules)
    check = verify(old, new)
    assert check.verdict == "equivalent" and (fast or not check.given_up)


@settings(max_examples=60)
@given(SEEDS, st.integers(2, 16), st.integers(2, 17))
def test_verify_never_calls_a_changed_outcome_equivalent(seed, first, second):
    lines = random_rules(seed).splitlines()
    old = rules_of("\n".join(lines))
    lines.insert(second, lines.pop(first))
    new = rules_of("\n".join(lines))
    check = verify(old, new)
    assert check.verdict != "equivalent" or list(outcomes(old)) == list(outcomes(new))
    assert all(found.old[:2] != found.new[:2] for found in check.differences)


@given(SEEDS)
def test_a_listing_reads_back_as_the_same_rules(seed):
    rules = rules_of(random_rules(seed)).rules
    texts = [format_rule(rule, "x86_64").replace("/ -p", " -p") for rule in rules]  # as -w does
    again = rules_of(
        "\n".join(["-i", *texts]),
        directories=frozenset(folder.rstrip("/") for folder in DIRECTORIES),
    )
    assert [format_rule(rule, "x86_64") for rule in again.rules] == list(dict.fromkeys(texts))


@pytest.mark.parametrize("fault", WRONG_REWRITES)
def test_verify_names_the_event_that_a_wrong_rewrite_changes(fault):
    old, new, culprit = WRONG_REWRITES[fault]
    check = verify(rules_of(old), rules_of(new))
    assert {found.call.label("x86_64") for found in check.differences} == {culprit}


def test_verify_says_unknown_of_what_it_does_not_model():
    assert (
        verify(rules_of("-a never,user -F uid=1"), rules_of("-a never,user -F uid=2")).verdict
        == "unknown"
    )


def test_cost_counts_what_each_syscall_walks_and_evaluates():
    text = f"-w /etc/passwd\n{B64} -S read -F uid=1\n-a never,exit -S write\n-w /etc/ -p w"
    cost = ListCost(rules_of(text).rules, "x86_64", {Call(0, False): 3, Call(1, False): 1})
    read, write = cost.rows()
    assert [(row.walked, row.evaluated) for row in (read, write)] == [(3, 2), (2, 1)]
    assert cost.mean_instructions() == (3 * read.instructions + write.instructions) / 4


def test_a_folder_is_read_in_the_order_of_augenrules(tmp_path):
    for name, text in {
        "10-b": "-e 2\n-w /b",
        "9-a": "-w /a\n-b 1",
        "99-z": "-w /z\n-D\n-b 2",
    }.items():
        (tmp_path / f"{name}.rules").write_text(f"{text}\n")
    (tmp_path / "5-old.rules.bak").write_text("-w /never")
    lines = read_rules(tmp_path, RuleHost()).lines
    assert [line.text for line in lines] == ["-D", "-b 2", "-w /a", "-w /b", "-w /z", "-e 2"]


def test_nothing_moves_across_a_line_that_is_not_understood():
    text = f"-i\n{B64} -S kill -k k\n{{}}\n{B64} -S sync -k k\n"
    assert len(optimised(rules_of(text.format("# a comment"))).rules) == 1
    result = optimize(rules_of(text.format("-a always,exit -F future=1")))
    assert len(result.after.exit_list) == 2 and "\n-a always,exit -F future=1\n" in result.text


@pytest.mark.parametrize(
    ("machine", "kill", "compat"),
    [("aarch64", 129, "arm"), ("ppc64le", 37, None), ("s390x", 37, "s390")],
)
def test_other_machines_have_their_own_syscalls(machine, kill, compat):
    text = f"-i\n{B64} -S kill\n-a always,exit -F arch=b32 -S kill\n-w /srv/\n-w /opt/\n"
    native, *others, _, _ = (rules := rules_of(text, machine=machine)).rules
    assert (native.mask, native.fields[0].value) == (1 << kill, syscalls.ABI_CODES[machine])
    assert [syscalls.ABI_NAMES[r.fields[0].value] for r in others] == [compat] * bool(compat)
    result = optimize(rules)
    assert result.check.verdict == "equivalent"
    assert result.after.named("futex").walked == 1


def test_a_watch_is_never_respelled_or_dropped():
    """As `dir`, it would stop the load where its directory is missing, and follow a link."""
    lines = [
        "-w /run/late/ -p wa -k a",
        "-w /sbin/ -p wa -k b",
        "-a always,exit -F dir=/sbin/ -F perm=wa -k c",
    ]
    lines += ["-a always,exit -F dir=/srv/x -k d", "-w /srv/x/ -p w -k d"]
    new = optimised(rules_of("\n".join(["-i", *lines])))
    assert [line.text for line in new.loaded if not is_guard(line)] == lines


def test_nothing_moves_across_a_line_that_could_stop_the_load():
    text = f"{B64} -S kill -k k\n{{}}\n{B64} -S sync -k k\n"
    for between, rules in (("-w /etc/hosts", 2), ("-w /opt/app/conf", 3), (f"{B64} -S openat2", 3)):
        assert len(optimised(rules_of(text.format(between))).rules) == rules
    assert len(optimised(rules_of("-i\n" + text.format("-w /opt/app/conf"))).rules) == 2


def test_a_merged_rule_stays_readable_and_never_becomes_a_duplicate():
    names = [
        name
        for name in syscalls.numbers("x86_64")
        if safe_name(syscalls.numbers("x86_64")[name], "x86_64")
    ]
    new = optimised(rules_of("\n".join(f"{B64} -S {name} -k k" for name in names)))
    assert max(len(line.text) for line in new.lines) <= 160 and len(new.rules) < len(names) / 8
    text = f"{B64} -S kill -F uid=web\n{B64} -S sync -F uid=web\n{B64} -S kill,sync -F uid="
    for same_user in ("33", "www"):
        written = optimize(rules_of(text + same_user)).text
        assert not rules_of(written, number=lambda kind, name: 33).stop


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("version", [(2, 8), (3, 0, 9), (3, 1, 3), (4, 0, 2), (4, 2, 1)])
def test_the_output_loads_alike_under_every_auditctl(version, fast):
    text = f"-D\n-w /etc/audit/ -p wa\n{B64} -S pread -k k\n{B64} -S 437 -k k\n-e 2\n"
    written = optimize(rules_of(text, auditctl=(4, 2, 1)), fast).text
    loaded = rules_of(written, auditctl=version)
    assert not loaded.stop and loaded.rules == rules_of(written).rules
    assert "\n# 17 is pread64, 437 is openat2\n" in written


def test_auditctl_4_0_adds_every_write_call():
    text = f"{B64} -F dir=/etc -F perm=wa"
    (first,), (later,) = (rules_of(text, auditctl=v).rules for v in ((4, 0), (4, 0, 1)))
    assert first == later and first.covers(syscalls.numbers("x86_64")["unlinkat"])


def test_optimize_keeps_comments_maps_lines_and_spares_its_input(cli, tmp_path):
    text = f"# why \xe9\n{B64} -S kill -k k\n{B64} -S sync -k k\n"
    (old := tmp_path / "a\nb.rules").write_bytes(text.encode("latin-1"))
    assert cli("rules", "optimize", old, "-o", old).status == 2
    assert old.read_bytes() == text.encode("latin-1")
    done = cli("rules", "optimize", old, "-o", new := tmp_path / "new", "--fast", "--json")
    assert [(row["line"], row["fate"]) for row in done.json["mapping"]] == [
        (2, "rewritten"),
        (3, "merged"),
    ]
    assert b"# why \xe9\n" in new.read_bytes() and "AVC" in done.stderr
    assert cli("rules", "verify", old, new).status == 0
    assert cli("rules", "lint", new).status == 0


def test_paths_can_come_from_a_root(cli, tmp_path):
    (tmp_path / "srv").mkdir()
    (rules := tmp_path / "r").write_text("-w /srv -p w\n-w /gone/file\n-w /srv/file\n")
    done = cli("rules", "lint", rules, "--root", tmp_path, "--json")
    assert [(f["code"], f["line"]) for f in done.json["findings"]] == [
        ("missing-path", 2),
        ("every-syscall", 1),
    ]
    assert done.status == 1 and "loading stops here" in done.json["findings"][0]["message"]
