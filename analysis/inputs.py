"""Reading users' files, with a limit on their size."""

from __future__ import annotations

import errno
import os
import sys
from pathlib import Path

from auditlens.analysis.errors import AuditlensError

MAX_INPUT_BYTES = 32 << 20
_MOST_LINKS = 40  # in one path, as for the kernel


def input_name(path: str | Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def read_input(path: str | Path, limit: int = MAX_INPUT_BYTES, verbatim: bool = False) -> str:
    """The text of a file, or of standard input for "-". Text read `verbatim` loses no byte."""
    name = input_name(path)
    try:
        with open(
            sys.stdin.fileno() if str(path) == "-" else path, "rb", closefd=str(path) != "-"
        ) as stream:
            data = stream.read(limit + 1)
    except OSError as error:
        fixes = {errno.EACCES: "run with sudo", errno.EISDIR: "name one file in it"}
        fix = fixes.get(error.errno or 0, "")
        raise AuditlensError(f"cannot read {name}: {error.strerror}", fix) from error
    if len(data) > limit:
        raise AuditlensError(f"{name} is larger than the limit of {limit >> 20} MiB")
    if b"\0" in data:
        raise AuditlensError(f"{name} is binary or UTF-16", "save it as UTF-8 text")
    return data.decode(*(("utf-8", "surrogateescape") if verbatim else ("utf-8-sig", "replace")))


def resolved_under(root: str, path: str) -> str:
    """With every link followed as it would be if `root` were /."""
    root = root.rstrip("/")
    waiting, reached, links = path.split("/")[::-1], "/", 0
    while waiting:
        step = os.path.normpath(os.path.join(reached, waiting.pop()))
        if not os.path.islink(root + step) or (links := links + 1) > _MOST_LINKS:
            reached = step
            continue
        target = os.readlink(root + step)
        reached = "/" if target.startswith("/") else reached
        waiting += target.split("/")[::-1]
    return root + reached
