"""Writing files so that a reader sees all of one or none of it."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from auditlens.analysis.errors import AuditlensError


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` with `data`, readable by its owner only."""
    try:
        if path.exists() and not path.is_file():  # /dev/stdout, a pipe: never rename over one
            path.write_bytes(data)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        fd, draft = tempfile.mkstemp(dir=path.parent, prefix=".auditlens-", suffix=".tmp")
        try:
            with os.fdopen(fd, "wb") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(fd)
            os.replace(draft, path)
        except BaseException:
            os.unlink(draft)
            raise
    except OSError as error:
        raise AuditlensError(
            f"cannot write {path}: {error.strerror}", "choose a writable place with free space"
        ) from error
