"""Reading users' files, with a limit on their size."""

from __future__ import annotations

import errno
import sys
from pathlib import Path

from auditlens.analysis.errors import AuditlensError

MAX_INPUT_BYTES = 32 << 20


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
