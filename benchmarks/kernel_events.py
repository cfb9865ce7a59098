"""Events that the kernel raises by itself, made to happen in a guest that has AppArmor's parser."""

from __future__ import annotations

import re

from auditlens.lab.audit import AUDIT_LOG
from auditlens.lab.guest import Guest

PACKAGES = ("apparmor",)
_PROFILES = b"""
profile free { file, change_profile, }
profile confined { file, audit deny /work/secret rw, }
"""
_END = "end-of-the-kernel-events"
# It logs in, and out, in each way that a write can. It then confines itself, and is refused a file
# three times, and the right to set a wake-up alarm.
_SCRIPT = b"""
import ctypes, os, socket
def attempt(call, *arguments):
    try:
        call(*arguments)
    except OSError:
        pass
print(os.getpid())
login = os.open("/proc/self/loginuid", os.O_WRONLY)
os.write(login, b"1000")
os.write(login, b"4294967295")
os.writev(login, [b"1001\\n"])
os.pwrite(login, b"7".ljust(32, b"\\0"), 0)
profile = os.open("/proc/self/attr/current", os.O_WRONLY)
os.write(profile, b"changeprofile free")  # a file that was opened unconfined is never checked again
secret = os.open("/work/secret", os.O_RDWR | os.O_CREAT)
os.write(profile, b"changeprofile confined")
attempt(os.open, "/work/secret", os.O_RDONLY)
attempt(os.read, secret, 1)
attempt(os.write, secret, bytes(100))
ctypes.CDLL(None).clock_nanosleep(9, 0, (ctypes.c_long * 2)(0, 1), None)
attempt(os.write, login, b"1002")
"""
_RECORD = re.compile(r"type=(\S+) msg=audit\(([\d.:]+)\):(.*)")


def kernel_events(guest: Guest) -> list[list[str]]:
    """For each LOGIN and each denial, its records: their types, and a SYSCALL's number and key."""
    guest.run("apparmor_parser --remove", _PROFILES)  # a profile logs each capability only once
    guest.check("apparmor_parser --add --skip-cache", _PROFILES)
    guest.check(f": >{AUDIT_LOG}")
    pid = guest.check("python3 -S", _SCRIPT).strip()
    guest.check(f"auditctl -m {_END}; until grep -q {_END} {AUDIT_LOG}; do sleep 0.1; done")
    events: dict[str, list[str]] = {}
    wanted = set()
    for kind, stamp, text in _RECORD.findall(guest.check(f"cat {AUDIT_LOG}")):
        if kind in ("LOGIN", "AVC") and f" pid={pid} " in text:
            wanted.add(stamp)
        details = re.findall(r" ((?:syscall|key)=\S+)", text) if kind == "SYSCALL" else []
        events.setdefault(stamp, []).append(" ".join([kind, *details]))
    return [records for stamp, records in events.items() if stamp in wanted]
