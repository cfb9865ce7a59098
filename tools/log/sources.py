"""Finding the files that a user has named, in order of age, and opening them."""

from __future__ import annotations

import bz2
import gzip
import lzma
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, BinaryIO

from auditlens.analysis.errors import AuditlensError

STDIN = "-"
# NAME, NAME.3 as auditd and logrotate number them, or NAME-20240131 as logrotate dates them.
_ROTATED = re.compile(r"(?P<stem>.*?)(\.(?P<number>\d{1,5})|[-.](?P<date>\d{8}[\d-]*))?", re.DOTALL)


def _open_zstd(stream: IO[bytes]) -> Any:
    import pyarrow

    return pyarrow.input_stream(stream, compression="zstd")


_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstd,
}


def _age_order(path: str) -> tuple[str, int, str]:
    """Oldest first, so that an event which a rotation cut in two is read as one."""
    name, suffix = os.path.splitext(path)
    parts = _ROTATED.fullmatch(name if suffix in _UNPACKERS else path)
    assert parts
    return parts["stem"], -int(parts["number"] or 0), parts["date"] or "now"


def _cannot_read(error: OSError) -> AuditlensError:
    fix = "use sudo, or give a copy" if isinstance(error, PermissionError) else ""
    return AuditlensError(f"cannot read {error.filename}: {error.strerror}", fix)


def _refuse(error: OSError) -> None:
    raise _cannot_read(error) from error


def _files_under(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder, onerror=_refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths = (os.path.join(parent, name) for name in names if not name.startswith("."))
        yield from filter(os.path.isfile, paths)


def find_files(paths: Sequence[str]) -> list[str]:
    """Each file once, however often it is named."""
    found: dict[object, str] = {}
    for path in paths:
        files = sorted(_files_under(path)) if path != STDIN and os.path.isdir(path) else [path]
        if not files:
            raise AuditlensError(f"{path} holds no file")
        for file in files:
            try:
                found.setdefault(STDIN if file == STDIN else os.stat(file)[1:3], file)
            except OSError as error:
                raise _cannot_read(error) from error
    return sorted(found.values(), key=_age_order)


def open_file(path: str) -> BinaryIO:
    """As it is stored."""
    try:
        return open(sys.stdin.fileno() if path == STDIN else path, "rb", closefd=path != STDIN)
    except OSError as error:
        raise _cannot_read(error) from error


def unpacked(path: str, stored: BinaryIO) -> BinaryIO:
    unpack = _UNPACKERS.get(Path(path).suffix.lower())
    return unpack(stored) if unpack else stored
