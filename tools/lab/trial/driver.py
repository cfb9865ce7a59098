"""Runs inside a guest: loads each rule file on a fresh stage, acts, and takes the kernel's records.

It reads a job as JSON, and prints a result for each rule file. It registers as the audit daemon,
so its own syscalls are never logged.
"""

from __future__ import annotations

import json
import os
import re
import socket
import struct
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from auditlens.bench.workloads import fill_tree
from auditlens.host import netlink
from auditlens.lab.trial.stage import LOOP, OWN, Action, Stage, staged
from auditlens.native import run_json

AUDIT_SET, AUDIT_USER, SYSCALL, PATH = 1001, 1005, 1300, 1302
_UNCOMPARED = (1305, 1320)  # CONFIG_CHANGE, which names rules, and the end of an event
_SET_ENABLED_PID_BACKLOG, _SO_RCVBUFFORCE = 0x15, 33
_FIELD = re.compile(rb" (arch|syscall|success|exit|pid|key|name|nametype)=(\S+)")
_LOOP_CALLS, _REPEATS = 2000, 3


class _Daemon:
    def __init__(self) -> None:
        self._link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, netlink.NETLINK_AUDIT)
        self._link.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 1 << 27)
        self._send(
            AUDIT_SET,
            struct.pack("10I", _SET_ENABLED_PID_BACKLOG, 1, 0, os.getpid(), 0, 0, 0, 0, 0, 0),
        )
        self._messages: list[bytes] = []

    def _send(self, kind: int, body: bytes) -> None:
        header = netlink.HEADER.pack(
            netlink.HEADER.size + len(body), kind, netlink.NLM_F_REQUEST, 1, 0
        )
        self._link.sendto(header + body, (0, 0))

    def drain(self) -> None:
        with suppress(BlockingIOError):
            while True:
                self._messages.append(self._link.recv(1 << 14, socket.MSG_DONTWAIT))

    def events(self) -> list[list[tuple[int, bytes]]]:
        """All records so far, by event. No rule may be loaded: one could drop the end mark."""
        self._send(AUDIT_USER, b"end of the trial\0")
        while b"end of the trial" not in (message := self._link.recv(1 << 14)):
            self._messages.append(message)
        grouped: dict[bytes, list[tuple[int, bytes]]] = {}
        for message in self._messages:
            stamp, _, text = message[netlink.HEADER.size :].partition(b"):")
            grouped.setdefault(stamp, []).append((netlink.HEADER.unpack_from(message)[1], text))
        self._messages = []
        return list(grouped.values())


def _fields(text: bytes) -> dict[str, str]:
    return {name.decode(): value.decode(errors="replace") for name, value in _FIELD.findall(text)}


def _key(logged: str) -> str | None:
    """The kernel quotes a plain key, and writes any other in hexadecimal."""
    if logged == "(null)":
        return None
    if logged.startswith('"'):
        return logged.strip('"')
    return bytes.fromhex(logged).decode(errors="replace").replace("\x01", ",")


def _summary(records: list[tuple[int, bytes]]) -> tuple[int, dict[str, Any]] | None:
    """A syscall's event without what differs from run to run, and its process."""
    call = next((_fields(text) for kind, text in records if kind == SYSCALL), None)
    if not call:
        return None
    return int(call["pid"]), {
        "compat": not int(call["arch"], 16) >> 31,
        "number": int(call["syscall"]),
        "error": -int(call["exit"]) if call.get("success") == "no" else 0,
        "key": _key(call.get("key", "(null)")),
        "records": [kind for kind, _ in records if kind not in _UNCOMPARED],
        "names": [list(_fields(text).values()) for kind, text in records if kind == PATH],
    }


def _costs(workloads: list[str], daemon: _Daemon) -> dict[str, float]:
    tree = Path(OWN, "tree")
    if workloads:
        fill_tree(tree)

    def once(workload: str) -> float:
        timing = run_json([LOOP, "-d", str(tree), workload, str(_LOOP_CALLS)])
        daemon.drain()
        return float(timing["ns"] / timing["calls"])

    return {name: min(once(name) for _ in range(_REPEATS)) for name in workloads}


def _try(
    text: str, actions: list[Action], workloads: list[str], stage: Stage, daemon: _Daemon
) -> dict[str, Any]:
    Path(OWN, "rules").write_bytes(text.encode(errors="surrogateescape"))
    Path(OWN, "rules").chmod(0o600)
    complaints = stage.auditctl("-R", f"{OWN}/rules").stderr
    loaded, lost = netlink.read_rule_data(), netlink.read_status()["lost"]
    costs, pids = _costs(workloads, daemon), {}
    for number, action in enumerate(actions):
        pids[stage.perform(action)] = number
        daemon.drain()
    stage.auditctl("-D")
    events: dict[int, list[dict[str, Any]]] = {}
    for pid, event in filter(None, map(_summary, daemon.events())):
        if pid in pids:
            events.setdefault(pids[pid], []).append(event)
    return {
        "failed": [int(number) for number in re.findall(r"error in line (\d+)", complaints)],
        "loaded": [data.hex() for data in loaded],
        "lost": netlink.read_status()["lost"] - lost,
        "costs": costs,
        "events": [events.get(number, []) for number in range(len(actions))],
    }


def main() -> None:
    if "auditlens.clock=" not in Path("/proc/cmdline").read_text():
        raise SystemExit("this changes audit rules, and runs only in a lab guest")
    job, daemon = json.load(sys.stdin), _Daemon()
    Path("/proc/sys/kernel/pid_max").write_text(str(1 << 22))  # events are told apart by process
    for text in job["texts"]:
        with staged(job["scene"]) as stage:
            result = _try(text, job["actions"], job["workloads"], stage, daemon)
        print(json.dumps(result, separators=(",", ":")))


if __name__ == "__main__":
    main()
