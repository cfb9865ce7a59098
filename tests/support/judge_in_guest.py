"""Runs inside a guest: loads rules.d folders by the real augenrules, and sees what each logs.

It reads a list of jobs as JSON, and prints a line for each. Nothing here reads a rule's text.
"""

import hashlib
import json
import os
import re
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path

FOLDER = Path("/etc/audit/rules.d")
GET, SET, USER, LIST_RULES, DONE, SYSCALL = 1000, 1001, 1005, 1013, 3, 1300
LOGIN, CONFIG_CHANGE, DELETE_RULE = 1006, 1305, 1012
CALL = re.compile(rb"arch=(\w+) syscall=(\d+) success=(\w+) .* a3=(77\w{4}) .* key=(\S+)")
END = b"end of the calls\0"


def open_link():
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 9)
    link.setsockopt(socket.SOL_SOCKET, 33, 1 << 27)  # SO_RCVBUFFORCE
    return link


control, daemon = open_link(), open_link()


def send(link, kind, body=b""):
    link.send(struct.pack("=IHHII", 16 + len(body), kind, 1, 0, 0) + body)


def receive(link):
    message = link.recv(1 << 14)
    return int.from_bytes(message[4:6], "little"), message[16:]


def listing():
    send(control, LIST_RULES)
    return [body for _, body in iter(lambda: receive(control), (DONE, b""))]


def settings():
    send(control, GET)
    _, enabled, failure, _, rate, backlog, lost, _, _, wait = struct.unpack_from(
        "10I", receive(control)[1]
    )
    return [enabled, failure, rate, backlog, wait], lost


def usual_settings():
    """None of them is a value that the generated files give, but for `enabled`."""
    send(control, SET, struct.pack("10I", 0x3B, 1, 0, 0, 0, 50000, 0, 0, 0, 14000))


def load(files, awk):
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    for name, text in files.items():
        (FOLDER / name).write_bytes(text.encode())
    os.unlink("/usr/bin/awk")
    os.symlink(awk, "/usr/bin/awk")
    subprocess.run(["augenrules", "--load"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def events():
    """For each of the program's calls that was logged, its result, key and types of record."""
    send(control, USER, END)
    grouped = {}
    while END[:-1] not in (record := receive(daemon))[1]:
        grouped.setdefault(record[1].partition(b"):")[0], []).append(record)
    found = []
    for records in grouped.values():
        kinds = [kind for kind, _ in records if kind != CONFIG_CHANGE]
        for kind, text in records:
            if kind == SYSCALL and (call := CALL.search(text)):
                found.append([*(part.decode() for part in call.groups()), kinds])
    return found


def digest(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def judge(job, seen):
    load(job["files"], job["awk"])
    rules, (chosen, _) = listing(), settings()
    usual_settings()  # a rate limit would lose records
    lost, known = settings()[1], digest(rules) in seen and not job.get("verbose")
    if not known:
        subprocess.run(["/work/probing_calls"], check=True, stdin=subprocess.DEVNULL)
    for rule in rules:
        send(control, DELETE_RULE, rule)
    assert not listing()
    logged = events()
    assert settings()[1] == lost
    if not known:
        by_rules = [event for event in logged if LOGIN not in event[-1]]
        seen[digest(rules)] = {
            "rules": len(rules),
            "events": len(by_rules),
            "logged": digest(by_rules),
            "logins": [event for event in logged if LOGIN in event[-1]],
            **({"all": logged} if job.get("verbose") else {}),
        }
    return {"settings": chosen, **seen[digest(rules)]}


def main():
    assert "auditlens.clock=" in Path("/proc/cmdline").read_text(), "this is not a lab guest"
    send(daemon, SET, struct.pack("10I", 4, 0, 0, os.getpid(), 0, 0, 0, 0, 0, 0))
    usual_settings()
    seen = {}  # by the listing, since the same rules log the same
    for job in json.load(sys.stdin):
        print(json.dumps(judge(job, seen)))


if __name__ == "__main__":
    main()
