"""What is generated from the command line's definition, and from the shipped files."""

import re
import shlex
import subprocess
import sys
import zipfile

from auditlens import oneliners, service
from auditlens.cli import COMMANDS
from support import ROOT


def test_bash_completes_commands_and_options(cli):
    def complete(*words):
        line = f"COMP_WORDS=(auditlens {shlex.join(words)}); COMP_CWORD={len(words)}"
        script = cli("completion", "bash").stdout
        script += f'\n{line}; _shtab_auditlens; echo "${{COMPREPLY[@]}}"'
        return subprocess.check_output(["bash"], input=script, text=True).split()

    assert sorted(complete("re")) == ["record", "replay", "report"]
    assert complete("rules", "optimize", "--fa") == ["--fast"]


def test_the_man_page_has_every_command(cli):
    page = cli("manual").stdout.replace("\\-", "-")
    assert all(f"auditlens {name}" in page for name in COMMANDS) and "--fail-over" in page


def test_units_are_fitted_to_the_installation(cli, tmp_path):
    zipfile.ZipFile(collector := tmp_path / 'a b"5%', "w").close()
    text = service.units(False, ["/bin/python3", str(collector)], True)["auditlens-record.service"]
    assert f'ExecStart=-/bin/python3 "{tmp_path}/a b\\x225%%" record' in text
    assert "SHIV_ROOT" in text and "CAP_SYSLOG CAP_SYS_ADMIN\n" in text
    assert "systemctl --root" in cli("service", "--install", "--root", tmp_path).stdout
    unit = (tmp_path / "etc/systemd/system/auditlens-record.service").read_text()
    assert "ExecStart=-/usr/local/bin/auditlens record" in unit
    assert {path.suffix for path in tmp_path.glob("etc/systemd/system/*")} == {".service", ".timer"}


def test_units_for_a_host_that_panics_on_a_loss(cli, tmp_path):
    (tmp_path / "etc/audit").mkdir(parents=True)
    (tmp_path / "etc/audit/auditd.conf").touch()
    for options, fitted in (((), False), (("--hardened",), True)):
        units = cli("service", "--exporter", "--json", "--root", tmp_path, *options).json["units"]
        assert ("CAP_SYS_RAWIO" in units[service.EXPORTER]) == fitted
        assert ("\nRequisite=auditd.service\n" in units[service.RECORDER]) == fitted


def test_every_script_has_its_header_and_fits_on_a_line():
    scripts = oneliners.scripts()
    assert len(scripts) == 9
    for script in scripts.values():
        header = "\n".join(script.header)
        assert re.search(
            r"\?\n.*Warning: .*-f 2.*Usage: .*Overhead: .*Sample output:\n  \S", header, re.DOTALL
        )
        line = oneliners.shell_line(script.portable, sudo=False)
        assert shlex.split(line) == ["bpftrace", "-e", script.portable] and "\n" not in line


def test_the_generated_pages_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/write_docs.py", tmp_path], check=True)
    for name in ("commands.md", "oneliners.md"):
        assert (tmp_path / name).read_text() == (ROOT / "docs" / name).read_text(), (
            "run `make docs`"
        )
