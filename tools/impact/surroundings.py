"""What a sample needs to know of its host, besides the calls."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Iterable

from auditlens.analysis.impact.sample import LogStyle
from auditlens.analysis.logs.kinds import prefixes_of
from auditlens.analysis.rules.model import Rule
from auditlens.host.facts import read_text
from auditlens.native import binary, run_json

DAEMON_CONFIG = "/etc/audit/auditd.conf"
INSTRUCTIONS_PER_LINE = 3800  # of tools/bench/pace.c, on the instruction clock
_USUAL_LINKS = (
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/usr/sbin",
    "/var/run",
    "/var/lock",
    "/home",
    "/opt",
)


def log_style() -> LogStyle:
    found = re.findall(r"(?m)^\s*(\w+)\s*=\s*(\S+)", (read_text(DAEMON_CONFIG) or "").lower())
    settings = {"log_format": "enriched", "name_format": "none", **dict(found)}
    name = settings.get("name", "") if settings["name_format"] == "user" else platform.node()
    label = (read_text("/proc/self/attr/current") or "").rstrip("\0")
    return LogStyle(
        enriched=settings["log_format"] == "enriched",
        node_bytes=0 if settings["name_format"] == "none" else len(f"node={name} "),
        label_bytes=len(f" subj={label}") if label else 0,
        has_labels=any(map(os.path.exists, ("/sys/fs/selinux/enforce", "/sys/fs/smackfs/load"))),
    )


def links_for(rules: Iterable[Rule]) -> dict[str, str]:
    """The symbolic links on the way to these rules' paths, and the usual ones."""
    paths = (
        str(f.value) for rule in rules for f in rule.fields if f.name in ("path", "dir", "exe")
    )
    candidates = {
        *_USUAL_LINKS,
        *(prefix for path in paths for prefix in prefixes_of(path.rstrip("/"))),
    }
    return {path: os.path.realpath(path) for path in sorted(candidates) if os.path.islink(path)}


def ns_per_instruction() -> float:
    timing = run_json([binary("pace")])
    return round(float(timing["ns"] / timing["lines"] / INSTRUCTIONS_PER_LINE), 4)


def busy_seconds() -> float:
    """Of all CPUs, since boot."""
    user, nice, system, _, _, irq, softirq = map(int, (read_text("/proc/stat") or "").split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")
