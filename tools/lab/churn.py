"""Runs inside a guest: fragments the slab that audit entries come from, as uptime does.

A key's payload is an ordinary 512-byte kernel object, which lives until the key is revoked.
Filling slabs with them and freeing a random few leaves holes at random places for the rules.
"""

from __future__ import annotations

import ctypes
import os
import platform
import random
import sys
import time

from auditlens.analysis import syscalls

OBJECTS, FREED = 4096, 400
PAYLOAD = bytes(400)
USER_KEYRING, KEYCTL_REVOKE = -4, 3


def churn(seed: int) -> None:
    libc, numbers = ctypes.CDLL(None, use_errno=True), syscalls.numbers(platform.machine())

    def call(name: str, *arguments: object) -> int:
        if (result := int(libc.syscall(numbers[name], *arguments))) < 0:
            raise SystemExit(f"{name}: {os.strerror(ctypes.get_errno())}")
        return result

    keys = [
        call("add_key", b"user", b"churn-%d" % n, PAYLOAD, len(PAYLOAD), USER_KEYRING)
        for n in range(OBJECTS)
    ]
    for key in random.Random(seed).sample(keys, FREED):
        call("keyctl", KEYCTL_REVOKE, key)
    time.sleep(0.5)  # payloads are freed after an RCU grace period


if __name__ == "__main__":
    churn(int(sys.argv[1]))
