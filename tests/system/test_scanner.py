"""OpenSCAP, with the RHEL 9 content, must find the same with a drop-in as without."""

import os
import re
import shutil
import subprocess

import pytest

from support import FIXTURES, shared
from support.rulesets import PUBLIC_SETS

CONTENT = "/usr/share/xml/scap/ssg/content/ssg-rhel9-oval.xml"
UNIT = "[Service]\nExecStartPost=-/sbin/augenrules --load\n"
OWN_SET = "-D\n-w /etc/ -p wa -k config\n-w /etc/sudoers -p wa -k actions\n-e 2\n"


def image_with(rules, root):
    folder = root / "etc/audit/rules.d"
    if rules.is_dir():
        shutil.copytree(rules, folder)
    else:
        folder.mkdir(parents=True)
        shutil.copy(rules, folder / "50-policy.rules")
    for file in folder.iterdir():
        file.chmod(0o600)  # as the checks ask
    (units := root / "usr/lib/systemd/system").mkdir(parents=True)
    (units / "auditd.service").write_text(UNIT)
    return folder


def scan(root):
    """The result of every check. It reads only what is under `root`."""
    done = subprocess.run(
        ["oscap", "oval", "eval", CONTENT],
        env={**os.environ, "OSCAP_PROBE_ROOT": str(root)},
        capture_output=True,
        text=True,
    )
    return dict(re.findall(r"Definition (\S*audit\S*): (\w+)", done.stdout))


@pytest.mark.parametrize(
    "name", [None, *(pytest.param(name, marks=pytest.mark.slow) for name in PUBLIC_SETS)]
)
def test_a_drop_in_changes_no_result(cli, tmp_path, name, record_property):
    (own := tmp_path / "own.rules").write_text(OWN_SET + (FIXTURES / "mixed.rules").read_text())
    folder = image_with(shared(f"rules/{name}") if name else own, root := tmp_path / "root")
    before = scan(root)
    passed = list(before.values()).count("true")
    record_property("passed", f"{passed} of {len(before)}")
    assert passed and len(before) > 100
    for mode in ((), ("--fast",)):
        added = folder / "00-auditlens.rules"
        words = ("rules", "optimize", folder, "--drop-in", "--paths", "guess", "-o", added)
        assert cli(*words, *mode).status == 0
        assert name or "-a never,exit" in added.read_text()
        assert scan(root) == before
