"""What a sample needs to know of its host, besides the calls."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Iterable
from contextlib import suppress

from auditlens.analysis.impact.sample import LogStyle
from auditlens.analysis.logs.kinds import prefixes_of
from auditlens.analysis.rules.model import Rule
from auditlens.host.facts import read_text
from auditlens.impact.callers import text_of
from auditlens.native import binary, run_json

DAEMON_CONFIG = "/etc/audit/auditd.conf"
INSTRUCTIONS_PER_LINE = 3800  # of tools/bench/pace.c, on the instruction clock
_FOLDERS_WITH_LINKS = (
    "/",
    "/etc",
    "/opt",
    "/srv",
    "/usr",
    "/usr/local",
    "/var",
    "/var/lib",
    "/var/log",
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


def _links_in(folder: str) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [entry.path for entry in entries if entry.is_symlink()]
    return []


def links_for(rules: Iterable[Rule]) -> dict[str, str]:
    """The symbolic links on the way to these rules' paths, and those that other rules may meet."""
    fields = (field for rule in rules for field in rule.fields)
    paths = (str(f.value).rstrip("/") for f in fields if f.name in ("path", "dir", "exe"))
    links = {prefix for path in paths for prefix in prefixes_of(path) if os.path.islink(prefix)}
    links.update(link for folder in _FOLDERS_WITH_LINKS for link in _links_in(folder))
    return {text_of(link): text_of(os.path.realpath(link)) for link in sorted(links)}


def ns_per_instruction() -> float:
    timing = run_json([binary("pace")])
    return round(float(timing["ns"] / timing["lines"] / INSTRUCTIONS_PER_LINE), 4)


def busy_seconds() -> float:
    """Of all CPUs, since boot."""
    user, nice, system, _, _, irq, softirq = map(int, (read_text("/proc/stat") or "").split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")
