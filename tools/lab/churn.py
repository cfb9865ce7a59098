"""Runs inside a guest: fragments the slab that audit entries come from, as uptime does.

A key's payload is an ordinary 512-byte kernel object, which lives until the key is revoked.
Filling slabs with them and freeing a random few leaves holes at random places for the rules.
"""

from __future__ import annotations

import ctypes
import json
import os
import platform
import random
import sys
import time
from pathlib import Path

from auditlens.analysis import syscalls

OBJECTS, FREED = 4096, 400
PAYLOAD = bytes(400)
LIVE_KEYS = Path("/tmp/churn-keys")
USER_KEYRING, KEYCTL_REVOKE = -4, 3


def churn(seed: int | str) -> None:
    """Fill the holes that an earlier churn of this boot left, and make new ones."""
    libc, numbers = ctypes.CDLL(None, use_errno=True), syscalls.numbers(platform.machine())

    def call(name: str, *arguments: object) -> int:
        if (result := int(libc.syscall(numbers[name], *arguments))) < 0:
            raise SystemExit(f"{name}: {os.strerror(ctypes.get_errno())}")
        return result

    keys: list[int] = json.loads(LIVE_KEYS.read_text()) if LIVE_KEYS.exists() else []
    for number in range(OBJECTS - len(keys)):
        name = f"churn-{seed}-{number}".encode()
        keys.append(call("add_key", b"user", name, PAYLOAD, len(PAYLOAD), USER_KEYRING))
    freed = random.Random(seed).sample(keys, FREED)
    for key in freed:
        call("keyctl", KEYCTL_REVOKE, key)
    LIVE_KEYS.write_text(json.dumps(sorted(set(keys) - set(freed))))
    time.sleep(0.5)  # payloads are freed after an RCU grace period


if __name__ == "__main__":
    churn(int(sys.argv[1]))
