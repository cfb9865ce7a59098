"""The change that `top` advises first, and what `rules cost` says of logged calls."""

import pytest

from auditlens.analysis.logs.remedies import advise
from auditlens.analysis.profile.verdict import judge
from auditlens.analysis.rules.guard import guard_lines
from auditlens.analysis.rules.places import Places
from support.profiles import measured, syscall_row
from support.records import make_record, write_records
from support.rulesets import rules_of

WATCHES = "".join(f"-w /srv/{n}/ -p wa -k k\n" for n in range(20))
EXCLUSION = {"percent": 90.0, "events_percent": 90.0, "bytes_per_day": 9e9}
CROWDED = {"verdict": "crowded", "cpu_percent": 30.0, "curable": True}


def advised(call, parts, text=WATCHES, **additions):
    calls = [{**syscall_row(*call, calls=900, per_s=2e5), "walk_ns": 1000.0}]
    found = measured(
        parts=parts, syscalls=calls, exit_list_length=20, overhead={"probes_percent": 0}
    )
    profile = judge(found, rules := rules_of(text).rules, None, "x86_64") | additions
    advise(profile, rules, "x86_64")
    return profile


@pytest.mark.parametrize(
    ("call", "parts", "additions", "kinds"),
    [
        (("futex", 202), {"evaluation": 600}, {}, ["guard"]),
        (("read", 0), {"evaluation": 600}, {}, ["fast guard"]),
        (("openat", 257), {"evaluation": 600}, {}, []),
        (("futex", 202), {"evaluation": 600}, {"layout_cost": CROWDED}, ["placement", "guard"]),
        (
            ("futex", 202),
            {"evaluation": 600},
            {"layout_cost": {**CROWDED, "curable": False}},
            ["guard"],
        ),
        (
            ("futex", 202),
            {"evaluation": 600, "formatting": 1500},
            {"exclusions": [EXCLUSION]},
            ["exclusion", "guard"],
        ),
        (
            ("futex", 202),
            {"evaluation": 600, "formatting": 90},
            {"exclusions": [EXCLUSION]},
            ["guard", "exclusion"],
        ),
    ],
)
def test_the_next_step_is_the_change_that_saves_most(call, parts, additions, kinds):
    profile = advised(call, parts, **additions)
    assert [change["kind"] for change in profile["changes"]] == kinds
    for best in profile["changes"][:1]:
        assert (
            profile["next_step"] == best["step"]
            and f"{best['cpu_percent']:.1f}"[:2] in best["step"]
        )


def test_a_guard_that_is_loaded_already_is_not_advised_again():
    guard = "\n".join(guard_lines(rules_of(WATCHES), True, {}))
    assert advised(("write", 1), {"evaluation": 600})["changes"]
    assert not advised(("write", 1), {"evaluation": 600}, f"{guard}\n{WATCHES}")["changes"]


def test_no_guard_is_advised_for_a_call_that_a_rule_logs_under_another_name():
    logged = f"{WATCHES}-a always,exit -F arch=b64 -S pread -F uid=5\n"
    assert advised(("pread64", 17), {"evaluation": 600})["changes"]
    assert not advised(("pread64", 17), {"evaluation": 600}, logged)["changes"]


def test_a_loaded_rule_is_traced_to_its_line_whichever_auditctl_loaded_it():
    text = "-w /etc/\n-a always,exit -F arch=b64 -F dir=/srv -F perm=w\n-a always,exit -S kill\n"
    places = Places(rules_of(text, auditctl=(4, 1, 2)).lines)
    loaded = rules_of(f"{text}-a always,exit -S mount", auditctl=(3, 0, 9)).rules
    assert [line and line.number for line in map(places.line_of, loaded)] == [1, 2, 3, None]


def test_cost_does_not_call_a_logged_syscall_cheap(cli, tmp_path):
    text = f"-a always,exit -F arch=b64 -S semop\n-a always,exit -S kill -F uid=5\n{WATCHES}"
    (rules := tmp_path / "new.rules").write_text(text)
    calls = [
        syscall_row("read", 0, 9, 5e4),
        syscall_row("semop", 65, 9, 900),
        syscall_row("kill", 62, 9, 1),
    ]
    own = {
        "probes": None,
        **dict.fromkeys(("sampler_percent", "probes_percent", "process_percent"), 0),
    }
    profile = judge(measured(syscalls=calls, overhead=own), [], None, "x86_64")
    record = make_record() | {"profile": profile}
    write_records(tmp_path / "records", [record])
    words = "rules", "cost", rules, "--record", next((tmp_path / "records").iterdir())
    done = cli(*words)
    assert "other rules" in done.stderr and "900 events a second" in " ".join(done.stdout.split())
    assert done.stdout.index("\nsemop") < done.stdout.index("\nread")
    result = cli(*words, "--json").json
    logged = {row["name"]: row["logged"] for row in result["syscalls"] if row["logged"] != "never"}
    assert logged == {"semop": "always", "kill": "sometimes"} and result["differs_from_record"]
