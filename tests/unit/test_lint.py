import pytest

from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.lint import lint
from auditlens.analysis.rules.ruleset import read_rules
from support.rulesets import rules_of, write_folder

B64, NEVER = "-a always,exit -F arch=b64", "-a never,exit -F arch=b64"
KILL = f"{B64} -S kill"
LONG_LIST = "\n".join(f"{KILL} -F uid={n}" for n in range(70))


def codes(rules):
    return [(found.code, found.line) for found in lint(rules)]


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        (f"{B64} -S nosuch", "syntax", 1),
        (f"{KILL}\n\n{KILL}", "duplicate", 3),
        (f"-e 2\n{KILL}", "locked", 2),
        ("-a always,exclude -F msgtype=EVERYTHING", "unknown-name", 1),
        (f"{KILL},tkill\n{KILL} -F uid=0", "shadowed", 2),
        (f"{KILL} -F uid=0 -F uid=1", "dead", 1),
        ("-w /etc/ -p w", "every-syscall", 1),
        ("-a always,exit -F arch=b32 -S mkdir", "abi-collision", 1),
        (LONG_LIST, "over-capacity", 65),
        (f"{KILL}\r\n", "line-ends", None),
        (f"# old Mac\r{KILL}\r", "line-ends", None),
        (f"{KILL}\n-e 0", "logs-nothing", 2),
        ("-a never,task\n-w /etc/ -p wa", "logs-nothing", 1),
        ("-a never,exclude -F msgtype=SYSCALL", "logs-nothing", 1),
        ("-a always,exclude -F msgtype>0", "logs-nothing", 1),
        ("-w /etc/*.conf -p wa", "inert-watch", 1),
        (f"{KILL} -F exe=/usr/bin/python?", "inert-watch", 1),
        (f"{KILL} -F dir=/bin", "inert-watch", 1),
        ("-a always,exit -S setrlimit", "no-arch", 1),
        (f"{B64} -S read,write -k io", "flood", 1),
        (f"{B64} -S openat -F dir=/var/lib/containerd/ -p r", "flood", 1),
        (f"-b 320\n-f 2\n{KILL}", "panic-risk", 2),
        (f"-b 8192\n-r 100\n-f 2\n{KILL}", "panic-risk", 3),
        (f"-D\n-f 2\n{KILL}", "panic-risk", 2),
        (f"{NEVER} -S futex,getpid\n{B64} -S futex,kill -F uid=0", "hidden-by-guard", 2),
        (
            f"{NEVER} -S write -F exit>34 -F success=1\n{B64} -S write -F uid=0",
            "hidden-by-guard",
            2,
        ),
    ],
)
def test_each_fault_has_its_code(text, code, line):
    assert codes(rules_of(text)) == [(code, line)]


@pytest.mark.parametrize(
    "text",
    [
        f"{KILL} -F uid=chrony -F uid<1000",
        f"{KILL} -F uid>=1000\n{KILL} -F uid=chrony",
        f"{KILL} -F uid!=0\n{KILL} -F uid=chrony",
        f"{KILL} -F dir=/opt/a\n{KILL} -F dir=/opt/a/",
        f"{KILL} -F dir=/var\n{KILL} -F path=/var/run/utmp",
        f"-D\n-b 8192\n-f 2\n{KILL}",
        f"{B64} -S openat -F success=0",
        "-a always,exclude -F msgtype=CWD",
        f"{NEVER} -S futex,getpid\n-w /etc/ -p w\n-a always,exit -F arch=b32 -S mkdir\n{LONG_LIST}",
    ],
)
def test_nothing_is_blamed_on_a_guess_or_behind_a_guard(text):
    assert codes(rules_of(text)) == []


def test_a_rule_is_not_dead_because_of_what_one_auditctl_adds():
    text = f"{B64} -F perm=x -F path=/usr/bin/id\n{B64} -S execveat -F path=/usr/bin/id -p x"
    assert codes(rules_of(text, auditctl=None)) == codes(rules_of(text, auditctl=(4, 0))) == []
    assert codes(rules_of(text, auditctl=(4, 2))) == [("shadowed", 2)]


@pytest.mark.parametrize(("version", "severity"), [(None, "warning"), ((4, 0, 2), "error")])
def test_a_failure_on_arm_names_perm_and_the_releases(version, severity):
    text = f"{B64} -F path=/etc/hosts -F perm=wa"
    (found,) = lint(rules_of(text, machine="aarch64", auditctl=version))
    assert found.severity == severity
    assert "perm=wa adds the syscall open" in found.message and "3.1.3 to 4.0.3" in found.message
    assert lint(rules_of(text, machine="aarch64", auditctl=(4, 0, 4))) == []


CALLS = f"{KILL}\n{B64} -S mount\n"


@pytest.mark.parametrize(
    ("files", "version", "loaded", "first"),
    [
        ({"1.rules": "-w /etc/hosts -k a", "2.rules": CALLS}, None, 0, "joined-lines"),
        ({"1.rules": "-w /etc/hosts\n# end", "2.rules": CALLS}, None, 2, "joined-lines"),
        (
            {"1.rules": "# a", "2.rules": "", "3.rules": "# b", "4.rules": CALLS},
            None,
            1,
            "joined-lines",
        ),
        ({"1.rules": "-w /etc/hosts", "2.rules": f"\n{CALLS}"}, None, 3, None),
        ({"1.rules": f"{KILL}\n\t\n-w /etc/hosts\n"}, None, 1, "syntax"),
        ({"1.rules": "-D\r\n-w /etc/hosts -p w\r\n"}, (3, 0, 9), 0, "line-ends"),
        ({"1.rules": "-D\r\n-w /etc/hosts -p w\r\n"}, (3, 1, 1), 1, None),
        ({"1.rules": "-D\r\n-w /etc/hosts -p w\r\n"}, None, 1, "line-ends"),
        ({"1.rules": f"-i\r\n{KILL}\r\n{CALLS}"}, (3, 0, 9), 2, "line-ends"),
        ({"my own.rules": CALLS}, (4, 0), 0, "skipped-file"),
        ({"1.rules": f"\t# why\n{CALLS}"}, (4, 0), 2, "fails-on-some-hosts"),
    ],
)
def test_an_untidy_folder_loads_as_under_augenrules(tmp_path, files, version, loaded, first):
    rules = read_rules(write_folder(tmp_path, files), RuleHost(auditctl=version))
    assert len(rules.rules) == loaded
    assert next((found.code for found in lint(rules)), None) == first


def test_a_watch_on_a_link_is_inert(cli, tmp_path):
    write_folder(tmp_path, {"opt/tool": "", "r.rules": "-w /opt/link -p x\n-w /opt/tool -p x\n"})
    (tmp_path / "opt/link").symlink_to("tool")
    done = cli("rules", "lint", tmp_path / "r.rules", "--root", tmp_path, "--json")
    assert [(f["code"], f["line"]) for f in done.json["findings"]] == [("inert-watch", 1)]


def test_errors_come_first_and_repeats_are_grouped(cli, tmp_path):
    watches = "".join(f"-w /srv/app{n}/ -p w\n" for n in range(20))
    (rules := tmp_path / "r.rules").write_text(f"-i\n{watches}{B64} -S nosuch\n")
    words = ("rules", "lint", rules, "--paths", "guess")
    error, warning, repeats, total, *_ = cli(*words).stdout.splitlines()
    assert "error [syntax]" in error and ":2: warning [every-syscall]" in warning
    assert repeats == "  and the same at lines 3, 4, 5, 6, 7, 8, 9, 10 and 11 more"
    assert total == "20 rules would load; 1 error, 20 warnings."
    assert cli(*words, "--all").stdout.count("[every-syscall]") == 20
