"""Where the host shows a file, given its device and its path within that file system."""

from __future__ import annotations

import os
import re
from collections import defaultdict

from auditlens.analysis.logs.kinds import is_within

MOST_PLACES = 4  # of one file; each bind mount adds one
_MINOR_BITS = 20  # in the kernel's own device numbers


def _unescaped(word: bytes) -> str:
    plain = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), word)
    return os.fsdecode(plain).rstrip("/")


class Mounts:
    def __init__(self, mountinfo: bytes) -> None:
        self._by_device: dict[int, list[tuple[str, str]]] = defaultdict(list)
        for line in mountinfo.splitlines():
            device, root, place = line.split(b" ")[2:5]
            major, minor = map(int, device.split(b":"))
            self._by_device[major << _MINOR_BITS | minor].append(
                (_unescaped(root), _unescaped(place))
            )

    def places_of(self, device: int, path: str) -> list[str]:
        """Empty if the host does not show it, as with a pipe or a container's own /proc."""
        mounts = self._by_device.get(device, ())
        found = (
            place + path[len(root) :] or "/" for root, place in mounts if is_within(path, root)
        )
        return sorted(set(found), key=lambda place: (len(place), place))[:MOST_PLACES]
