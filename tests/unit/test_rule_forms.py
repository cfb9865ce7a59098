"""Rules as people keep them read as the same rules."""

import base64
import gzip
import json
import random
from urllib.parse import quote

import pytest

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.ruleset import parse_rules
from auditlens.analysis.rules.text import format_rule
from auditlens.analysis.rules.verify import verify
from support.rulesets import random_rules, rules_of, write_folder

LINES = [
    "-a always,exit -F arch=b64 -S unlink,unlinkat -F key=removed",
    "-w /etc/hosts -p wa -k names",
]
TEXT = "".join(f"{line}\n" for line in LINES)


def indented(start, text=TEXT):
    return "".join(f"{start}{line}\n" for line in text.splitlines())


def machine_config(contents):
    return (
        "kind: MachineConfig\nspec:\n  config:\n    storage:\n      files:\n"
        "      - {path: /etc/motd, contents: {source: 'data:,hello'}}\n"
        f"      - path: /etc/audit/rules.d/50-demo.rules\n"
        f"        contents: {json.dumps(contents)}\n"
    )


def packed(data):
    return f"data:text/plain;charset=utf-8;base64,{base64.b64encode(data).decode()}"


FORMS = {
    "under a prompt": f"[me@h ~]$ sudo auditctl -l\n[sudo] password for me:\n{TEXT}[me@h ~]$\n",
    "under root's prompt": f"root@host:/etc# auditctl -l\n{TEXT}root@host:/etc# \n",
    "under a bare prompt": f"# auditctl -l\n{TEXT}",
    "from a ticket": f"    $ sudo auditctl -l\n{indented('    ')}".replace("\n", "\r\n"),
    "the old listing": (
        "LIST_RULES: exit,always arch=3221225534 (0xc000003e) key=removed syscall=unlink,unlinkat\n"
        "LIST_RULES: exit,always watch=/etc/hosts perm=wa key=names\n"
    ),
    "Auditbeat": (
        f"auditbeat.modules:\n- module: auditd\n  audit_rules: |\n    # why\n{indented('    ')}"
        "- module: auditd\n  enabled: false\n  audit_rules: -w /off\n"
        "output.elasticsearch:\n  password: ${SECRET}\n"
    ),
    "Auditbeat in a ConfigMap": (
        "kind: ConfigMap\ndata:\n  auditd.yml: |\n    - module: auditd\n      audit_rules: |\n"
        + indented("        ")
    ),
    "go-audit": f"socket_buffer:\n  receive: 16384\nrules:\n  # why\n{indented('  - ')}",
    "MachineConfig": machine_config({"source": f"data:,{quote(TEXT)}"}),
    "MachineConfig in base64": machine_config({"source": packed(TEXT.encode())}),
    "MachineConfig, compressed": machine_config(
        {"compression": "gzip", "source": packed(gzip.compress(TEXT.encode()))}
    ),
    "Butane": machine_config({"inline": TEXT}),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_rules(form):
    rules = rules_of(FORMS[form])
    assert [format_rule(rule, "x86_64") for rule in rules.rules] == LINES
    assert not any(line.problem for line in rules.lines)


@pytest.mark.parametrize(
    "form", ["under a prompt", "Auditbeat", "Auditbeat in a ConfigMap", "go-audit"]
)
def test_a_rule_keeps_the_number_of_its_line(form):
    rows = FORMS[form].split("\n")
    assert all(line.text in rows[line.number - 1] for line in rules_of(FORMS[form]).lines)


@pytest.mark.parametrize("seed", range(20))
def test_any_rules_read_alike_from_inside_yaml(seed):
    text = random_rules(seed)
    for wrapped in (
        machine_config({"source": f"data:,{quote(text)}"}),
        f"rules:\n{indented('- ', text)}",
    ):
        assert rules_of(wrapped).rules == rules_of(text).rules


@pytest.mark.parametrize("form", FORMS)
def test_a_damaged_form_gives_rules_or_a_message(form):
    rng, read = random.Random(form), 0
    for _ in range(60):
        at, junk = rng.randrange(len(FORMS[form])), rng.choice([*"\n\t:[{&*%'\"-,=(", "", "\udc80"])
        try:
            rules_of(FORMS[form][:at] + junk + FORMS[form][at + rng.randrange(4) :])
            read += 1
        except AuditlensError as error:
            assert str(error).startswith("f")
    assert read


def test_auditbeat_has_a_parser_and_settings_of_its_own():
    rule = "-a always,exit -F arch=b64 -F path=/etc/hosts -F perm=x -k a,b"
    text = f"- module: auditd\n  failure_mode: panic\n  rate_limit: 9\n  audit_rules: {rule}\n"
    rules = rules_of(text, auditctl=(4, 0, 2))
    assert rules.rules[0].keys == ("a", "b") and rules.rules[0].covers(0)
    assert rules.settings == {"-f": "2", "-r": "9"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{% for p in paths %}\n-w {{ p }} -p wa\n{% endfor %}\n", "Jinja"),
        ("-D\n-b <%= @backlog %>\n", "ERB"),
        ("-w ${DATA}/db -p wa\n", "${...}"),
        ("auditbeat.modules:\n{% if on %}\n- audit_rules: -w /a\n", "Jinja"),
        ("kind: Deployment\n", "holds no rules"),
        ("audit_rule_files: [a.conf]\n", "name those"),
        (machine_config({"source": "https://example.com/a.rules"}), "not inside the file"),
        (
            machine_config(
                {"compression": "gzip", "source": packed(gzip.compress(bytes(9 << 20)))}
            ),
            "limit",
        ),
    ],
    ids=lambda value: value[:20],
)
@pytest.mark.parametrize("action", ["lint", "cost"])
def test_what_cannot_be_read_gets_one_message(cli, tmp_path, action, text, cause):
    (path := tmp_path / "rules").write_text(text)
    done = cli("rules", action, path)
    assert (done.status, done.stdout) == (2, "")
    assert cause in done.stderr and len(done.stderr.splitlines()) <= 2


def test_a_listing_shows_no_slashes_so_its_directories_are_guessed(cli, tmp_path):
    paths = {"/var/lib/engine": "directory", "/etc/engine": "directory"}
    paths |= dict.fromkeys(
        ("/etc/engine.conf", "/usr/sbin/engine", "/etc/ssh/engine_config"), "file"
    )
    text = "".join(f"-w {path} -p rwxa -k engine\n" for path in paths)
    (listing := tmp_path / "listing.txt").write_text(text)
    done = cli("rules", "cost", listing, "--paths", "guess", "--json")
    assert (done.json["exit_list_length"], done.json["guessed_watches"]) == (2, paths)
    shown = " ".join(cli("rules", "cost", listing, "--paths", "guess").stdout.split())
    assert "Guessed to be a directory: /var/lib/engine, /etc/engine." in shown
    listed = parse_rules(text, RuleHost(), "listing.txt")
    assert parse_rules(f"-D\n{text}", listed.host, "new.rules").rules == listed.rules
    assert not any(r.on_exit_list for r in parse_rules(text, RuleHost(), "own.rules").rules)


def test_a_sosreport_gives_the_rules_the_host_and_what_was_loaded(cli, tmp_path):
    files = {
        "etc/audit/rules.d/audit.rules": f"{LINES[0]}\n{LINES[1]}\n",
        "sos_commands/auditd/auditctl_-l": f"{LINES[0]}\n",
        "sos_commands/kernel/uname_-a": "Linux host 5.14.0-427.el9.s390x #1 SMP s390x GNU/Linux\n",
        "installed-rpms": "audit-libs-3.1.2-2.el9.s390x\naudit-3.1.2-2.el9.s390x  Mon Jan 1\n",
    }
    done = cli("rules", "lint", write_folder(tmp_path, files))
    assert "audit.rules:2: warning [not-loaded]" in done.stdout
    assert "Assumed: s390x. auditctl is 3.1.2, as in the sosreport." in done.stdout


def test_two_sosreports_of_unlike_hosts_are_not_judged_as_one(cli, tmp_path):
    for arch in ("x86_64", "aarch64"):
        files = {"etc/audit/rules.d/a.rules": TEXT, "sos_commands/kernel/uname_-a": f"Linux {arch}"}
        write_folder(tmp_path / arch, files)
    words = ("rules", "verify", tmp_path / "x86_64", tmp_path / "aarch64")
    assert (cli(*words).status, cli(*words, "--arch", "x86_64").status) == (2, 0)


def test_a_linked_rule_file_is_read_under_the_root_or_else_missed_aloud(cli, tmp_path):
    write_folder(
        tmp_path, {"etc/audit/rules.d/a.rules": TEXT, "usr/share/b.rules": "-w /etc/group\n"}
    )
    (folder := tmp_path / "etc/audit/rules.d").joinpath("b.rules").symlink_to("/usr/share/b.rules")
    assert cli("rules", "lint", folder, "--root", tmp_path, "--json").json["rules"] == 3
    words = (folder, "--paths", "guess")
    assert cli("rules", "verify", folder / "a.rules", *words, "--json").json["verdict"] == "unknown"
    assert cli("rules", "optimize", *words, "--drop-in").status == 2


def test_every_role_and_every_appended_piece_of_a_machine_config_counts():
    def for_role(role, text):
        labels = f"metadata: {{labels: {{machineconfiguration.openshift.io/role: {role}}}}}\n"
        return f"---\n{labels}{machine_config({'inline': text})}"

    assert len(rules_of(for_role("master", TEXT) + for_role("worker", TEXT)).rules) == 2
    with pytest.raises(AuditlensError, match="each role: master, worker"):
        rules_of(for_role("master", "-a never,task\n") + for_role("worker", TEXT))
    assert (
        len(rules_of(FORMS["Butane"] + '        append: [{inline: "-w /etc/group"}]\n').rules) == 3
    )


@pytest.mark.parametrize(("form", "key"), [("go-audit", "filters"), ("Auditbeat", "processors")])
def test_a_programs_own_filters_are_not_taken_to_be_harmless(form, key):
    plain, filtered = rules_of(FORMS[form]), rules_of(f"{FORMS[form]}{key}:\n- drop_event: {{}}\n")
    assert verify(plain, filtered).verdict == "unknown"
    assert verify(filtered, filtered).verdict == "equivalent"


def test_a_listing_has_file_types_as_numbers_and_never_stops_loading():
    listed = "-a always,exit -F arch=b64 -S unlink -F filetype=32768\n-a always,exit -F f99=1\n"
    rules = rules_of(f"$ sudo auditctl -l\n{listed}{TEXT}")
    assert len(rules.rules) == 3 and rules.rules[0].field("filetype").value == 32768


def test_what_would_not_load_as_a_file_is_not_passed_in_silence(cli, tmp_path):
    (pasted := tmp_path / "audit.rules").write_text(FORMS["under a prompt"])
    assert "auditctl would not load it" in cli("rules", "lint", pasted).stderr
    assert rules_of("$ auditctl -l\nNo rules\n").lines == []
    assert rules_of(f"No rules\n{TEXT}").rules == []
