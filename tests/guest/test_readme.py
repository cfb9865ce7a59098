"""The README's commands, on a host that has only the packages."""

import json
import re
import shlex

import pytest

from support import ROOT
from support.packages import INCIDENTS, build, machine
from support.systemd import ShellGuest

pytestmark = pytest.mark.xdist_group("packages")

OPEN_PAM = "".join(f"{use} required pam_permit.so\n" for use in ("auth", "account", "session"))


def follow_the_readme(dist, folder):
    """Each line that starts with sudo is typed as it stands, at a terminal, by an administrator."""
    lines = re.findall(r"^(?:\$ )?(sudo .*)", (ROOT / "README.md").read_text(), re.MULTILINE)
    installs = [line for line in lines if "dist/" in line]
    apt, rpm, single, add_on = installs
    extras = {
        **dict.fromkeys(("etc/pam.d/sudo", "etc/pam.d/other"), OPEN_PAM),
        "etc/hosts": "127.0.0.1 localhost host1\n",
        "etc/audit/rules.d/00-base.rules": "-D\n",
        "new.rules": "-w /etc/shadow -p wa -k shadow\n",
    }
    with ShellGuest(
        machine(folder, dist, size="3G", packages=("apt", "sudo"), **extras), 900
    ) as guest:

        def typed(line, keys="true"):
            command = shlex.quote(f"stty rows 24 cols 80; export TERM=xterm; {line}")
            done = guest.run(
                f"cd /; rm -f /tmp/screen; ({keys}) | script -qefc {command} /tmp/screen"
            )
            print(f"$ {line}\n{done.stdout[-1500:]}")
            assert done.status == 0 or (done.status == 1 and "rules lint" in line), done.stdout
            return done.stdout

        guest.check("systemctl is-system-running --wait; rpm -i /base.rpm")
        for line, undo in ((rpm, "rpm -e auditlens"), (single, "rm /usr/local/bin/auditlens")):
            typed(line)
            assert "audit is on" in typed("sudo auditlens doctor")
            guest.check(undo)
        typed(apt)
        typed(add_on)
        for line in (line for line in lines if line not in installs):
            is_endless = line.partition("#")[0].split() == ["sudo", "auditlens", "top"]
            quitting = "until grep -aqs 'q quit' /tmp/screen; do sleep 1; done; printf q; sleep 9"
            typed(line, quitting if is_endless else "true")
        # The last line placed the rules, while the unit was watching from inside its sandbox.
        guest.check("until journalctl -u auditlens-watch | grep -q wrote; do sleep 2; done")
        assert "note:" not in guest.check("journalctl -u auditlens-watch")
        record = json.loads(guest.check(f"cat $(ls {INCIDENTS}/*-rules.json | tail -1)"))
        assert record["profile"]["way"]["name"] == "bpf" and record["incident"]["changed_by"]


@pytest.mark.slow
def test_the_commands_of_the_readme(own_guests, tmp_path):
    follow_the_readme(build(tmp_path / "dist"), tmp_path)
