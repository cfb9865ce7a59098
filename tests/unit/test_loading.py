"""The parts of `rules load` that need no kernel. No test here may run the command itself."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from auditlens.analysis.rules.lock import split_at_lock
from auditlens.analysis.rules.model import decode_rule, encode_rule
from auditlens.loader.changes import is_placeholder, placeholder
from support import FIXTURES
from support.rulesets import rules_of

LOCKS = ["-e 2", "-e2", "  -e  2 ", "-b 9 -e 2"]
OTHERS = ["", "# -e 2", "-e 1", "-D", "-D -k a", "-i", "-c", "-v", "-w /a -k -e", "-e 2\r", "junk"]


@given(st.lists(st.sampled_from(LOCKS + OTHERS), max_size=12))
def test_the_two_parts_hold_every_line_at_its_own_number(lines):
    split = split_at_lock(text := "\n".join(lines))
    at = next((number for number, line in enumerate(lines) if line in LOCKS), None)
    if at is None:
        assert (split.before_lock, split.from_lock) == (text, None)
        return
    assert split.before_lock.split("\n") == [*lines[:at], "-v", ""]
    assert split.versions_printed == lines[:at].count("-v") + 1
    assert split.clears == ("-D" in lines[:at])
    rest = split.from_lock.split("\n")
    going_on = [option for option in ("-c", "-i") if option in lines[:at]][:1]
    assert (list(filter(None, rest[:at])), rest[at:]) == (going_on, lines[at:])


def test_an_encoded_rule_decodes_as_itself():
    rules = rules_of((FIXTURES / "mixed.rules").read_text()).rules
    assert len(rules) > 10 and [decode_rule(encode_rule(rule)) for rule in rules] == rules
    assert is_placeholder(placeholder(7)) and placeholder(7) != placeholder(8)
    assert not any(is_placeholder(encode_rule(rule)) for rule in rules)


AUDIT_3 = "Before=sysinit.target\n[Service]\nExecStartPost=-/sbin/augenrules --load\n"
AUDIT_4 = "[Service]\nExecStart=/usr/sbin/augenrules --load\n"


def image(root, **units):
    for name, text in units.items():
        path = root / "usr/lib/systemd/system" / f"{name.replace('_', '-')}.service"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return root


def test_the_unit_takes_over_from_auditds_own_step(cli, tmp_path):
    words = ["service", "--load", "--root", image(tmp_path, auditd=AUDIT_3)]
    assert cli(*words, "--install").status == 0
    units = cli(*words, "--json").json["units"]  # its own drop-in does not put it off
    assert "ExecStartPost=\n" in units["auditd.service.d/auditlens-load.conf"]
    assert "\nBefore=sysinit.target\n" in units["auditlens-load.service"]
    assert (
        "auditlens-load.service" not in cli("service", "--json", "--root", tmp_path).json["units"]
    )


def test_it_follows_a_site_that_starts_auditd_late(cli, tmp_path):
    root = image(tmp_path, auditd="After=network-online.target\n", audit_rules=AUDIT_4)
    units = cli("service", "--load", "--json", "--root", root).json["units"]
    assert "ExecStart=\n" in units["audit-rules.service.d/auditlens-load.conf"]
    unit = units["auditlens-load.service"]
    assert "Before=" not in unit and "{ /usr/sbin/auditctl -D; /usr/sbin/augenrules --load" in unit


@pytest.mark.parametrize(
    "drop_in",
    ["ExecStartPost=/sbin/auditctl -e 2", "ExecStartPost=\nExecStartPost=/sbin/auditctl -R /a"],
)
def test_it_never_replaces_a_sites_own_way_of_loading(cli, tmp_path, drop_in):
    (folder := tmp_path / "etc/systemd/system/auditd.service.d").mkdir(parents=True)
    (folder / "site.conf").write_text(f"[Service]\n{drop_in}\n")
    done = cli("service", "--install", "--load", "--root", image(tmp_path, auditd=AUDIT_3))
    assert done.status == 2 and "cannot stand in" in done.stderr
    assert list(folder.parent.rglob("auditlens*")) == []
