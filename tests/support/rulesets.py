"""Seeded rule sets that mix `never` rules, watches and overlapping keys."""

import random

from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.ruleset import parse_rules

PUBLIC_SETS = (
    *("auditctl-l-bottlerocket.txt", "auditctl-l-oracle-linux8.txt"),
    *("auditctl-l-ubuntu2204-never.txt", "bottlerocket-audit.rules", "cis-rhel6-major.rules"),
    *("cis-stig-rhel9-large.rules", "gds-auditd.rules", "neo23x0-audit.rules"),
    *("seed-shape-37.rules", "upstream-30-pci-dss-v31.rules", "upstream-30-stig-v3.rules"),
    *("upstream-30-stig-v4.rules", "upstream-ospp-v42.d"),
)
DIRECTORIES = ("/srv/", "/srv/app/", "/opt/")
FILES = ("/srv/app/conf", "/opt/tool", "/etc/secret")
CALLS = (
    "openat", "open", "execve", "execveat", "unlink", "rename", "chmod", "fchmod", "mkdir",
    "truncate", "getpid", "read", "kill", "setxattr",
)  # fmt: skip
CONDITIONS = (
    "-F uid=0", "-F uid=1001", "-F auid>=1000 -F auid!=unset", "-F success=0", "-F success=1",
    "-F exit=-EACCES", "-F euid!=0", "-C uid!=euid", "-F exe=/usr/bin/agent -F gid=0",
)  # fmt: skip


def rules_of(text, **host):
    return parse_rules(text, RuleHost(**{"auditctl": (3, 0, 9), **host}), "f")


def _line(rng, conditions):
    key = rng.choice(["", " -k a", " -k a", " -k b", " -k a -k c"])
    action = rng.choice(["always", "always", "always", "never"])
    arch = rng.choice(["", " -F arch=b64", " -F arch=b64", " -F arch=b32"])
    perm, condition = rng.choice(["wa", "x", "r", "rwxa", "w"]), rng.choice(conditions)
    kind = rng.random()
    if kind < 0.3:
        return f"-w {rng.choice(DIRECTORIES + FILES)} -p {perm}{key}"
    if kind < 0.45:
        place = rng.choice([f"dir={rng.choice(DIRECTORIES)}", f"path={rng.choice(FILES)}"])
        return f"-a {action},exit{arch} -F {place} -F perm={perm} {condition}{key}"
    names = ",".join(rng.sample(CALLS, rng.randint(1, 3)))
    place = rng.choice(["", "", "", f" -F dir={rng.choice(DIRECTORIES)}"])
    option = "-A" if kind > 0.98 else "-a"
    return f"{option} {action},exit{arch} -S {names}{place} {condition}{key}"


def random_rules(seed, lines=16):
    rng = random.Random(seed)
    conditions = ["", "", *rng.sample(CONDITIONS, 2)]
    return "\n".join(["-i", "-D", *(_line(rng, conditions) for _ in range(lines)), ""])


# The old set, a wrong rewrite of it, and the call that shows the fault.
WRONG_REWRITES = {
    "lost execveat": (
        "-w /opt/ -p x -k run",
        "-a always,exit -F arch=b64 -S execve -F dir=/opt -k run\n"
        "-a always,exit -F arch=b32 -S execve,execveat -F dir=/opt -k run",
        "execveat",
    ),
    "swapped keys": (
        "-a always,exit -F arch=b64 -S chmod -F uid=0 -k root\n"
        "-a always,exit -F arch=b64 -S chmod -k anyone",
        "-a always,exit -F arch=b64 -S chmod -F uid=0 -k anyone\n"
        "-a always,exit -F arch=b64 -S chmod -k root",
        "chmod",
    ),
    "moved across a never": (
        "-a always,exit -F arch=b64 -S rename -k k\n-a never,exit -F arch=b64 -S unlink -F uid=33\n"
        "-a always,exit -F arch=b64 -S unlink -k k",
        "-a always,exit -F arch=b64 -S rename,unlink -k k\n"
        "-a never,exit -F arch=b64 -S unlink -F uid=33",
        "unlink",
    ),
    "lost 32-bit call": (
        "-a always,exit -F arch=b32 -S chown,chown32 -k own",
        "-a always,exit -F arch=b32 -S chown -k own",
        "32-bit chown32",
    ),
}


def write_folder(folder, files):
    """Texts by name, byte for byte."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder
