"""Staged floods, and a judge of exclusions that shares no code with the product.

The benchmark and the guest tests both use them. A flood runs twice, the second time behind the
first suggestion. Each has decoys: events that resemble the flood, but that must stay in the log.
"""

from __future__ import annotations

import gzip
import json
import re
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from auditlens.analysis import syscalls
from auditlens.lab.audit import AUDIT_LOG
from auditlens.lab.guest import Guest
from benchmarks.harness import JOBS, compiled, run_auditlens

TASKS = "/run/containerd/io.containerd.runtime.v2.task/k8s.io"
AS_AGENT = "setpriv --reuid 990 --regid 990 --clear-groups"
AS_ADMIN = "echo 1000 >/proc/self/loginuid"


@dataclass(frozen=True)
class Flood:
    name: str
    rules: str
    set_up: str
    script: str
    decoys: int
    program: Path | None = None  # its source; it is installed as /usr/bin/containerd


RUNTIME = Flood(
    "a watched runtime folder",
    "-w /run/containerd -p wa -k docker\n-w /etc/containerd -p wa -k docker\n",
    f"mkdir -p {TASKS} /etc/containerd",
    f"containerd 150; touch {TASKS}/decoy-file; rm {TASKS}/decoy-file",
    decoys=4,
    program=JOBS / "runtime.c",
)
AGENT = Flood(
    "a chatty agent's execve",
    "-a always,exit -F arch=b64 -S execve -k exec\n",
    "true",
    f"""{AS_AGENT} sh -c 'for n in $(seq 40); do
        cat /proc/loadavg; cat /proc/uptime; cat /proc/stat; df /; done; id decoy-agent' >/dev/null
    cat decoy-root; ({AS_ADMIN}; {AS_AGENT} cat decoy-login); true""",
    decoys=4,
)


class Logged(NamedTuple):
    """What a second run of the same job logs again."""

    key: str
    exe: str
    syscall: str
    success: str
    auid: str
    uid: str
    is_decoy: bool


def events_in(log: bytes) -> Counter[Logged]:
    by_stamp: dict[bytes, bytes] = {}
    for line in log.splitlines():
        stamp = line[line.index(b"audit(") : line.index(b")")]
        by_stamp[stamp] = by_stamp.get(stamp, b"") + line
    found = Counter[Logged]()
    for text in (text.decode() for text in by_stamp.values() if b"type=SYSCALL" in text):
        fields = dict(
            re.findall(r' (\w+)="?([^" ]+?)"?(?= |type=|$)', text[text.index("type=SYSCALL") :])[
                ::-1
            ]
        )
        is_decoy = bool(re.search(r' (name|a\d+)="[^"]*decoy-', text))
        found[Logged._make([*(fields.get(name) for name in Logged._fields[:-1]), is_decoy])] += 1
    return found


def is_described(event: Logged, description: str) -> bool:
    """By the sentence that the user reads, not by the rule."""
    call = syscalls.name_of(int(event.syscall), "x86_64")
    login = "no login" if event.auid == "4294967295" else f"login {event.auid}"
    return (
        not event.is_decoy
        and bool(re.search(rf" {call}\b", description))
        and {"yes": "successful", "no": "failed"}[event.success] in description
        and (f" {event.exe} " in description or "any program" in description)
        and f"(uid {event.uid}, {login})" in description
    )


@dataclass(frozen=True)
class Outcome:
    suggestion: dict[str, Any]
    predicted_bytes: float
    removed_bytes: int
    outside: int  # events that went, and that the description does not cover
    decoys_kept: int


def fetch_log(guest: Guest) -> bytes:
    """All that has happened so far. Only the shell's own commands run meanwhile."""
    guest.check("auditctl -D; auditctl -m end-of-the-run")
    guest.check(f"until grep -q end-of-the-run {AUDIT_LOG}; do sleep 0.2; done")
    packed = bytearray()
    guest.stream(f"gzip -1 <{AUDIT_LOG}", lambda _, data: packed.extend(data))
    return gzip.decompress(packed)


def _run(guest: Guest, drop_in: str, command: str) -> bytes:
    """The log of the command alone, without the records of loading and removing the rules."""
    guest.put("/etc/audit/rules.d/00-auditlens-exclusions.rules", drop_in.encode())
    guest.check(f"augenrules --load >/dev/null 2>&1; sleep 1; : >{AUDIT_LOG}; {command}")
    lines = fetch_log(guest).splitlines(keepends=True)
    ours = {
        re.findall(rb"audit\(\S+", line)[0]
        for line in lines
        if re.search(rb'comm="audit(ctl|lens)"|type=BPF', line)
    }
    return b"".join(line for line in lines if re.findall(rb"audit\(\S+", line)[0] not in ours)


def stage(guest: Guest, flood: Flood) -> None:
    if flood.program:
        with tempfile.TemporaryDirectory() as folder:
            packed = gzip.compress(compiled(flood.program, Path(folder)).read_bytes())
        guest.check("gunzip >/usr/bin/containerd; chmod +x /usr/bin/containerd", packed)
    guest.check(f"auditctl -D; rm -f /etc/audit/rules.d/*; {flood.set_up}")
    guest.put("/etc/audit/rules.d/50-policy.rules", f"-D\n{flood.rules}".encode())
    guest.put("flood.sh", f"exec 2>/dev/null\n{flood.script}\n".encode())


def try_first_suggestion(guest: Guest, live: bool = False) -> Outcome:
    """That of `log`, or with `live`, that of `top`. The flood has been staged."""
    before = _run(guest, "", "sh flood.sh")
    if live:
        _run(guest, "", "auditlens top --json -- sh flood.sh >top.json")
        result = json.loads(guest.check("cat top.json"))
    else:
        result = json.loads(run_auditlens("log", "-", "--json", stdin=before.decode()))
    first = result["exclusions"][0]
    up_to_it = result["drop_in"].partition(first["rule"])[0] + first["rule"] + "\n"
    after = _run(guest, up_to_it, "sh flood.sh")
    kept = events_in(after)
    gone = events_in(before) - kept
    return Outcome(
        first,
        first["percent"] / 100 * len(before),
        len(before) - len(after),
        sum(n for event, n in gone.items() if not is_described(event, first["no_longer_logged"])),
        sum(n for event, n in kept.items() if event.is_decoy),
    )
