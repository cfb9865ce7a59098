"""Setting up audit inside a guest."""

from __future__ import annotations

import re
from pathlib import Path

from auditlens.lab.guest import Guest

DEFAULT_RULES = Path(__file__).with_name("default.rules")
AUDIT_LOG = "/var/log/audit/audit.log"
LOADED_FILE = "/tmp/lab.rules"
USUAL_BACKLOG = 8192  # what distributions set in their base rules


def set_usual_backlog(guest: Guest) -> None:
    """Raise the backlog's limit, unless the guest's kernel arguments give one or turn audit off.

    The kernel's own limit is 64 records, which now and then fills while a guest is set up. The gate
    would then refuse BPF for the rest of that boot.
    """
    guest.check(
        "auditctl -s >/dev/null 2>&1 || exit 0; "
        f"grep -q audit_backlog_limit= /proc/cmdline || auditctl -b {USUAL_BACKLOG}"
    )


def start_auditd(guest: Guest, log_format: str = "RAW") -> None:
    """Start the daemon, without log rotation. Under audit=0 there is nothing to start."""
    guest.check(
        "auditctl -s >/dev/null 2>&1 || exit 0; "
        "sed -i 's/^max_log_file_action.*/max_log_file_action = IGNORE/;"
        f"s/^log_format.*/log_format = {log_format}/' /etc/audit/auditd.conf; auditd"
    )


def load_rules(guest: Guest, rules: str) -> list[str]:
    """Load every line that loads, with the guest's auditctl. Returns the lines that did not."""
    lines = rules.splitlines()
    guest.put(LOADED_FILE, "\n".join(["-i", *lines, ""]).encode())
    complaints = guest.run(f"auditctl -R {LOADED_FILE}").stderr
    failed = {int(number) - 1 for number in re.findall(r"error in line (\d+)", complaints)}
    return [f"line {n}: {lines[n - 1]}" for n in sorted(failed) if 0 < n <= len(lines)]
